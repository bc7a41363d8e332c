"""A client says little, and what it says is true. So does authroutectl, of a failed connection."""

import re
import socket
from pathlib import Path

import pytest

from authroute_client import Tls
from tests.certificates import self_signed
from tests.clients.stand_ins import Scripted, connect, route, watch_connections
from tests.harness import Sidecar, eventually, free_port, run

HANDSHAKE_PAUSE_S = 5  # as docs/client-specification.md says


def messages(tmp_path):
    """Java puts a line with the time and the place before each."""
    lines = (tmp_path / "log").read_text().splitlines()
    return [line for line in lines if not re.search(r"[AP]M io\.authroute\.", line)]


def warnings(tmp_path):
    """gRPC's own core sometimes writes a line to stderr when a server goes away."""
    return [each for each in messages(tmp_path) if not re.search("answers again|Got goaway", each)]


def test_a_clean_run_logs_nothing(new_gateway, scripted, tmp_path):
    gateway = new_gateway()
    scripted.start()
    scripted.open(gateway)
    route(gateway)
    gateway("report", "b", "RESULT_APPROVED")
    assert gateway("flush", 30_000)
    assert gateway("network_threads")
    gateway("close")
    eventually(lambda: not gateway("network_threads"))  # they might log as they shut down
    gateway.end()
    assert messages(tmp_path) == []


def test_each_outage_is_one_warning(new_gateway, scripted, tmp_path):
    gateway = new_gateway()
    connect(gateway, scripted)
    scripted.stop()
    eventually(lambda: not gateway("available"))
    route(gateway)
    gateway("report", "a", "RESULT_APPROVED")
    path = Path(scripted.target.removeprefix("unix:"))
    path.unlink(missing_ok=True)
    with watch_connections(socket.create_server(str(path), family=socket.AF_UNIX)) as attempts:
        eventually(lambda: len(attempts) >= 20 and len(warnings(tmp_path)) >= 2)
    said = warnings(tmp_path)
    assert len(said) == 2 and all("using the static order" in each for each in said), said


@pytest.mark.parametrize("new_gateway", ["java"], indirect=True)
def test_a_name_that_does_not_resolve_is_one_warning(new_gateway, tmp_path):
    (tmp_path / "hosts").write_text("127.0.0.1 localhost")
    (tmp_path / "security").write_text("networkaddress.cache.negative.ttl=1")  # 10 s by default
    gateway = new_gateway(
        [
            f"-Djdk.net.hosts.file={tmp_path}/hosts",
            f"-Djava.security.properties={tmp_path}/security",
        ]
    )
    port = free_port()
    server = Scripted(f"127.0.0.1:{port}")
    server.start()
    try:
        gateway("open", f"sidecar:{port}", 2000, 10)
        eventually(lambda: warnings(tmp_path))
        (tmp_path / "hosts").write_text("127.0.0.1 localhost sidecar")
        eventually(lambda: gateway("available"))  # the outage is over, so all of it is logged
        (said,) = warnings(tmp_path)
    finally:
        server.stop()
    assert "no host is named sidecar" in said


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    own, client, stranger = (self_signed(folder, n) for n in ("sidecar", "gateway", "stranger"))
    flags = "--tls-cert", own[0], "--tls-key", own[1], "--tls-client-ca", client[0]
    port = free_port()
    sidecar = Sidecar(*flags, listen=f"127.0.0.1:{port}")
    sidecar.target = f"localhost:{port}"
    sidecar.tls = Tls(own[0], *client)
    with sidecar:
        yield {
            "": (sidecar.target, own[0], *client),
            "not signed by the CA given": (sidecar.target, stranger[0], *client),
            "not for this host name": (f"127.0.0.1:{port}", own[0], *client),
            "this client's certificate": (sidecar.target, own[0], *stranger),
        }


TROUBLES = "not signed by the CA given", "not for this host name", "this client's certificate"


def test_mutual_tls(new_gateway, secured):
    target, *files = secured[""]
    gateway = new_gateway()
    gateway("open", target, 5000, 10, *files)
    eventually(lambda: route(gateway)[1] == "")


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_client_names_what_is_wrong_with_tls(new_gateway, secured, tmp_path, trouble):
    target, *files = secured[trouble]
    host, port = target.split(":")
    listener = socket.create_server(("127.0.0.1", 0))
    with watch_connections(listener, int(port)) as attempts:
        new_gateway()("open", f"{host}:{listener.getsockname()[1]}", 100, 10, *files)
        eventually(lambda: trouble in "".join(messages(tmp_path)))
        eventually(lambda: attempts[-1] - attempts[0] > 1)  # it has gone on trying
        said = messages(tmp_path)
    # Python's gRPC writes a line for each failed handshake, so that client pauses between them.
    later_handshakes = (attempts[-1] - attempts[0]) // HANDSHAKE_PAUSE_S
    assert len(said) <= 2 + later_handshakes, said[:6]


@pytest.mark.parametrize("trouble", TROUBLES)
def test_and_so_does_authroutectl(secured, trouble):
    target, ca, cert, key = secured[trouble]
    flags = "--target", target, "--tls-ca", ca, "--tls-cert", cert, "--tls-key", key
    (said,) = run("authroutectl", *flags, "stats", check=False).stderr.splitlines()
    assert trouble in said


def test_what_a_client_says_as_its_process_exits_is_not_lost(new_gateway, scripted, tmp_path):
    gateway = new_gateway()
    scripted.open(gateway)
    route(gateway)
    gateway("report", "a", "RESULT_APPROVED")
    gateway("close_at_exit")
    gateway.end()
    assert "1 outcome(s) stay in the spool" in messages(tmp_path)[-1]
