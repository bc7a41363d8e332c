"""Where the sidecar is, and how to reach it."""

import os
from dataclasses import dataclass
from pathlib import Path

import grpc

DEFAULT_TARGET = os.environ.get("AUTHROUTE_TARGET") or "unix:authroute-state/authroute.sock"

_OPTIONS = (
    # Channels otherwise share connections, and a new one would inherit an old one's backoff.
    ("grpc.use_local_subchannel_pool", 1),
    # Payments must not go through whatever $https_proxy names.
    ("grpc.enable_http_proxy", 0),
)


@dataclass(frozen=True)
class Tls:
    """PEM files for mutual TLS: the sidecar's authority, and this client's certificate and key."""

    ca: str | Path
    cert: str | Path
    key: str | Path

    def credentials(self) -> grpc.ChannelCredentials:
        ca, key, cert = (Path(file).read_bytes() for file in (self.ca, self.key, self.cert))
        return grpc.ssl_channel_credentials(ca, key, cert)


def open_channel(target: str, tls: Tls | None = None) -> grpc.Channel:
    """A channel to `unix:PATH` or `HOST:PORT`, for the generated stubs. It connects when used."""
    if tls is None:
        return grpc.insecure_channel(target, _OPTIONS)
    return grpc.secure_channel(target, tls.credentials(), _OPTIONS)
