"""The journal's files: their names, and the reading of their frames."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from authroute.storage.frames import Frame, Kind, scan

SUFFIX = ".journal"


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
