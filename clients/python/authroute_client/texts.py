"""Tidies texts as the sidecar does, and keeps card numbers out of what the client stores.

A numeric id often passes for a card number, and masking would make it another id. So such a text
is stored as a stand-in, which spells the digest that the sidecar would have made of it.
"""

import re
from collections.abc import Iterator
from typing import TypeVar

from google.protobuf.message import Message

AnyMessage = TypeVar("AnyMessage", bound=Message)

_BLANK = re.compile("[\0- \xa0]")
_LETTER = re.compile("[A-Za-z]")
_DIGITS = re.compile(r"\d+")
_SHORTEST_CARD = 13
_LONGEST_CARD = 19
_ENOUGH_DIGITS = re.compile(rf"\d(?:[^\dA-Za-z]*+\d){{{_SHORTEST_CARD - 1}}}")
_DOUBLED = (0, 2, 4, 6, 8, 1, 3, 5, 7, 9)
_STAND_IN = "~hidden~"
_AS_LETTERS = str.maketrans("0123456789abcdef", "abcdefghijklmnop")
_WORD = 2**64


def tidy(text: str, is_code: bool) -> str:
    if is_code:
        return _BLANK.sub("", text).encode().lower().decode()
    return _BLANK.sub(" ", text).strip(" ")


def stored_form(text: str, is_code: bool = False, own_bin: str = "") -> str:
    """The payment's own card leaves nothing: beside its BIN, a digest would give it away."""
    cards = list(_cards_in(text)) if _ENOUGH_DIGITS.search(text) else []
    if not cards:
        return text
    if len(own_bin) == 6 and any(own_bin in card for card in cards):
        return ""
    return _STAND_IN + f"{_digest(tidy(text, is_code)):016x}".translate(_AS_LETTERS)


def without_cards(message: AnyMessage, given_bin: str) -> AnyMessage:
    """With every text in its stored form. Most messages' bytes show that none differs."""
    if not _ENOUGH_DIGITS.search(message.SerializeToString().decode(errors="replace")):
        return message
    copy = type(message)()
    copy.CopyFrom(message)
    _hide(copy, "".join(_groups(given_bin)))
    return copy


def _hide(message: Message, bin_digits: str) -> None:
    own_bin = bin_digits[:6]
    for field, value in message.ListFields():
        if field.name == "bin":
            setattr(message, "bin", bin_digits[:8] if len(bin_digits) > 8 else value)  # noqa: B010
        elif field.name == "attributes":
            pairs = [[stored_form(text, True, own_bin) for text in pair] for pair in value.items()]
            value.clear()
            value.update(pairs)
        elif field.type == field.TYPE_MESSAGE:
            for part in value if field.is_repeated else [value]:
                _hide(part, bin_digits)
        elif field.type == field.TYPE_STRING and field.is_repeated:
            value[:] = [stored_form(text, False, own_bin) for text in value]
        elif field.type == field.TYPE_STRING:
            setattr(message, field.name, stored_form(value, False, own_bin))


def _cards_in(text: str) -> Iterator[str]:
    """Whole groups of digits that pass the Luhn check, or a usual card that runs on into more."""
    for piece in _LETTER.split(text):
        groups = _groups(piece)
        for first, group in enumerate(groups):
            if len(group.lstrip("0")) > _LONGEST_CARD:
                yield group
            digits = ""
            for more in groups[first : first + _LONGEST_CARD]:
                digits = (digits + more).lstrip("0")
                usual = digits[: 15 if digits.startswith("3") else 16]
                yield from filter(_is_card, (digits, usual))


def _groups(text: str) -> list[str]:
    """With the digits of any script as 0 to 9."""
    groups = _DIGITS.findall(text)
    return groups if text.isascii() else ["".join(str(int(d)) for d in each) for each in groups]


def _is_card(digits: str) -> bool:
    if not _SHORTEST_CARD <= len(digits) <= _LONGEST_CARD:
        return False
    doubled = sum(_DOUBLED[int(digit)] for digit in digits[-2::-2])
    return (doubled + sum(map(int, digits[::-2]))) % 10 == 0


def _digest(text: str) -> int:
    """FNV-1a, then SplitMix64's scramble with the length."""
    encoded = text.encode()
    value = 0xCBF29CE484222325
    for byte in encoded:
        value = (value ^ byte) * 0x100000001B3 % _WORD
    value = (value * 0x9E3779B97F4A7C15 + len(encoded) + 1) % _WORD
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % _WORD
    value = (value ^ value >> 27) * 0x94D049BB133111EB % _WORD
    return value ^ value >> 31
