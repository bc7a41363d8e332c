"""Follows the configuration file. A bad file changes nothing, and shows as a problem."""

import asyncio
from pathlib import Path

import structlog
import xxhash

from authroute.config.parsing import MAX_CONFIG_BYTES, BadConfigError, parse_config
from authroute.config.schema import Config
from authroute.service.core import Core
from authroute.service.warm_up import warm_up

_log = structlog.get_logger()
_POLL_S = 0.25


def read_config(path: Path | None) -> bytes:
    if path is None:
        return b""
    try:
        with path.open("rb") as file:
            return file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise BadConfigError(f"cannot be read: {error.strerror}") from None


def version_of(content: bytes) -> str:
    return xxhash.xxh32_hexdigest(content)


async def follow(path: Path, content: bytes, core: Core, with_fleet: bool) -> None:
    seen: bytes | None = content
    tried, limits = seen, core.router.config.limits
    while True:
        await asyncio.sleep(_POLL_S)
        earlier, seen = seen, None
        try:
            seen = await asyncio.to_thread(read_config, path)
            if seen != earlier or seen == tried:  # a file may be caught half written
                continue
            tried = seen
            if not seen.strip() and content.strip():
                raise BadConfigError(
                    "it is empty; to return to the defaults, leave a comment in it"
                )
            core.configure(await asyncio.to_thread(_prepare, seen, with_fleet), version_of(seen))
        except Exception as error:
            tried = seen
            core.problems.note("config", f"keeping version {core.version}: {path}: {error}")
            continue
        content = seen
        core.problems.clear("config")
        if core.router.config.limits != limits:
            core.problems.note("config", "[limits] changed, which takes effect at the next start")
        _log.info("config_loaded", version=core.version)


def _prepare(content: bytes, with_fleet: bool) -> Config:
    """Off the event loop, compile whatever the new configuration will run."""
    config = parse_config(content)
    warm_up(config, with_fleet)
    return config
