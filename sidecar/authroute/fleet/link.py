"""Runs the exchange in the background. Redis is never on a payment's path."""

import asyncio
import contextlib
import math
import random
import time
from collections.abc import Callable

import redis

from authroute.fleet.address import connect
from authroute.fleet.forerunners import take_over
from authroute.fleet.member import SCRIPT, Member

_EVERY_S = 0.8
_HURRIED_S = 0.02
_MALFORMED_SHOWN_S = 60


class Link:
    def __init__(self, url: str, member: Member, now: Callable[[], float], is_event_time: bool):
        self._client = connect(url)
        self._script = self._client.register_script(SCRIPT)
        self._has_taken_over = False
        self._member = member
        self._now = now
        self._is_event_time = is_event_time
        self._exchanged_at = time.monotonic()
        self._malformed_at = -math.inf
        self._error: str | None = None
        self.tried = asyncio.Event()

    def lag_s(self) -> float:
        return time.monotonic() - self._exchanged_at

    def problems(self) -> dict[str, str]:
        if self._error:
            return {"fleet": f"learning alone for {self.lag_s():.0f} s: {self._error}"}
        if time.monotonic() - self._malformed_at < _MALFORMED_SHOWN_S:
            return {"fleet": "Redis held malformed values, which were dropped"}
        return {}

    async def run(self) -> None:
        try:
            await self._keep_exchanging()
        finally:  # a stopping pod's disk may vanish with it
            with contextlib.suppress(Exception):
                await self._exchange()

    async def _keep_exchanging(self) -> None:
        while True:
            try:
                await self._exchange()
                self._error = None
            except (redis.RedisError, OSError) as error:
                self._error = f"{type(error).__name__}: {str(error)[:200]}"
            except Exception as error:
                self._error = f"Redis's answer made no sense ({type(error).__name__})"
            self.tried.set()
            is_hurried = self._member.has_more and not self._error
            await asyncio.sleep(_HURRIED_S if is_hurried else _EVERY_S * random.uniform(0.9, 1.1))

    async def _exchange(self) -> None:
        member = self._member
        malformed = self._member.malformed
        if not self._has_taken_over:
            await take_over(self._client, member.router)
            self._has_taken_over = True
        answer = await self._script(args=member.offer(self._now(), self._is_event_time))
        for _ in member.take(answer, self._now()):
            await asyncio.sleep(0)
        self._exchanged_at = time.monotonic()
        if member.malformed > malformed:
            self._malformed_at = self._exchanged_at
