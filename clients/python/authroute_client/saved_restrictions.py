"""Keeps the restrictions last heard, for a gateway that restarts while its sidecar is down.

A sidecar writes them beside its socket, where they outlast the gateway's container. The client
also keeps a copy of its own, which serves for TCP and outlasts a reboot. The newer is used.
"""

import hashlib
import logging
import os
import tempfile
from pathlib import Path

from google.protobuf.message import DecodeError

from authroute_client.v1 import router_pb2 as api

SUFFIX = ".restrictions"

_log = logging.getLogger("authroute_client")


class SavedRestrictions:
    def __init__(self, target: str, directory: str | Path | None) -> None:
        directory = directory or os.environ.get("AUTHROUTE_CLIENT_DIR")
        folder = Path(directory or os.path.expanduser("~/.local/state/authroute"))  # noqa: PTH111
        beside_socket = []
        if target.startswith("unix:"):
            socket = Path(target.removeprefix("unix://").removeprefix("unix:")).absolute()
            beside_socket.append(Path(f"{socket}{SUFFIX}"))
            target = str(socket)
        self._own = folder / (hashlib.sha256(target.encode()).hexdigest()[:16] + SUFFIX)
        self._files = [self._own, *beside_socket]

    def load(self) -> api.Restrictions:
        found = []
        for file in self._files:
            try:
                found.append((file.stat().st_mtime, api.Restrictions.FromString(file.read_bytes())))
            except FileNotFoundError:
                continue
            except (OSError, DecodeError) as error:
                _log.warning("cannot read the restrictions in %s: %s", file, error)
        whole = [each for each in found if each[1].version]
        return max(whole, key=lambda each: each[0])[1] if whole else api.Restrictions()

    def save(self, restrictions: api.Restrictions) -> None:
        try:
            if not (restrictions.restrictions or self._own.exists()):
                return
            self._own.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._own.parent, delete=False) as draft:
                draft.write(restrictions.SerializeToString())
                draft.flush()
                os.fsync(draft.fileno())
            Path(draft.name).replace(self._own)
        except OSError as error:
            _log.warning("cannot save the restrictions; give the client a directory: %s", error)
