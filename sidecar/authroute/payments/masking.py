"""Limits on text, and the masking of card numbers in whatever is stored, logged or echoed."""

from typing import Any

MAX_TEXT_BYTES = 128


def mask_cards(text: Any, start: int, end: int) -> None:
    """Star out all but the last four digits of each card number in these bytes.

    A card number is 13 to 19 digits that pass the Luhn check, perhaps grouped by single spaces,
    dots or dashes. Any unbroken run of 20 or more may hide one, and is masked too.
    It calls nothing, so that it runs as it is and also compiles as a kernel.
    """
    for first in range(start, end - 12):
        if not 48 <= text[first] <= 57 or (first > start and 48 <= text[first - 1] <= 57):
            continue
        digits = even = odd = card_end = 0
        grouped = False
        for at in range(first, end):
            digit = int(text[at]) - 48
            if not 0 <= digit <= 9:
                if text[at] in (32, 45, 46) and 48 <= text[at - 1] <= 57 and digits < 19:
                    grouped = True
                    continue
                break
            # The Luhn sums if this digit is the last, and if it is the last but one.
            even, odd = odd + digit, even + 2 * digit - 9 * (digit > 4)
            digits += 1
            if at + 1 == end or not 48 <= text[at + 1] <= 57:
                is_card = 13 <= digits <= 19 and even % 10 == 0 and text[first] >= 50
                if is_card or (digits >= 20 and not grouped):
                    card_end = at + 1
        shown = 0
        for at in range(card_end - 1, first - 1, -1):
            if 48 <= text[at] <= 57:
                shown += 1
                if shown > 4:
                    text[at] = 42


def scrub(text: str) -> str:
    encoded = bytearray(text.encode(errors="replace"))
    mask_cards(encoded, 0, len(encoded))
    return encoded.decode()


def is_name(text: str) -> bool:
    """Whether this can name an acquirer or an option: such names are stored whole."""
    return bool(text.strip()) and len(text.encode()) <= MAX_TEXT_BYTES and scrub(text) == text
