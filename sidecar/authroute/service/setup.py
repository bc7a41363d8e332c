"""A configuration as the sidecar holds it, and how one is found at start. It needs no kernel."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import xxhash

from authroute.config.checks import check
from authroute.config.parsing import MAX_CONFIG_BYTES, BadConfigError, parse_config, stand_in
from authroute.config.schema import Config, Limits, StandIn
from authroute.service.messages.fallback import Fallback
from authroute.storage.folder import Folder

_NO_FILE = xxhash.xxh32_hexdigest(b"")


class Setup(NamedTuple):
    config: Config
    version: str
    fallback: Fallback

    @property
    def has_file(self) -> bool:
        return self.version != _NO_FILE

    @property
    def is_good(self) -> bool:
        return not isinstance(self.config, StandIn)

    def dump(self) -> bytes:
        """Its settings, and not the file, whose comments might hold anything."""
        settings = self.config.model_dump(mode="json", exclude_unset=True)
        return json.dumps({"version": self.version, "settings": settings}).encode()


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise BadConfigError(f"cannot be read: {error.strerror}") from None


def version_of(content: bytes) -> str:
    return xxhash.xxh32_hexdigest(content)


def setup_of(content: bytes) -> Setup:
    """Of a file. An empty one is what a failed write leaves, and must not lift the restrictions."""
    if not content.removeprefix(b"\xef\xbb\xbf").strip():
        raise BadConfigError("it is empty; to have the defaults, leave a comment in it")
    return _setup(parse_config(content), version_of(content))


def first_setup(path: Path | None, folder: Folder) -> tuple[Setup, str]:
    """The file's, or else the last good one, or else the static order; and what is wrong."""
    if path is None:
        return _setup(Config(), _NO_FILE), ""
    try:
        return setup_of(read_file(path)), ""
    except BadConfigError as error:
        setup = next(substitutes(path, folder))
        return setup, bad_file_problem(setup, path, error)


def substitutes(path: Path, folder: Folder) -> Iterator[Setup]:
    """For a file that cannot be used, best first. The last always can."""
    if last_good := _last_good(folder):
        yield last_good
    content = b""
    with suppress(BadConfigError):
        content = read_file(path)
    static = stand_in(content)
    yield _setup(static, "none")
    yield _setup(static.model_copy(update={"limits": Limits()}), "none")


def bad_file_problem(setup: Setup, path: Path, error: Exception) -> str:
    instead = f"keeping version {setup.version}" if setup.is_good else "using the static order"
    return f"{instead}: {path}: {error}"


def _last_good(folder: Folder) -> Setup | None:
    try:
        saved = json.loads(folder.last_config.read_bytes())
        config = Config.model_validate(saved["settings"])
        check(config)
        return _setup(config, saved["version"])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _setup(config: Config, version: str) -> Setup:
    return Setup(config, version, Fallback(config))
