import re

from tests.harness import ROOT

SOURCE = ROOT / "sidecar" / "authroute"


def test_every_source_path_that_the_docs_name_exists():
    packages = "|".join(each.name for each in SOURCE.iterdir() if each.is_dir())
    text = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    named = re.findall(rf"`((?:{packages})/[\w/.]*)`", text)
    assert len(named) > 20
    assert [path for path in named if not (SOURCE / path).exists()] == []
