"""Runs the exchange in the background. Redis is never on a payment's path."""

import asyncio
import contextlib
import math
import random
import struct
import time
from collections.abc import Callable
from typing import NamedTuple

import redis
import structlog

from authroute.fleet.address import connect
from authroute.fleet.forerunners import Forerunners
from authroute.fleet.member import Member
from authroute.fleet.script import PODS_KEY, SCRIPT

_log = structlog.get_logger()
_EVERY_S = 0.8
_HURRIED_S = 0.02
_MALFORMED_SHOWN_S = 60
_JOINING_S = 5.0
_LEAVING_S = 20.0
_LEAVING_PATIENCE_S = 5.0  # with a Redis that does not answer
_SPREADING_S = 3.0
_SILENT_S = 10.0
_GONE_S = 600.0
_REPORT_HEAD = struct.Struct("<dd")


class Listed(NamedTuple):
    """A pod that has exchanged lately."""

    lag_s: float
    heard: float  # the last turn whose answer it has taken in
    report: bytes

    @property
    def is_silent(self) -> bool:
        return self.lag_s > _SILENT_S


class Reach(NamedTuple):
    pods: int
    reached: int
    silent: int  # not among `pods`


class UnreachableError(Exception):
    pass


class Link:
    def __init__(self, url: str, member: Member, now: Callable[[], float], is_event_time: bool):
        self.member = member
        self.report: Callable[[], bytes] = bytes  # what the other pods are told of this one
        self.joined = asyncio.Event()  # or has tried to
        self._client = connect(url)
        self._script = self._client.register_script(SCRIPT)
        self._forerunners = Forerunners(self._client, member.router)
        self._now = now
        self._is_event_time = is_event_time
        self._exchanged_at = time.monotonic()
        self._malformed_at = -math.inf
        self._error: str | None = None
        self._has_more = False
        self._is_leaving = False
        self._woken = asyncio.Event()

    def lag_s(self) -> float:
        return time.monotonic() - self._exchanged_at

    def problems(self) -> dict[str, str]:
        if self._error:
            return {"fleet": f"learning alone for {self.lag_s():.0f} s: {self._error}"}
        if self.member.news and self.member.news.is_full:
            return {"fleet": "Redis is full, so each new key pushes out an old one"}
        if time.monotonic() - self._malformed_at < _MALFORMED_SHOWN_S:
            return {"fleet": "Redis held malformed values, which were dropped"}
        return {}

    async def run(self) -> None:
        """When cancelled, it first hands over all it has: a stopping pod's disk may vanish."""
        exchanging = asyncio.create_task(self._keep_exchanging())
        try:
            await asyncio.shield(exchanging)
        finally:
            self._is_leaving = True
            self._woken.set()
            await exchanging
            await self._hand_over()

    async def roster(self) -> list[Listed]:
        try:
            async with self._client.pipeline(transaction=False) as asking:
                (seconds, micros), values = await asking.time().hvals(PODS_KEY).execute()
        except (redis.RedisError, OSError) as error:
            raise UnreachableError(_described(error)) from None
        pods = []
        for value in filter(lambda value: len(value) > _REPORT_HEAD.size, values):
            filed_at, heard = _REPORT_HEAD.unpack_from(value)
            lag_s = max(seconds + micros / 1e6 - filed_at, 0)
            pods.append(Listed(lag_s, heard, value[_REPORT_HEAD.size :]))
        return [pod for pod in pods if pod.lag_s < _GONE_S]

    async def spread(self) -> Reach:
        """Waits a little for the commands given so far to reach every pod."""
        member = self.member
        changes = member.router.commands.changes
        reach = None
        self._woken.set()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SPREADING_S):
                while member.commands_shared < changes or not member.news:
                    await asyncio.sleep(_HURRIED_S)
                turn = member.news.turn
                self._woken.set()  # to say that this pod has them
                while not reach or reach.reached < reach.pods:
                    await asyncio.sleep(5 * _HURRIED_S)
                    roster = await self.roster()
                    heard = [pod.heard for pod in roster if not pod.is_silent]
                    reached = sum(each >= turn for each in heard)
                    reach = Reach(len(heard), reached, len(roster) - len(heard))
        if not reach:
            raise UnreachableError(self._error or "Redis has not answered")
        return reach

    async def _keep_exchanging(self) -> None:
        began = time.monotonic()
        while not self._is_leaving:
            self._woken.clear()
            await self._try_exchange()
            if self._error or not self.member.is_joining or time.monotonic() > began + _JOINING_S:
                self.joined.set()
            is_hurried = self._has_more and not self._error
            with contextlib.suppress(TimeoutError):
                pause_s = _HURRIED_S if is_hurried else _EVERY_S * random.uniform(0.9, 1.1)
                await asyncio.wait_for(self._woken.wait(), pause_s)

    async def _hand_over(self) -> None:
        began = time.monotonic()
        while True:
            await self._try_exchange()
            if not (self._has_more or self.member.has_unsent):
                return
            spent_s = time.monotonic() - began
            if spent_s > _LEAVING_S or min(spent_s, self.lag_s()) > _LEAVING_PATIENCE_S:
                _log.warning("not_handed_over", why=self._error or "there was too much")
                return
            await asyncio.sleep(_EVERY_S if self._error else 0)

    async def _try_exchange(self) -> None:
        try:
            await self._exchange()
            self._error = None
        except Exception as error:
            self._error = _described(error)
            # After a failover the name leads to the new primary, but only a new connection asks.
            with contextlib.suppress(redis.RedisError, OSError):
                await self._client.connection_pool.disconnect()

    async def _exchange(self) -> None:
        member = self.member
        malformed = member.malformed
        has_more_of_old = await self._forerunners.catch_up(self._now())
        report = b"" if self._is_leaving else self.report()
        answer = await self._script(*member.offer(self._now(), self._is_event_time, report))
        for _ in member.take(answer, self._now()):
            await asyncio.sleep(0)
        self._has_more = has_more_of_old or (member.has_more and not self._is_leaving)
        self._exchanged_at = time.monotonic()
        if member.malformed > malformed:
            self._malformed_at = self._exchanged_at


def _described(error: Exception) -> str:
    if isinstance(error, (redis.RedisError, OSError)):
        return f"{type(error).__name__}: {str(error)[:200]}"
    return f"Redis's answer made no sense ({type(error).__name__})"
