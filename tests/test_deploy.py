"""The files in deploy/, as far as they can be checked without a cluster or a container engine."""

import json
import re
import subprocess
import tomllib
import urllib.parse
import urllib.request

import pytest
import yaml
from packaging.requirements import Requirement

from authroute.arrays.table import ROWS_PER_KEY
from authroute.cli import serve
from authroute.config.schema import Config
from authroute.routing.state import State
from tests.fleet.servers import Redis
from tests.harness import BIN, DECLINED, ROOT, eventually, fetch, free_port, needs, outcome, request

DEPLOY = ROOT / "deploy"
ALERTS = yaml.safe_load((DEPLOY / "alerts.yaml").read_text())["groups"][0]["rules"]


def test_every_query_runs_on_a_real_prometheus(new_sidecar, tmp_path):
    metrics, web = (f"127.0.0.1:{free_port()}" for _ in range(2))
    job = {
        "job_name": "authroute",
        "scrape_interval": "200ms",
        "static_configs": [{"targets": [metrics]}],
    }
    (tmp_path / "p.yaml").write_text(json.dumps({"scrape_configs": [job]}))
    command = [
        needs("prometheus", "prometheus"),
        "--config.file=p.yaml",
        f"--web.listen-address={web}",
    ]
    panels = json.loads((DEPLOY / "dashboard.json").read_text())["panels"]

    def has_data(query):
        decisions = sidecar.exchange([request("abc", bin="411111") for _ in range(50)]).routes
        sidecar.deliver(
            [outcome(d, DECLINED) if d.acquirers[0] == "a" else outcome(d) for d in decisions]
        )
        query = urllib.parse.quote(query.replace("$__rate_interval", "1m"))
        return '"value"' in fetch(f"http://{web}/api/v1/query?query={query}")

    with (
        Redis() as redis,
        subprocess.Popen([*command, "--storage.tsdb.path=data"], cwd=tmp_path) as server,
    ):
        try:
            flags = "--metrics", metrics, "--fleet", redis.url
            sidecar = new_sidecar(*flags, config="acquirers.b.min_percent = 10").start()
            sidecar.teach({"a": 0.9, "b": 0.9}), sidecar.teach({"a": 0, "b": 0.9}, count=50)
            sidecar.ctl("drain", "c", "--for", "1h")
            for panel in panels:
                assert eventually(lambda panel=panel: has_data(panel["targets"][0]["expr"]))
        finally:
            server.kill()
    sidecar.ctl("pause")
    text = fetch(f"http://{metrics}/metrics")
    assert "411111" not in text
    assert all(
        name in text for rule in ALERTS for name in re.findall(r"authroute_\w+", rule["expr"])
    )


def commands():
    deployment = list(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))[1]
    (container,) = deployment["spec"]["template"]["spec"]["initContainers"]
    assert container["restartPolicy"] == "Always" and not {"readinessProbe", "startupProbe"} & set(
        container
    )
    yield container["args"]
    yield yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["pod-2"]["command"]
    yield re.search(r"ExecStart=\S+ (.*)", (DEPLOY / "authroute.service").read_text())[1].split()
    yield json.loads(re.search(r"^CMD (.*)", (ROOT / "Dockerfile").read_text(), re.M)[1])


@pytest.mark.parametrize("command", list(commands()))
def test_each_deployment_gives_serve_flags_that_it_has(command):
    known = {flag for parameter in serve.command.params for flag in parameter.opts}
    assert command[0] == "serve"
    assert {word.partition("=")[0] for word in command if word.startswith("--")} <= known


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "authroute.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/authroute/bin", str(BIN)))
    done = subprocess.run(
        [needs("systemd-analyze", "systemd"), "verify", unit], capture_output=True, text=True
    )
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr


def test_each_gateway_has_its_spool_on_a_volume():
    pod = list(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))[1]["spec"]["template"]
    (gateway,) = pod["spec"]["containers"]
    volumes = {each["name"] for each in pod["spec"]["volumes"]}
    mounts = [each["mountPath"] for each in gateway["volumeMounts"] if each["name"] in volumes]
    assert {each["name"]: each["value"] for each in gateway["env"]}[
        "AUTHROUTE_CLIENT_DIR"
    ] in mounts

    gateway = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["gateway-1"]
    mounts = [each.partition(":")[2] for each in gateway["volumes"]]
    assert gateway["environment"]["AUTHROUTE_CLIENT_DIR"] in mounts


def test_the_default_limits_fit_the_manifests_memory():
    """Every array at its full size. `make bench ONLY=memory` fills the large ones for real."""
    state = State(Config())
    parts = [*state.router.tables.by_name.values(), *state.rings().values()]
    arrays = sum(array.nbytes for part in parts for array in part)
    for name, table in state.router.tables.by_name.items():
        if "pending" in name or "/held#" in name:  # these have no cells
            arrays -= sum(array.nbytes for array in table) * (1 - 1 / ROWS_PER_KEY)
    deployment = list(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))[1]
    (container,) = deployment["spec"]["template"]["spec"]["initContainers"]
    limit = int(container["resources"]["limits"]["memory"].removesuffix("Gi")) << 30
    assert arrays + (550 << 20) < 0.92 * limit  # with the process itself


def test_the_image_pins_every_dependency_within_its_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    pins = dict(line.split("==") for line in (DEPLOY / "requirements.txt").read_text().split())
    for needed in map(Requirement, project["dependencies"] + extras["fleet"] + extras["archive"]):
        assert pins[needed.name] in needed.specifier
