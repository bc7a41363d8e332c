"""What the journal's frames hold, and the reading of its files."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from authroute.routing.batches import DECISION, Outcomes, Report, Routes
from authroute.storage.frames import Frame, Kind, scan
from authroute.strategies.records import OPTION, OUTCOME, PAYMENT, Array

SUFFIX = ".journal"

Entry = tuple[Kind, object, list[bytes]]


def routes_entry(routes: Routes) -> Entry:
    arrays = routes.payments, routes.options, routes.decisions
    return Kind.ROUTES, routes.menus, [*(array.tobytes() for array in arrays), routes.text]


def outcomes_entry(batch: Outcomes) -> Entry:
    return Kind.OUTCOMES, batch.reports, [batch.payments.tobytes(), batch.outcomes.tobytes()]


def context_entry(context: dict[str, Any]) -> Entry:
    """`version`, `config`, `policies` as (name, strategy, decision point), and `commands`."""
    return Kind.CONTEXT, context, []


def routes_of(frame: Frame) -> Routes:
    payments, options, decisions = map(_array, frame.parts, (PAYMENT, OPTION, DECISION))
    menus, text = list(map(tuple, frame.meta)), bytes(frame.parts[3])
    return Routes(payments, options.reshape(len(payments), -1), decisions, menus, text)


def outcomes_of(frame: Frame) -> Outcomes:
    payments, outcomes = map(_array, frame.parts, (PAYMENT, OUTCOME))
    return Outcomes(payments, outcomes, [Report(*report) for report in frame.meta])


def _array(part: memoryview, dtype: np.dtype) -> Array:
    return np.frombuffer(bytearray(part), dtype)


def segment_name(first_sequence: int, writer: str) -> str:
    """The writer's id keeps apart the files of many pods in one folder."""
    return f"{first_sequence:016d}-{writer}{SUFFIX}"


def segments_in(folder: Path) -> list[tuple[int, Path]]:
    """A sidecar's own files, oldest first, each with its first sequence number."""
    return [
        (int(path.name[:16]), path) for path in sorted(folder.glob("[0-9]" * 16 + "*" + SUFFIX))
    ]


def find_files(paths: Iterable[Path]) -> list[Path]:
    """Journal files, given as themselves or as any folder above them. Copies count once."""
    found: dict[str, Path] = {}
    for path in paths:
        for file in sorted(path.rglob(f"*{SUFFIX}")) if path.is_dir() else [path]:
            name = file.name if file.name[:16].isdigit() else str(file.resolve())
            found[name] = max(file, found.get(name, file), key=lambda copy: copy.stat().st_size)
    return [found[name] for name in sorted(found)]


def read_frames(
    files: Iterable[Path], on_damage: Callable[[str], object], holding: bytes = b""
) -> Iterator[Frame]:
    """The frames of each file that holds these bytes, led by its context.

    A frame that was written twice, after a failed write, is given once.
    """
    latest: dict[str, int] = {}
    for file in files:
        try:
            data = file.read_bytes()
        except FileNotFoundError:
            continue  # pruned meanwhile
        writer = file.name[17:] if file.name[:16].isdigit() else str(file)
        for frame in scan(data if holding in data else b"", file.name, on_damage):
            if frame.kind == Kind.CONTEXT or frame.sequence > latest.get(writer, 0):
                latest[writer] = max(frame.sequence, latest.get(writer, 0))
                yield frame
