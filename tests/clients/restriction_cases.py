"""Cases for all that applies restrictions: the kernels, the fallback and each client."""

CONFIG = """
mode = "off"
[[rules]]
name = "first"
match.merchant = "New Shop"
mode = "shadow"
[[rules]]
name = "brazil"
match.issuer_country = ["BRA", "4"]
allow = ["c", "b"]
[[rules]]
name = "large"
match = {currency = ["eur", "036"], min_amount_minor = 1000, max_amount_minor = 2000}
deny = "b"
[[rules]]
name = "cards"
match.bin = ["4", "510000-510999", "52345678"]
deny = ["d"]
[[rules]]
name = "recurring"
match = {interaction = "Cont Auth", company = "Café  Ltd"}
allow = "a"
[[rules]]
name = "retries"
match = {retry = true, variant = "amex"}
deny = ["a", "b"]
[[rules]]
name = "shopper"
match.rollout_id = "shopper-1"
deny = "c"
[[rules]]
name = "wallets"
match.attributes = {Wallet = ["Apple Pay", "googlepay"], three_ds = true}
deny = "a"
[[rules]]
name = "gambling"
match.attributes.mcc = 7995
allow = "d"
[points.tagline]
mode = "off"
options = ["a", "c"]
"""
DRAINS = [
    ("c", {"attributes": {"Device": "TV"}}),
    ("a", {"issuer": "Slow Bank"}),
    ("b", {"issuer_country": "fra", "bin": "60"}),
]
UNSENT = {"acquirer": "b", "result": "RESULT_NOT_SENT"}

# A payment, more of its request, and the order that "abcd" must get.
CASES = [
    ({}, {}, "abcd"),
    *(
        ({"issuer_country": c}, {}, "bc")
        for c in ("BR", "br", " b r\xa0", "BRA", "076", "76", "AFG", "004")
    ),
    ({"issuer_country": "BRB"}, {}, "abcd"),
    ({"issuer_country": "BR", "merchant": "New Shop"}, {}, "bc"),
    ({"issuer_country": "BR", "currency": "978", "amount_minor": 1000}, {}, "c"),
    ({"currency": "aud", "amount_minor": 2000}, {}, "acd"),
    ({"currency": "EUR", "amount_minor": 2001}, {}, "abcd"),
    ({"currency": "EUR", "amount_minor": 999}, {}, "abcd"),
    ({"currency": "USD", "amount_minor": 1500}, {}, "abcd"),
    *(({"bin": bin}, {}, "abc") for bin in ("411111", " 41111122", "510999", "52345678")),
    *(({"bin": bin}, {}, "abcd") for bin in ("511000", "523456", "52345679")),
    # A field that cannot be read lifts no restriction.
    *(({"bin": bin}, {}, "abc") for bin in ("4", "4111111", "5100 0012", "411111******1111")),
    *(({"bin": bin}, {}, "abcd") for bin in ("51", "visa", "****4111")),
    ({"issuer_country": "BR", "bin": "x"}, {}, "bc"),
    ({"issuer_country": "BR", "amount_minor": -1}, {}, "bc"),
    ({"issuer_country": "BR", "merchant": "x" * 200}, {}, "bc"),
    ({"issuer_country": "BR" + " " * 200}, {}, "bc"),
    ({"interaction": "CONTAUTH", "company": "\tCafé \xa0Ltd "}, {}, "a"),
    ({"interaction": "contauth", "company": "café  ltd"}, {}, "abcd"),
    ({"interaction": "contauth", "company": "Café  Ltd", "issuer_country": "BR"}, {}, ""),
    *(
        ({"attributes": {"wallet": "APPLEPAY", " Three_DS": flag}}, {}, "bcd")
        for flag in ("yes", "Y", "true", "1")
    ),
    ({"attributes": {"wallet": "googlepay", "three_ds": "no"}}, {}, "abcd"),
    ({"attributes": {"wallet": "googlepay"}}, {}, "abcd"),
    ({"attributes": {"mcc": "7995"}}, {}, "d"),
    ({"attributes": {"code": "7995", "mcc": ""}}, {}, "abcd"),
    ({"attributes": {"mcc": "7995", "note": "x" * 200}}, {}, "d"),
    ({"attributes": {"mcc": "7995", **dict.fromkeys("abcdefgh", "x")}}, {}, "d"),
    ({"attributes": {"mcc": "7995"}, "bin": "x"}, {}, "d"),
    ({"attributes": {"device": "tv"}}, {}, "abdc"),
    ({"variant": "amex"}, {}, "abcd"),
    ({"variant": "amex"}, {"attempt": 2}, "cd"),
    ({"variant": "amex"}, {"earlier": [UNSENT]}, "cd"),
    ({"rollout_id": "shopper-1"}, {}, "abd"),
    ({"id": "shopper-1"}, {}, "abd"),
    ({"id": "shopper-1", "rollout_id": "other"}, {}, "abcd"),
    ({"issuer_country": "BR"}, {"decision_point": "tagline"}, "ac"),
    ({"issuer": "Slow Bank"}, {"decision_point": "tagline"}, "ac"),
    ({"issuer": "Slow Bank "}, {}, "bcda"),
    ({"issuer_country": "250", "bin": "601100"}, {}, "acdb"),
    ({"issuer_country": "FR", "bin": "611100"}, {}, "abcd"),
    ({}, {"earlier": [UNSENT]}, "acd"),
    ({"issuer_country": "BR"}, {"earlier": [UNSENT, UNSENT | {"acquirer": "c"}]}, ""),
    *(
        ({}, {"earlier": [UNSENT, {"acquirer": "a", "result": f"RESULT_{result}"}]}, "")
        for result in ("APPROVED", "UNKNOWN", "PENDING", "UNSPECIFIED")
    ),
    (
        {},
        {"earlier": [{"acquirer": "a", "result": "RESULT_DECLINED", "response_code": "iso:43"}]},
        "",
    ),
]
