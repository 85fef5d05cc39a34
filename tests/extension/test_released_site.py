"""A site that was built with the first release keeps working. Never renew its traces."""

import json
import shutil
from pathlib import Path

import pytest

from sphinx_modelgraph.graph import REVISION
from tests.extension.models import NO_TORCH
from tests.sites import Site

pytestmark = pytest.mark.any_sphinx

CHECK = ("-D", "modelgraph_traces_mode=check")


@pytest.fixture
def site(tmp_path):
    return Site(shutil.copytree(Path(__file__).with_name("released_site"), tmp_path / "site"))


def stored(site):
    return {path.name: path.read_bytes() for path in (site.root / "_traces").iterdir()}


def test_its_traces_pass_the_check_and_an_update_rewrites_them_under_their_names(site):
    before = stored(site)
    assert len(site.build(*CHECK).clean().figures()) == 5
    assert stored(site) == before

    site.build().clean()
    after = stored(site)
    revisions = {name: json.loads(after[name]).get("revision") for name in after if "json" in name}
    # A directive and a table now take the pattern's `arguments`, which is another request.
    former = [name for name, revision in revisions.items() if revision != REVISION]
    assert [name.partition("-")[0] for name in former] == ["nets.Encoder"] * 2
    assert [name.partition("-")[0] for name in after.keys() - before] == ["nets.Encoder"]


def test_a_changed_model_fails_the_check(site):
    site.edit("nets.py", "nn.Linear(8, 5)", "nn.Linear(8, 6)")
    warnings = site.build(*CHECK).warnings
    assert len(warnings) == 3
    assert all("nets.Encoder" in warning and "out_features=6" in warning for warning in warnings)


def test_it_builds_without_torch(site):
    site.write({"host/sitecustomize.py": NO_TORCH})
    build = site.build(env={"PYTHONPATH": str(site.root / "host")}).clean()
    assert len(build.figures()) == 5 and "Encoder" in build.page().select_one("table").text
