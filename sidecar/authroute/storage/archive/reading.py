"""Finds the pieces of an archive that hold a day, or one payment."""

import functools
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import PurePosixPath

import numpy as np

from authroute.storage.archive.errors import MissingError
from authroute.storage.archive.indexes import DayIndexes
from authroute.storage.archive.layout import INDEXES, LATE, PIECES, TABLES, Days, context_path
from authroute.storage.archive.store import Store
from authroute.storage.journal.files import SUFFIX

_AT_ONCE = 32  # small requests
_AHEAD = 4  # pieces
_CONTEXTS_KEPT = 64


class StoredPiece:
    """It reads as a journal file does. Meanwhile those that are likely to be next are fetched."""

    def __init__(self, archive: "Archive", path: str) -> None:
        self.path = path
        self.name = PurePosixPath(path).with_suffix(SUFFIX).name
        self.following: list[StoredPiece] = []
        self._archive = archive
        self._fetch: Future[bytes] | None = None
        self._is_read = False

    def read_bytes(self) -> bytes:
        fetch = self._fetch or self._archive.fetch(self.path)
        self._fetch = None
        self._is_read = True
        for piece in self.following:
            if not (piece._fetch or piece._is_read):
                piece._fetch = self._archive.fetch(piece.path)
        return self._archive.context(context_path(self.path)) + fetch.result()


class Archive:
    """Whatever fails raises ArchiveError."""

    def __init__(self, url: str) -> None:
        self.store = Store(url)
        self.threads = ThreadPoolExecutor(_AT_ONCE, "archive")
        self.context = functools.lru_cache(_CONTEXTS_KEPT)(self._context)

    def days(self, within: Days) -> list[date]:
        """Returns the days in this range that have any records."""
        folders = PIECES, LATE, TABLES
        return sorted({day for folder in folders for day in self.store.days(folder, within)})

    def indexes(self, day: date) -> DayIndexes:
        return DayIndexes(self.store, day)

    def piece_paths(self, day: date) -> list[str]:
        return [path for path in self.store.sizes(f"{PIECES}/{day}") if path.endswith(SUFFIX)]

    def late_paths(self, day: date) -> list[str]:
        return [path for path in self.store.sizes(f"{LATE}/{day}") if path.endswith(".late")]

    def pieces(self, paths: Iterable[str]) -> list[StoredPiece]:
        """Returns these pieces in the order in which they should be read."""
        pieces = sorted((StoredPiece(self, path) for path in paths), key=lambda piece: piece.name)
        for place, piece in enumerate(pieces):
            piece.following = pieces[place + 1 : place + 1 + _AHEAD]
        return pieces

    def pieces_holding(self, payment: np.uint64, days: Days) -> list[StoredPiece]:
        """By the digest of its id. They hold at least what was recorded on these days."""
        if days.last < date.max:  # a piece that spans midnight is filed under the later day
            days = Days(days.first, days.last + timedelta(1))
        listed = self.threads.map(self.indexes, self.store.days(INDEXES, days))
        indexes = [index for own in list(listed) for index in own.needed(self.threads)]
        found = self.threads.map(lambda index: index.look_up(self.store, payment), indexes)
        return self.pieces({path for paths in found for path in paths})

    def fetch(self, path: str) -> "Future[bytes]":
        return self.threads.submit(self.store.get, path)

    def _context(self, path: str) -> bytes:
        try:
            return self.store.get(path)
        except MissingError:  # its pieces begin with their own
            return b""
