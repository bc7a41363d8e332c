"""A payment's attributes: texts under names of the user's choosing.

Where fields are named, as in rules, drains and columns, an attribute is `attributes.NAME`. Letter
case and spaces matter in neither its name nor its value, and all spellings of a flag are one.
"""

from collections.abc import Mapping
from typing import Any

from authroute.payments.fields import Kind
from authroute.payments.tidying import tidy

MAX_ATTRIBUTES = 8
PREFIX = "attributes."
USUAL_NAMES = ("three_ds", "wallet", "network_token", "mcc")
FLAGS = {"yes": ("y", "true", "1"), "no": ("n", "false", "0")}
SEPARATOR = "\x1f"  # follows each name and each value in a journal; tidied text cannot hold it

_FLAG_OF = {other: flag for flag, others in FLAGS.items() for other in others}


def field_of(name: str) -> str:
    return PREFIX + tidy(name, Kind.CODE)


def tidy_value(text: str) -> str:
    code = tidy(text, Kind.CODE)
    return _FLAG_OF.get(code, code)


def nested(texts: Mapping[str, Any]) -> dict[str, Any]:
    """With each `attributes.NAME` moved into `attributes`, as Payment and a match take them."""
    fields = {name: text for name, text in texts.items() if not name.startswith(PREFIX)}
    own = {name.removeprefix(PREFIX): text for name, text in texts.items() if name not in fields}
    return fields | {"attributes": own} if own else fields


def split_attributes(text: bytes) -> list[dict[str, str]]:
    """Each payment's, from the text that a journal keeps."""
    rows = (row.split(SEPARATOR) for row in text.decode(errors="replace").split("\0")[:-1])
    return [dict(zip(row[::2], row[1::2], strict=False)) for row in rows]
