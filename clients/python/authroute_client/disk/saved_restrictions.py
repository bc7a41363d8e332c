"""Keeps the restrictions last heard, for a gateway that restarts while its sidecar is down.

A sidecar writes them beside its socket, where they outlast the gateway's container. The client
also keeps a copy of its own, which serves for TCP and outlasts a reboot. The newer is used.
"""

import logging
import os
import tempfile
from pathlib import Path

from google.protobuf.message import DecodeError

from authroute_client.disk.home import Home
from authroute_client.v1 import router_pb2 as api

SUFFIX = ".restrictions"

_log = logging.getLogger("authroute_client")


class SavedRestrictions:
    def __init__(self, home: Home) -> None:
        self._own = home.folder / (home.name + SUFFIX)
        self._files = [self._own, Path(f"{home.socket}{SUFFIX}")] if home.socket else [self._own]

    def load(self) -> api.Restrictions:
        found = []
        for file in self._files:
            try:
                found.append((file.stat().st_mtime, api.Restrictions.FromString(file.read_bytes())))
            except (FileNotFoundError, NotADirectoryError):
                continue
            except (OSError, DecodeError) as error:
                _log.warning("cannot read the restrictions in %s: %s", file, error)
        whole = [each for each in found if each[1].version]
        return max(whole, key=lambda each: each[0])[1] if whole else api.Restrictions()

    def save(self, restrictions: api.Restrictions) -> None:
        self._own.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._own.parent) as drafts:
            draft = Path(drafts, "draft")
            with draft.open("wb") as file:
                file.write(restrictions.SerializeToString())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._own)
