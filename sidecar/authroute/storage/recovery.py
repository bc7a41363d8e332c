"""Rebuilds the state: the last checkpoint, and then the journal from there on."""

from typing import NamedTuple

from authroute.config.schema import Config
from authroute.routing.commands import Command
from authroute.routing.state import State
from authroute.storage.checkpoints.patches import Cutter, restore
from authroute.storage.checkpoints.store import Store
from authroute.storage.folder import Folder
from authroute.storage.frames import DamagedError, Kind
from authroute.storage.journal.entries import outcomes_of, routes_of
from authroute.storage.journal.files import read_frames, segments_in


class Recovered(NamedTuple):
    state: State
    cutter: Cutter
    store: Store
    checkpointed: int
    sequence: int
    store_damage: str | None
    journal_damage: list[str]


def recover(folder: Folder, config: Config) -> Recovered:
    """Writes nothing. Raises NewerFormatError, and OSError for files that cannot be read."""
    max_bytes, store_damage = config.limits.store_mb << 20, None
    store = Store(folder.store, max_bytes)
    try:
        state, cutter, checkpointed = restore(config, store.read())
    except DamagedError as error:
        store, store_damage = Store(folder.store, max_bytes), str(error)
        state, cutter, checkpointed = restore(config, [])
    segments = segments_in(folder.journal)
    covered = sum(first <= checkpointed + 1 for first, _ in segments)
    journal_damage: list[str] = []
    sequence = checkpointed
    state.router.on_error = lambda error: None  # it will show again on live traffic
    for frame in read_frames(
        (p for _, p in segments[max(covered - 1, 0) :]), journal_damage.append
    ):
        if frame.kind == Kind.CONTEXT:
            state.router.obey(map(Command.model_validate, frame.meta["commands"]))
        if frame.sequence <= sequence:
            continue
        if frame.sequence > sequence + 1:
            journal_damage.append(f"records {sequence + 1} to {frame.sequence - 1} are missing")
        sequence = frame.sequence
        if frame.kind == Kind.ROUTES:
            state.replay(routes_of(frame))
        elif frame.kind == Kind.OUTCOMES:
            state.settle(outcomes_of(frame))
    sequence = max([sequence, *(first for first, _ in segments)])
    return Recovered(state, cutter, store, checkpointed, sequence, store_damage, journal_damage)
