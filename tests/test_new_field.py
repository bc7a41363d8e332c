"""Adds a field to a copy of the source, with one line in the table and one in the proto."""

import json
import os
import shutil
import subprocess

import polars as pl

from tests.harness import BIN, ROOT, run

CONFIG = """strategy = "thompson"
key = ["terminal"]
[[rules]]
name = "by phone"
match.terminal = "moto"
deny = "a"
"""


def insert(path, line, after):
    lines = path.read_text().splitlines()
    lines.insert(1 + next(at for at, each in enumerate(lines) if after in each), line)
    path.write_text("\n".join(lines))


def test_everything_follows_from_the_table(new_sidecar, tmp_path, monkeypatch):
    sidecar = new_sidecar(config="strategy = 'thompson'").start()
    old = sidecar.route(id="old", merchant="shop")
    sidecar.stop()

    for part in ("sidecar", "clients/python", "protos"):
        shutil.copytree(ROOT / part, tmp_path / part)
    line = '    Field("terminal", Kind.CODE, "Such as moto."),'
    insert(tmp_path / "sidecar/authroute/payments/fields.py", line, after='Field("rollout_id"')
    line = "  string terminal = 99;"
    insert(tmp_path / "protos/authroute/v1/router.proto", line, after="string rollout_id")
    ready = f"--assume-old={BIN.parent}/.ready"
    make = ["make", "--file", ROOT / "Makefile", "protos", f"VENV={BIN.parent}", ready]
    subprocess.run(make, cwd=tmp_path, check=True)
    sources = tmp_path / "sidecar", tmp_path / "clients/python"
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, sources)))

    sidecar.config.write_text(CONFIG)
    assert sidecar.start().stats().routed == 1 and not sidecar.stats().problems
    assert not sidecar.report(old).reason
    assert sidecar.ask("explain", "old")["attempts"][0]["payment"]["merchant"] == "shop"
    assert sidecar.ask("route", "-a", "a,b", "--id", "new", "--terminal", "MOTO")["acquirers"] == [
        "b"
    ]
    assert sidecar.ask("explain", "new")["attempts"][0]["payment"]["terminal"] == "moto"

    def known(terminal):
        return sidecar.ask("inspect", "-a", "b", "--terminal", terminal)["estimates"][0]["outcomes"]

    (log := tmp_path / "log.csv").write_text("psp,success,Terminal\nb,1,web\nb,0,web\nb,1,app\n")
    replayed = run("authroute", "replay", log, "--target", sidecar.target, "--json").stdout
    assert json.loads(replayed)["mapping"]["terminal"] == "Terminal"
    assert (known("web"), known("app")) == (2, 1)
    sidecar.ctl("reset", "--terminal", "web")
    assert (known("web"), known("app")) == (0, 1)
    run("authroute", "export", sidecar.state, "--out", tmp_path / "out.parquet")
    assert "moto" in pl.read_parquet(tmp_path / "out.parquet")["terminal"]

    monkeypatch.delenv("PYTHONPATH")
    assert "new" in run("authroutectl", "explain", "new", "--journal", sidecar.state).stdout
