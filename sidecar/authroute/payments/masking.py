"""Limits on text, and the masking of card numbers in whatever is stored, logged or echoed."""

import re
from typing import Any

MAX_TEXT_BYTES = 128
NO_CARD, A_CARD, OWN_CARD = range(3)
NO_BIN = -1

_ZERO, _NINE, _STAR, _COLON, _SMALL_A, _SMALL_Z = b"09*:az"
_FOREIGN_DIGIT = re.compile(r"[^\D0-9]")


def mask_cards(text: Any, start: int, end: int, own_bin: int) -> int:
    """Star out all but the last four digits of each card number in these bytes.

    A card number is 13 to 19 digits that pass the Luhn check, after any padding of zeros. Anything
    may come between its digits but letters, stars and colons, which times have. It ends where its
    digits break off or, at a card's usual length, runs straight into a date or a security code.
    Any unbroken run of 20 digits or more may hide one, and is masked too.

    Returns OWN_CARD if a number that it masked holds the six digits of `own_bin`.
    It calls nothing, so that it runs as it is and also compiles as a kernel.
    """
    found = NO_CARD
    if end - start < 13:
        return found
    hidden_until = start  # numbers may overlap, so a digit is starred only once it has been passed
    is_in_run = is_padded = False
    for first in range(start, end):
        lead = text[first]
        is_digit = _ZERO <= lead <= _NINE
        may_start = is_digit and lead != _ZERO and not is_in_run and first + 13 <= end
        is_padded_here = is_padded
        is_padded = lead == _ZERO and not is_in_run
        is_in_run = is_digit and not is_padded
        usual_length = 15 if lead == _ZERO + 3 else 16
        is_scheme = _ZERO + 2 <= lead <= _ZERO + 6
        digits = card_end = latest_six = 0
        luhn = luhn_if_more = 0  # the sum if this digit is the last, and if one more follows
        is_grouped = has_own_bin = False
        for at in range(first, end if may_start else first):
            byte = int(text[at])
            if not _ZERO <= byte <= _NINE:
                is_letter = _SMALL_A <= (byte | 0x20) <= _SMALL_Z
                if is_letter or byte in (_STAR, _COLON) or digits >= 19 or is_padded_here:
                    break
                is_grouped = True
                continue
            digit = byte - _ZERO
            doubled = 2 * digit - 9 if digit > 4 else 2 * digit
            luhn, luhn_if_more = luhn_if_more + digit, luhn + doubled
            digits += 1
            latest_six = (10 * latest_six + digit) % 1_000_000
            has_own_bin |= digits >= 6 and latest_six == own_bin
            breaks_off = at + 1 == end or not _ZERO <= text[at + 1] <= _NINE
            may_end = breaks_off or (is_scheme and digits == usual_length)
            is_card = may_end and 13 <= digits <= 19 and luhn % 10 == 0
            if is_card or (breaks_off and digits >= 20 and not is_grouped):
                card_end = at + 1
                found = max(found, OWN_CARD if has_own_bin else A_CARD)
        shown = 0
        while card_end and shown < 4:
            card_end -= 1
            shown += _ZERO <= text[card_end] <= _NINE
        hidden_until = max(hidden_until, card_end)
        if is_digit and first < hidden_until:
            text[first] = _STAR
    return found


def has_foreign_digits(text: str) -> bool:
    return not text.isascii() and bool(_FOREIGN_DIGIT.search(text))


def unveiled(text: str) -> str:
    """With the digits of other scripts as 0 to 9, if they spell a card number."""
    plain = _FOREIGN_DIGIT.sub(lambda digit: str(int(digit[0])), text)
    return plain if _masked(plain) != plain else text


def scrub(text: str) -> str:
    return _masked(unveiled(text) if has_foreign_digits(text) else text)


def excerpt(text: str, length: int) -> str:
    """Its start, masked. Cutting first could leave most of a card number unrecognised."""
    return scrub(text[: length + MAX_TEXT_BYTES])[:length]


def _masked(text: str) -> str:
    encoded = bytearray(text.encode(errors="replace"))
    mask_cards(encoded, 0, len(encoded), NO_BIN)
    return encoded.decode()


def is_name(text: str) -> bool:
    """Whether this can name an acquirer or an option: such names are stored whole."""
    return bool(text.strip()) and len(text.encode()) <= MAX_TEXT_BYTES and scrub(text) == text


def printable(text: str) -> str:
    """For a terminal, which would obey any control characters in a name."""
    return "".join(each if each.isprintable() else "?" for each in text)
