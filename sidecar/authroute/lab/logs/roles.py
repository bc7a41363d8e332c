"""Which column plays which role. Where two could, it asks."""

import re
from collections.abc import Iterable, Mapping, Sequence

from authroute.payments.attributes import PREFIX, USUAL_NAMES, field_of
from authroute.payments.fields import KEY_FIELDS
from authroute.payments.masking import excerpt, is_name, scrub


class LogError(Exception):
    """The file cannot be read as it is. The text says why, and what to do."""

    def __init__(self, message: str) -> None:
        super().__init__(scrub(message))


# Usual headers, in lower case and without punctuation. An earlier tier beats a later one.
_HEADERS = {
    "time": (
        "time timestamp tmsp datetime ts created createdat creationdate createddate createdutc "
        "createddateutc transactiontime transactiondate paymentdate paymenttime eventtime timeutc "
        "timeunixms attemptedat",
        "date day hr hour datum bookingdate processedat",
    ),
    "acquirer": (
        "acquirer acquirername acquirerid psp processor gateway pg connector paymentgateway",
        "acquireraccount provider paymentprovider route",
    ),
    "approved": (
        "approved success successes successful approvals authorised authorized isapproved "
        "issuccess succeeded status result outcome paymentstatus transactionstatus authresult "
        "resultcode acquirerresponse",
        "state response responsecode type recordtype",
    ),
    "attempts": ("attempts tries", "t count transactions txns payments n total volume"),
    "rate": ("rate approvalrate authrate successrate authorizationrate authorisationrate",),
    "merchant": ("merchant merchantaccount merchantid merchantname mid", "shop store"),
    "company": ("company companyaccount",),
    "issuer_country": (
        "issuercountry issuercountrycode issuingcountry cardcountry bincountry cardissuecountry",
        "country countrycode",
    ),
    "issuer": ("issuer issuername issuingbank issuerbank", "bank bankname"),
    "bin": ("bin iin cardbin issuerid bin8", "bin6 first6 cardfirst6"),
    "variant": (
        "variant paymentmethodvariant txvariant",
        "card cardbrand brand scheme cardscheme network paymentmethod pmt",
        "cardtype",
    ),
    "interaction": ("interaction shopperinteraction", "subtype channel"),
    "currency": ("currency currencycode",),
    "three_ds": ("3dsecured 3dsecure 3ds threeds is3ds",),
    "wallet": ("wallet wallettype digitalwallet",),
    "network_token": ("networktoken isnetworktoken networktokenused",),
    "mcc": ("mcc merchantcategorycode",),
    "amount": ("amount amountminor",),
    "id": ("paymentid", "orderid merchantreference", "id transactionid pspreference reference"),
    "attempt": ("attempt attemptnumber attemptno",),
    "probability": ("probability propensity propensityscore chance",),
}
# A payment's field that has no usual headers above is known by its own name.
_HEADERS |= {name: (name.replace("_", ""),) for name in KEY_FIELDS if name not in _HEADERS}
ROLES = tuple(_HEADERS)
_KNOWN = {name for tiers in _HEADERS.values() for tier in tiers for name in tier.split()}


def role_of_attribute(name: str) -> str:
    """The usual attributes have roles of their own."""
    field = field_of(name)
    return field.removeprefix(PREFIX) if field.removeprefix(PREFIX) in USUAL_NAMES else field


def attribute_roles(roles: Iterable[str]) -> list[str]:
    return sorted(role for role in roles if role in USUAL_NAMES or role.startswith(PREFIX))


def plain(text: str) -> str:
    """Without case, punctuation or a unit in brackets."""
    return re.sub(r"\(.*\)|[\W_]", "", text).casefold()


def familiarity(cells: Sequence[str], overrides: Mapping[str, str]) -> int:
    """How much a row looks like the header."""
    return len(
        {plain(cell) for cell in cells} & (_KNOWN | {*map(plain, overrides.values())} - {""})
    )


def find_roles(headers: Sequence[str], overrides: Mapping[str, str]) -> dict[str, int]:
    """Each role's column. `time_of_day` is set where the date has a column of its own."""
    names = list(map(plain, headers))
    roles = {r: _named(headers, r, header) for r, header in overrides.items() if header}
    if "time" not in overrides and {"date", "time"} <= set(names):
        roles |= {"time": names.index("date"), "time_of_day": names.index("time")}
    for index, header in enumerate(headers):
        prefix, dot, name = header.strip().partition(".")
        role = role_of_attribute(name)
        is_attribute = (prefix + dot).lower() == PREFIX and is_name(name)
        if is_attribute and role not in overrides and index not in roles.values():
            if role in roles:
                raise LogError(f"two columns are the attribute {name}; rename one of them")
            roles[role] = index
    for role, tiers in _HEADERS.items():
        for tier in tiers if role not in overrides.keys() | roles.keys() else ():
            found = [i for i, name in enumerate(names) if name in tier.split()]
            if len(found := [i for i in found if i not in roles.values()]) > 1:
                first, second = (headers[i] for i in found[:2])
                raise LogError(
                    f"both '{first}' and '{second}' could be the {role} column. "
                    f"Choose with --column '{role}={first}'"
                )
            if found:
                roles[role] = found[0]
                break
    if "approved" in roles and "rate" not in overrides:
        roles.pop("rate", None)
    if "rate" in roles and "attempts" in roles:
        roles.pop("approved", None)
    for role in ("acquirer", "rate" if {"rate", "attempts"} <= roles.keys() else "approved"):
        if role not in roles:
            raise LogError(
                f"no column looks like the {role} column. Name it with --column {role}=HEADER. "
                f"The headers are: {_listed(headers)}"
            )
    return roles


def _named(headers: Sequence[str], role: str, wanted: str) -> int:
    for same in (str.strip, plain):
        found = [i for i, header in enumerate(headers) if same(header) == same(wanted)]
        if len(found) > 1:
            raise LogError(f"two columns are named '{wanted}'; rename one of them")
        if found:
            return found[0]
    raise LogError(f"--column {role}: no header is '{wanted}'. The headers are: {_listed(headers)}")


def _listed(headers: Sequence[str]) -> str:
    return ", ".join(excerpt(header, 40) for header in headers[:40]) + (
        " ..." if len(headers) > 40 else ""
    )
