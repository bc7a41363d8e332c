"""Finds the pieces of an archive that hold some days, or one payment."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import date
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from authroute.arrays.types import Array
from authroute.storage.archive.errors import ArchiveError
from authroute.storage.archive.layout import (
    ENTRY,
    INDEXES,
    LATE,
    MOST_OFFSET,
    PIECES,
    Days,
    Run,
    entries_of,
)
from authroute.storage.archive.location import FAILURES, open_store
from authroute.storage.journal.files import SUFFIX

_AT_ONCE = 32  # small requests
_AHEAD = 8  # pieces
_REACH = 3  # times sqrt(entries), which is six standard deviations of an entry's place


class StoredPiece:
    """It reads as a journal file does. Meanwhile those that are likely to be next are fetched."""

    def __init__(self, archive: "Archive", path: str) -> None:
        self.name = PurePosixPath(path).with_suffix(SUFFIX).name
        self.following: list[StoredPiece] = []
        self._archive = archive
        self._path = path
        self._fetch: Future[bytes] | None = None
        self._is_read = False

    def read_bytes(self) -> bytes:
        fetch = self._fetch or self._archive.fetch(self._path)
        self._fetch = None
        self._is_read = True
        for piece in self.following:
            if not (piece._fetch or piece._is_read):
                piece._fetch = self._archive.fetch(piece._path)
        return fetch.result()


class Archive:
    """Whatever fails raises ArchiveError."""

    def __init__(self, url: str) -> None:
        self._store = open_store(url)
        self._threads = ThreadPoolExecutor(_AT_ONCE, "archive")

    def days(self, within: Days) -> list[date]:
        """Those on which any payment was made."""
        return sorted({*self._days(PIECES, within), *self._days(LATE, within)})

    def pieces(self, days: Days) -> list[StoredPiece]:
        return self._in_order([each["path"] for each in self._list(PIECES, days, SUFFIX)])

    def late_pieces(self, days: Days) -> list[StoredPiece]:
        """Each has the name of the piece that it is a part of. Several days may have one name."""
        return self._in_order([each["path"] for each in self._list(LATE, days, ".late")])

    def pieces_holding(self, payment: np.uint64, days: Days) -> list[StoredPiece]:
        """By the digest of its id. Very rarely, one does not hold it after all."""
        indexes = self._list(INDEXES, days, ".ids")
        found = self._threads.map(lambda index: self._look_up(index, payment), indexes)
        return self._in_order([path for paths in found for path in paths])

    def fetch(self, path: str) -> "Future[bytes]":
        return self._threads.submit(self._ask, lambda: bytes(self._store.get(path).bytes()))

    def _look_up(self, index: dict[str, Any], payment: np.uint64) -> list[str]:
        count = index["size"] // ENTRY.itemsize
        low, high = (entries_of(np.array([payment]), offset)[0] for offset in (0, MOST_OFFSET))
        guess = count * int(payment) >> 64
        reach = _REACH * math.isqrt(count) + 64
        start = max(guess - reach, 0)
        end = min(guess + reach, count)
        entries = self._entries(index["path"], start, end)
        # The index may also have grown since it was listed.
        if not len(entries) or (start and entries[0] >= low) or entries[-1] <= high:
            entries = np.frombuffer(
                self._ask(lambda: self._store.get(index["path"]).bytes()), ENTRY
            )
        run = Run.of_index(index["path"])
        own = entries[(entries >= low) & (entries <= high)]
        return [run.piece_path(run.first + offset) for offset in (own - low).tolist()]

    def _entries(self, path: str, start: int, end: int) -> Array:
        span = {"start": start * ENTRY.itemsize, "end": end * ENTRY.itemsize}
        return np.frombuffer(self._ask(lambda: self._store.get_range(path, **span)), ENTRY)

    def _days(self, folder: str, within: Days) -> list[date]:
        days = []
        for path in self._ask(lambda: self._store.list_with_delimiter(folder))["common_prefixes"]:
            try:
                days.append(date.fromisoformat(PurePosixPath(path).name))
            except ValueError:
                continue  # somebody else's
        return [day for day in days if within.first <= day <= within.last]

    def _list(self, folder: str, within: Days, suffix: str) -> list[dict[str, Any]]:
        def of_day(day: date) -> list[dict[str, Any]]:
            return self._ask(lambda: self._store.list(f"{folder}/{day}").collect())

        listed = self._threads.map(of_day, self._days(folder, within))
        return [each for day in listed for each in day if each["path"].endswith(suffix)]

    def _in_order(self, paths: list[str]) -> list[StoredPiece]:
        pieces = sorted((StoredPiece(self, path) for path in paths), key=lambda piece: piece.name)
        for place, piece in enumerate(pieces):
            piece.following = pieces[place + 1 : place + 1 + _AHEAD]
        return pieces

    def _ask(self, request: Any) -> Any:
        try:
            return request()
        except FAILURES as error:
            raise ArchiveError(error) from None
