import filecmp
import re
import shutil
import subprocess
import sys

from tests.harness import ROOT, Sidecar, run


def test_the_generated_code_is_current(tmp_path):
    subprocess.run(["make", "protos", f"PROTO_OUT={tmp_path}"], cwd=ROOT, check=True)
    files = [file.name for file in (tmp_path / "authroute" / "v1").iterdir()]
    same = filecmp.cmpfiles(
        tmp_path / "authroute/v1", ROOT / "sidecar/authroute/v1", files, shallow=False
    )[0]
    assert len(same) == len(files) == 3


def test_what_the_dockerfile_copies_installs_and_serves_with_no_extras(tmp_path):
    """The image's build steps, by hand: no container engine is needed."""
    source, venv = tmp_path / "src", tmp_path / "venv"
    for line in re.findall(r"^COPY ([^-].*) \S+$", (ROOT / "Dockerfile").read_text(), re.M):
        for name in line.split():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    run("uv", "venv", venv, "--python", sys.executable)
    run("uv", "build", "--wheel", source, "--out-dir", tmp_path)
    run("uv", "pip", "install", "--python", venv / "bin" / "python", *tmp_path.glob("*.whl"))
    shutil.rmtree(source)
    installed, log = venv / "bin" / "authroute", tmp_path / "log.csv"
    log.write_text("psp,success\na,1\nb,0\n")
    with Sidecar(program=[installed], config="strategy = 'thompson'") as sidecar:
        assert "2 accepted" in run(installed, "replay", log, "--target", sidecar.target).stdout
    assert (
        "from the 'lab' extra" in run(installed, "backtest", log, check=False, cwd=tmp_path).stderr
    )
