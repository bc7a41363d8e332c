"""Cuts what a journal has gained into pieces."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from authroute.arrays.types import Array
from authroute.storage.archive.layout import day_numbers, day_of
from authroute.storage.frames import Frame, Kind, scan_spans, whole_length
from authroute.storage.journal.entries import Glance, glance_at
from authroute.storage.journal.files import STANDING, writer_of


@dataclass
class Piece:
    writer: str
    first: int  # sequence numbers
    last: int
    day: str
    content: bytes
    late: dict[str, bytes]  # by the day of their payments
    ids: Array


@dataclass
class Tail:
    """How far one journal file has been read."""

    path: Path
    offset: int = 0
    standing: list[bytes] = field(default_factory=list)  # the latest context, and commands since

    def read(self, after: int, today: str) -> tuple[Piece | None, "Tail"]:
        """The new records with a later sequence number, and what follows them."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            data = file.read()
        data = data[: whole_length(data)]
        lead = standing = self.standing
        records: list[tuple[Frame, bytes]] = []
        for frame, start, end in scan_spans(data, self.path.name, lambda damage: None):
            if frame.kind in STANDING:
                standing = [*(standing if frame.kind == Kind.COMMANDS else ()), data[start:end]]
            if frame.sequence > after:
                records.append((frame, data[start:end]))
            elif not records:
                lead = standing
        piece = _piece(writer_of(self.path.name), lead, records, today) if records else None
        return piece, Tail(self.path, self.offset + len(data), standing)


def _piece(writer: str, lead: list[bytes], records: list[tuple[Frame, bytes]], day: str) -> Piece:
    """It is filed under the day of its last payment or outcome, if it has any."""
    glances = [None if frame.kind in STANDING else glance_at(frame) for frame, _ in records]
    seen = [glance for glance in glances if glance]
    late: dict[str, list[bytes]] = defaultdict(list)
    if seen:
        number = int(day_numbers(np.array(seen[-1].recorded)))
        day = day_of(number).isoformat()
        places = [place for place, glance in enumerate(glances) if glance]
        contexts = [place for place, (f, _) in enumerate(records) if f.kind == Kind.CONTEXT]
        for other, own in _on_other_days(seen, np.array(places), number):
            late[day_of(other).isoformat()] = [records[p][1] for p in sorted([*contexts, *own])]
    return Piece(
        writer,
        records[0][0].sequence,
        records[-1][0].sequence,
        day,
        b"".join([*lead, *(data for _, data in records)]),
        {other: b"".join([*lead[:1], *frames]) for other, frames in late.items()},
        np.concatenate([np.zeros(0, np.uint64), *(glance.ids for glance in seen)]),
    )


def _on_other_days(seen: list[Glance], places: Array, day: int) -> Iterator[tuple[int, list[int]]]:
    """The places of the records that have any payment made on each."""
    days = day_numbers(np.concatenate([glance.made for glance in seen]))
    places = places.repeat([len(glance.made) for glance in seen])
    for other in np.unique(days[days != day]).tolist():
        yield other, np.unique(places[days == other]).tolist()
