"""Reads journal files as chunks of tables, and keeps notes of what belongs to no row."""

import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import polars as pl
import xxhash
from pydantic import BaseModel, ValidationError

from authroute.config.schema import Config
from authroute.lab.report.tables import Batch, Chunk, Fees, decisions_table, outcomes_table
from authroute.storage.archive.layout import Days
from authroute.storage.frames import Kind
from authroute.storage.journal.entries import outcomes_of, routes_of
from authroute.storage.journal.files import File, read_frames, writer_of

_MAX_UNTABULATED_FRAMES = 2000
_MAX_UNTABULATED_ROWS = 50_000  # a row of a batch is several times the size of a table's
_MAX_DAMAGE = 20
_ROW_BITS = 20  # of a record's number
_SETTINGS = "acquirers", "margin_percent", "objective", "pending_timeout_minutes"
_LOST_CONTEXT: dict[str, Any] = {
    "version": "",
    "policies": [],
    "settings": "{}",
}


class Notes(BaseModel):
    """What some records say, beyond their rows. Those of any records can be added together."""

    versions: set[str] = set()  # of the configurations that routed payments
    latest: tuple[float, str] = (0.0, "{}")  # the last decision's time, and its settings as JSON
    known_until: float = 0.0
    spans: dict[str, list[tuple[int, int]]] = {}  # each writer's first and last sequence numbers
    damage: list[str] = []

    def add(self, other: "Notes") -> None:
        self.versions |= other.versions
        self.latest = max(self.latest, other.latest)
        self.known_until = max(self.known_until, other.known_until)
        self.damage += other.damage
        for writer, spans in other.spans.items():
            self.spans.setdefault(writer, []).extend(spans)

    def add_frame(self, writer: str, sequence: int) -> None:
        spans = self.spans.setdefault(writer, [])
        first = spans.pop()[0] if spans and spans[-1][1] == sequence - 1 else sequence
        spans.append((first, sequence))

    def losses(self) -> list[str]:
        """Returns the first few messages about damaged records, and about missing ones."""
        found = sorted(set(self.damage))
        for writer, spans in sorted(self.spans.items()):
            reached = 0
            for (_, last), (following, _) in pairwise(sorted(spans)):
                reached = max(reached, last)
                if following > reached + 1:
                    gap = f"records {reached + 1} to {following - 1}"
                    found.append(f"{gap} of writer {writer} are missing")
        return found[:_MAX_DAMAGE]


def config_of(settings: str) -> Config | None:
    """Returns a configuration with a journal's settings, or None if masking has spoilt them."""
    try:
        return Config.model_validate(json.loads(settings))
    except ValidationError:
        return None


def chunks_of(files: Iterable[File], days: Days, notes: Notes) -> Iterator[Chunk]:
    """Yields the records of the attempts made on these days, and adds to `notes`."""
    routes: list[Batch] = []
    reports: defaultdict[str, list[Batch]] = defaultdict(list)  # by the settings in force
    frames = rows = 0
    for kind, batch in _batches(files, notes):
        times = batch.contents.payments["time"]
        if kind == Kind.OUTCOMES:
            reports[batch.context["settings"]].append(batch)
        elif len(own := times[(times >= days.start_s) & (times < days.end_s)]):
            routes.append(batch)
            notes.versions.add(batch.context["version"])
            notes.latest = max(notes.latest, (float(own[-1]), batch.context["settings"]))
        frames += 1
        rows += len(times)
        if frames > _MAX_UNTABULATED_FRAMES or rows > _MAX_UNTABULATED_ROWS:
            yield _chunk(routes, reports, days)
            routes.clear()
            reports.clear()
            frames = rows = 0
    if frames:
        yield _chunk(routes, reports, days)


@functools.cache
def empty_chunk() -> Chunk:
    return _chunk([], {}, Days())


def _chunk(routes: list[Batch], reports: dict[str, list[Batch]], days: Days) -> Chunk:
    decisions, estimates = decisions_table(routes)
    priced = (outcomes_table(own, _fees_of(key)) for key, own in (reports or {"{}": []}).items())
    is_on_its_days = pl.col("routed_at").is_between(days.start_s, days.end_s, "left")
    tables = decisions, pl.concat(priced), estimates
    return Chunk(*(table.filter(is_on_its_days).lazy() for table in tables))


@functools.lru_cache(16)
def _fees_of(settings: str) -> Fees:
    return Fees(config_of(settings) or Config())


def _batches(files: Iterable[File], notes: Notes) -> Iterator[tuple[int, Batch]]:
    context = _LOST_CONTEXT
    for file in files:
        # A file that was renamed cannot be matched with any other.
        first = int(file.name[:16]) if file.name[:16].isdigit() else None
        writer = file.name if first is None else writer_of(file.name)
        base = xxhash.xxh3_64_intdigest((str(file) if first is None else writer).encode()) >> 1
        is_whole = first is not None and not getattr(file, "path", "").endswith(".late")
        for frame in read_frames([file], notes.damage.append, is_partial=True):
            if is_whole and frame.sequence >= (first or 0):  # any before are copies of a context
                notes.add_frame(writer, frame.sequence)
            record = base + (frame.sequence << _ROW_BITS)
            times: Any = []
            if frame.kind == Kind.CONTEXT:
                context = frame.meta | {"settings": _settings_of(frame.meta["config"])}
            elif frame.kind == Kind.EXPIRY:
                times = [frame.meta["time"]]
            elif frame.kind == Kind.ROUTES:
                routes = routes_of(frame)
                times = routes.payments["time"]
                yield frame.kind, Batch(routes, record, context)
            elif frame.kind == Kind.OUTCOMES:
                outcomes = outcomes_of(frame)
                times = outcomes.outcomes["time"]
                yield frame.kind, Batch(outcomes, record, context)
            if len(times) and times[-1] > notes.known_until:
                notes.known_until = float(times[-1])


def _settings_of(config: dict[str, Any]) -> str:
    """Only those that a report needs, as the journal's copy of a rule may have a masked number."""
    return json.dumps({name: config[name] for name in _SETTINGS if name in config})
