"""Where the fleet's Redis or Valkey is. Nothing here ever repeats the URL, which may be secret."""

import os
from typing import Any
from urllib.parse import parse_qs, urlsplit

import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

_TIMEOUT_S = 2.0


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        has_password = parts.password is not None or "password" in parse_qs(parts.query)
        connect(url).connection_pool.make_connection()
    except (ValueError, TypeError, redis.RedisError):
        raise ValueError(
            "write redis://HOST:PORT/DB, rediss://HOST:PORT/DB or unix:///PATH"
        ) from None
    if has_password and url != os.environ.get("AUTHROUTE_FLEET"):
        raise ValueError(
            "every user of this machine can read a command line, so put the password in "
            "AUTHROUTE_FLEET_PASSWORD"
        )


def connect(url: str) -> Any:
    return redis.asyncio.Redis.from_url(
        url,
        username=os.environ.get("AUTHROUTE_FLEET_USERNAME"),
        password=os.environ.get("AUTHROUTE_FLEET_PASSWORD"),
        socket_timeout=_TIMEOUT_S,
        socket_connect_timeout=_TIMEOUT_S,
        retry=Retry(NoBackoff(), 0),  # the next exchange is the retry
    )
