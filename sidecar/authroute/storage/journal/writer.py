"""Appends frames to segment files from a thread, and flushes them to the device from another.

A frame that `written` has reached survives kill -9. It survives a power cut half a second later.
"""

import os
import secrets
from collections import deque
from collections.abc import Callable
from pathlib import Path

from authroute.storage.frames import Kind, encode
from authroute.storage.journal.entries import Entry
from authroute.storage.journal.files import segment_name, segments_in
from authroute.storage.worker import Worker

_PATIENCE_S = 0.25  # a write that takes longer counts as a hung disk
_SYNC_S, _LAZY_S = 0.5, 0.05
_SEGMENT_BYTES = 16 << 20
_MOST_WAITING_BYTES = 32 << 20


class Journal:
    def __init__(
        self, folder: Path, sequence: int, max_bytes: int, on_written: Callable[[], object]
    ) -> None:
        self.sequence = self.written = sequence
        self.checkpointed = 0  # what lies before this may be pruned
        self._folder, self._max_bytes, self._on_written = folder, max_bytes, on_written
        self._id = secrets.token_hex(4)
        self._waiting: deque[tuple[Kind, int, bytes]] = deque()
        self._appended_bytes = self._written_bytes = 0
        self._context = b""
        self._file: int | None = None
        self._room = 0
        self._retired: deque[int] = deque()  # descriptors to flush and close
        self._synced = sequence
        self._writer = Worker("journal", self._write, _LAZY_S, _PATIENCE_S)
        self._syncer = Worker("journal-sync", self._sync, _SYNC_S, 5.0)

    def append(self, entry: Entry) -> None:
        """Never blocks. When the disk is far behind, decisions go unrecorded; nothing else does."""
        kind, meta, parts = entry
        if kind == Kind.ROUTES and self._is_far_behind():
            return
        self.sequence += 1
        frame = encode(kind, self.sequence, meta, parts)
        self._appended_bytes += len(frame)
        self._waiting.append((kind, self.sequence, frame))

    def hurry(self) -> None:
        self._writer.wake()

    def trouble(self) -> str | None:
        """Why an outcome could not be promised to last."""
        behind = "the disk cannot keep up" if self._is_far_behind() else None
        return self._writer.trouble() or self._syncer.trouble() or behind

    def revive(self) -> bool:
        return self._writer.revive() | self._syncer.revive()

    def close(self, timeout_s: float) -> None:
        self._writer.stop(timeout_s)
        self._syncer.stop(timeout_s)

    def _is_far_behind(self) -> bool:
        return self._appended_bytes - self._written_bytes > _MOST_WAITING_BYTES

    def _write(self) -> None:
        if not (count := len(self._waiting)):
            return
        batch = [self._waiting[index] for index in range(count)]
        data = b"".join(frame for _, _, frame in batch)
        if self._file is None or self._room <= 0:
            self._begin_segment(batch[0][1])
        self._write_all(data)
        for kind, _, frame in batch:
            self._waiting.popleft()
            self._context = frame if kind == Kind.CONTEXT else self._context
        self._written_bytes += len(data)
        self.written = batch[-1][1]
        self._on_written()

    def _write_all(self, data: bytes) -> None:
        assert self._file is not None
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[os.write(self._file, rest) :]
        except OSError:
            # Take back a partial write. If that fails too, the next try starts a new file.
            room, self._room = self._room, 0
            os.ftruncate(self._file, os.lseek(self._file, len(rest) - len(data), os.SEEK_CUR))
            self._room = room
            raise
        self._room -= len(data)

    def _begin_segment(self, sequence: int) -> None:
        self._prune()
        self._folder.mkdir(exist_ok=True)
        self._retired.append(os.open(self._folder, os.O_RDONLY))
        path = self._folder / segment_name(sequence, self._id)
        file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o640)
        old, self._file, self._room = self._file, file, 0
        if old is not None:
            self._retired.append(old)
        self._write_all(self._context)
        self._room = min(_SEGMENT_BYTES, self._max_bytes // 8)

    def _prune(self) -> None:
        segments = segments_in(self._folder)
        sizes = [path.stat().st_size for _, path in segments]
        excess = sum(sizes) + min(_SEGMENT_BYTES, self._max_bytes // 8) - self._max_bytes
        ends = [*(first - 1 for first, _ in segments[1:]), self.written]
        for (_, path), size, end in zip(segments, sizes, ends, strict=False):
            if excess <= 0:
                return
            if end > self.checkpointed:
                raise OSError("it is at limits.journal_mb, and waits for a checkpoint")
            path.unlink()
            excess -= size

    def _sync(self) -> None:
        written = self.written
        while self._retired:
            file = self._retired.popleft()
            try:
                os.fsync(file)
            finally:
                os.close(file)
        if written > self._synced and self._file is not None:
            os.fsync(self._file)
            self._synced = written
