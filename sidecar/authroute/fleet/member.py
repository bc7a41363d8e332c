"""One pod's side of the exchange, with no I/O: what to send, and what to do with the answer.

`offer` moves the pod's unsent additions into a batch, and freezes that under a sequence number.
exchange.lua adds it to the fleet's totals, and answers with the totals of those keys and of keys
that other pods have changed. `take` sets the pod's own sums from them. Commands ride along.

What always holds:

- A frozen batch is offered again, unchanged, until it is answered. The script adds it once.
- Only additions are ever added in Redis, so what was downloaded or restored is not counted again.
- A key that Redis has lost is offered whole, as a seed, and the pod keeps what it knew meanwhile.
- Payments never wait: the answer is taken in slices, with a pause between them.
"""

import json
import secrets
from collections.abc import Callable, Iterable, Iterator
from importlib.resources import files
from typing import Any

import numpy as np
from pydantic import ValidationError

from authroute.arrays.fading_sums import GRAIN_S, LONGEST_STEP_S, Shared, adopt, loose_row
from authroute.arrays.types import Array
from authroute.fleet import rows
from authroute.routing.commands import MAX_COMMANDS, Command
from authroute.routing.router import Router

SCRIPT = files(__package__).joinpath("exchange.lua").read_text(encoding="utf-8")

_BATCH_ROWS = 3000
_FEED_KEYS = 400  # others' changes taken in one exchange
_JOINING_FEED_KEYS = 5000
_SLICE_ROWS = 1000  # payments get a turn between slices


class _Pool:
    """The exchange of one table."""

    def __init__(self, name: str, shared: Shared) -> None:
        self.name = name
        self.shared = shared
        self._sums = shared.sums
        self.is_joining = True
        self._joining_keys = 0
        self._dtype = loose_row(len(self._sums.fade))
        self._spare = np.zeros(1, self._dtype)
        self._cursor = b"0"
        self._held_in_redis: int | None = None
        self._wiped = np.zeros(0, np.int64)  # nodes to offer whole
        self._sweep = range(0)  # more of them: every row, after Redis has lost many
        self._sums.sharing[0] = True

    @property
    def has_more(self) -> bool:
        backlog = self._sums.unsent.header["changed"][0] >= _BATCH_ROWS
        return bool(self.is_joining or backlog or self._sweep)

    def offer(self, now: float) -> list[Any]:
        additions, seeds = np.zeros((2, _BATCH_ROWS), self._dtype)
        added = rows.take_unsent(self._sums, now, additions)
        nodes = np.concatenate([self._wiped, np.array(self._sweep[:_BATCH_ROWS], np.int64)])
        done, seeded = rows.copy_seeds(self._sums, nodes, now, seeds, self._spare)
        self._sweep = self._sweep[max(done - len(self._wiped), 0) :]
        self._wiped = self._wiped[done:]
        feed = _JOINING_FEED_KEYS if self.is_joining else _FEED_KEYS
        fade = json.dumps([self._sums.fade.tolist(), GRAIN_S, LONGEST_STEP_S])
        max_keys = int(self._sums.known.header["max_keys"][0])
        newest = feed if self._cursor == b"0" else feed // 10
        limits = self._cursor, newest, feed, max_keys
        return [self.name, fade, *limits, additions[:added].tobytes(), seeds[:seeded].tobytes()]

    def take(self, answer: list[Any], now: float, redis_now: float) -> Iterator[int]:
        """Yields the number of malformed rows in each slice."""
        data, self._cursor, is_behind, held = answer
        header = self._sums.known.header[0]
        expected = min(header["keys"], self._held_in_redis or header["keys"])
        if held < 0.9 * expected and not self._sweep:
            self._sweep = range(1, int(header["used"]))
        self._held_in_redis = held
        # In a busy fleet a pod is always behind, so joining ends after one pass at most.
        self._joining_keys += _JOINING_FEED_KEYS
        self.is_joining &= bool(is_behind) and held > self._joining_keys
        totals = np.frombuffer(bytearray(data), self._dtype)
        starts = np.flatnonzero(totals["cell"] == 0)[_SLICE_ROWS // 3 :: _SLICE_ROWS // 3]
        for part in np.split(totals, starts):
            part["at"] += now - redis_now
            is_sound = (np.abs(part["sums"]) < 1e30).all(axis=1) & np.isfinite(part["at"])
            self._absorb(part if is_sound.all() else part[is_sound], now)
            yield len(part) - int(is_sound.sum())

    def _absorb(self, totals: Array, now: float) -> None:
        news = np.zeros(len(totals), self._dtype)
        wiped = np.zeros(len(totals), np.int64)
        if count := rows.absorb(self._sums, totals, now, news, wiped, self._spare):
            self._wiped = np.union1d(self._wiped, wiped[:count])[: 10 * _BATCH_ROWS]
        if self.shared.on_news:
            self.shared.on_news(news, now)


class Member:
    def __init__(self, router: Router, obey: Callable[[Iterable[Command]], object]) -> None:
        self.malformed = 0
        self.router = router
        self._obey = obey
        self._writer = secrets.token_hex(8)
        self._sequence = 0
        self._pools: dict[str, _Pool] = {}
        self._frozen: tuple[list[_Pool], list[Any]] | None = None
        self._commands_version = b""
        self._commands_in_redis: dict[str, Command | None] | None = None
        self._parsed: dict[bytes, Command | None] = {}
        self._edited_at = -1  # the count of changes at which Redis's commands were this pod's
        self._follow_configuration()

    @property
    def has_more(self) -> bool:
        return any(pool.has_more for pool in self._pools.values())

    def offer(self, now: float, is_event_time: bool) -> list[Any]:
        """The script's arguments. Under a wall clock, Redis's own time is used."""
        if self._frozen is None:
            self._follow_configuration()
            self._sequence += 1
            pools = list(self._pools.values())
            clock = now if is_event_time else ""
            arguments = [self._writer, self._sequence, clock, self._commands_version, self._edits()]
            self._frozen = pools, arguments + [each for pool in pools for each in pool.offer(now)]
        return self._frozen[1]

    def take(self, answer: list[Any], now: float) -> Iterator[None]:
        """Pauses between slices of work."""
        assert self._frozen
        (pools, _) = self._frozen
        self._frozen = None
        redis_now, malformed, version, commands, tables = answer
        self.malformed += malformed
        if version != self._commands_version:
            self._commands_version = version
            self._hear(commands)
        for pool, table in zip(pools, tables, strict=True):
            for count in pool.take(table, now, float(redis_now)):
                self.malformed += count
                yield

    def _follow_configuration(self) -> None:
        old = self._pools
        self._pools = {}
        for name, shared in self.router.shared().items():
            is_same = name in old and old[name].shared.sums is shared.sums
            self._pools[name] = old[name] if is_same else _Pool(name, shared)

    def _hear(self, listed: list[bytes]) -> None:
        """Only what has changed is parsed, as there may be thousands."""
        slots = [slot.decode(errors="replace") for slot in listed[: 2 * MAX_COMMANDS : 2]]
        texts = listed[1 : 2 * MAX_COMMANDS : 2]
        news = {text: self._parse(text) for text in texts if text not in self._parsed}
        known = self._parsed | news
        self._parsed = {text: known[text] for text in texts}
        self._commands_in_redis = dict(zip(slots, map(known.get, texts), strict=True))
        self._edited_at = -1
        self._obey(filter(None, news.values()))

    def _parse(self, text: bytes) -> Command | None:
        try:
            return Command.model_validate_json(text)
        except ValidationError:
            self.malformed += 1
            return None

    def _edits(self) -> str:
        """What would make Redis's commands the same as this pod's, which has merged them."""
        commands = self.router.commands
        theirs = self._commands_in_redis
        if theirs is None or commands.changes == self._edited_at:
            return "[]"
        held = commands.slots
        edits = [(slot, c.model_dump_json()) for slot, c in held.items() if theirs.get(slot) != c]
        self._commands_in_redis = dict(held)
        self._edited_at = commands.changes
        return json.dumps(edits + [(slot, "") for slot in theirs if slot not in held])


def warm_up(router: Router) -> None:
    """Compile the exchange's kernels."""
    for name, shared in router.shared().items():
        pool = _Pool(name, shared)
        if shared.forerunner:
            adopt(shared.sums.known, np.zeros(0, loose_row(len(shared.sums.fade))))
        pool.offer(0.0)
        list(pool.take([b"", b"0", 0, 0], 0.0, 0.0))
