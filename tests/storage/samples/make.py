"""Writes the sample of the current format: python -m tests.storage.samples.make

Run it once for each new format version. Samples of earlier versions stay as they are.
"""

import json
import tarfile
from pathlib import Path

from authroute.storage.frames import FORMAT_VERSION
from tests.harness import Sidecar


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


with Sidecar() as sidecar:
    sidecar.teach({"a": 0.7, "b": 0.9}, bin="411111")
    token = sidecar.route(id="sample", bin="411111").token
    sidecar.ctl("pause", "--note", "a sample")
    sidecar.stop()
    (sidecar.home / "expected.json").write_text(json.dumps({"token": token.hex()}))
    with tarfile.open(
        Path(__file__).with_name(f"format-{FORMAT_VERSION}.tar.gz"), "x:gz"
    ) as sample:
        for name in ("state", "expected.json"):
            sample.add(sidecar.home / name, name, filter=anonymous)
