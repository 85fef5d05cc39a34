import pytest

from tests.sites import with_index
from tests.stored import stored

NETS = """
from torch import nn

def v1():
    return nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2))

def v2():
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2))
"""
PAGES = {
    "targets.rst": """
        .. modelgraph-diff:: nets.v1, nets.v2
           :input: B,4
           :caption: What is new.

        .. modelgraph:: nets.v2 :input: B,4 :style: maps
        """,
    "deep/files.md": """
        ```{modelgraph-diff} ../traces/old.json, /traces/new.json
        ```
        """,
    "wrong.rst": """
        .. modelgraph-diff:: nets.v1 :input: B,4

        .. modelgraph-diff:: traces/old.json, missing.json

        .. modelgraph-diff:: traces/old.json, traces/new.json :input: B,4
        """,
}


@pytest.fixture(scope="module")
def site(make_site):
    site = make_site(with_index(PAGES) | {"nets.py": NETS})
    stored("resnet50").save(site.root / "traces" / "old.json")
    stored("resnet152").save(site.root / "traces" / "new.json")
    return site


@pytest.fixture(scope="module")
def build(site):
    return site.build()


def test_two_targets_give_one_marked_figure(build):
    diff, maps = build.labels("targets.html")
    assert "+ Tanh" in diff
    assert "What is new." in build.page("targets.html").figcaption.text
    assert "Linear (· Tanh)" in maps


def test_stored_traces_are_found_from_the_document_and_read_on_every_build(site, build):
    assert "Bottleneck ×6 → ×36" in build.labels("deep/files.html")[0]
    stored("resnet50").save(site.root / "traces" / "new.json")
    assert "no changes" in site.build(out="again").labels("deep/files.html")[0]


def test_each_mistake_gets_one_warning(build):
    causes = ["takes two models", "missing.json", "traces already"]
    assert len(build.warnings) == len(causes)
    assert all(cause in warning for cause, warning in zip(causes, build.warnings, strict=True))
