"""Traces that are committed, so that a machine without torch builds the same site."""

import json
import shutil

import pytest

from tests.extension.models import FORMAT_1, NETS, NO_TORCH, WATCH
from tests.sites import Site

pytestmark = pytest.mark.any_sphinx

PAGE = """
    .. modelgraph:: nets.Net :input: B,3,8,8

    .. modelgraph-table:: nets.Net :input: B,3,8,8

    .. modelgraph-table:: nets.[Ns]* :input: B,3,8,8

    .. modelgraph:: :input: 1,4

       import torch
       model = torch.nn.Linear(4, 2)  # The simplest.
"""
CHECK = ("-W", "--keep-going", "-D", "modelgraph_traces_mode=check")


@pytest.fixture(scope="module")
def first(make_site):
    site = make_site({"index.rst": PAGE, "nets.py": NETS}, modelgraph_traces="_traces", code=WATCH)
    return site, site.build().clean()


@pytest.fixture
def clone(first, tmp_path):
    """A fresh checkout of the sources and the traces, with no cache."""
    return Site(shutil.copytree(first[0].root, tmp_path / "clone"))


@pytest.fixture(scope="module")
def no_torch(tmp_path_factory):
    folder = Site(tmp_path_factory.mktemp("no_torch")).write({"sitecustomize.py": NO_TORCH}).root
    return {"PYTHONPATH": str(folder)}


def stored(site):
    return {path.name: path.read_bytes() for path in (site.root / "_traces").iterdir()}


def net_trace(site):
    (path,) = (site.root / "_traces").glob("nets.Net-*.json")
    return path


def test_a_trace_is_one_small_json_file_with_no_path_of_the_machine(first):
    site, _ = first
    text = net_trace(site).read_text(encoding="utf-8")
    assert json.loads(text)["parameters"] == 2714
    assert len(text) < 30_000 and max(map(len, text.splitlines())) < 500
    assert str(site.root.parent) not in text


def test_a_machine_without_torch_builds_the_same_site(first, clone, no_torch):
    build = clone.build(*CHECK, env=no_torch).clean()
    assert build.text() == first[1].text() and build.traced == []


def test_a_machine_without_the_models_package_builds_the_same_site(first, clone):
    (clone.root / "nets.py").unlink()
    assert clone.build().clean().text() == first[1].text()


def test_with_neither_torch_nor_a_trace_the_warning_says_how_to_get_each(clone, no_torch):
    net_trace(clone).unlink()
    warning = clone.build(env=no_torch).warnings[0]
    assert "pip install torch" in warning and "commit" in warning


def test_an_edited_comment_changes_nothing(first, clone):
    clone.edit("nets.py", "from torch", "# A comment that moves every line.\nfrom torch")
    clone.edit("index.rst", "The simplest", "The plainest")
    clone.build(*CHECK).clean()
    assert clone.build("-E").clean().text() == first[1].text()
    assert stored(clone) == stored(first[0])


def test_check_fails_on_a_stale_trace_and_says_what_changed(first, clone):
    clone.edit("nets.py", "range(4)", "range(5)")
    build = clone.build(*CHECK)
    assert build.returncode != 0 and stored(clone) == stored(first[0])
    assert "index.rst:1: WARNING" in build.warnings[0] and "[modelgraph.stale]" in build.warnings[0]
    assert "Block ×4 → ×5" in build.warnings[0] and "2,714 → 3,314" in build.warnings[0]

    clone.build().clean()
    assert json.loads(net_trace(clone).read_bytes())["parameters"] == 3314


def test_a_class_that_moves_is_followed_so_that_its_links_hold(clone):
    (clone.root / "nets.py").rename(clone.root / "moved.py")
    clone.write({"nets.py": "from moved import Net, small"})
    clone.edit("index.rst", "nets.[Ns]*", "nets.Net nets.small")
    clone.build().clean()
    assert "moved:Block" in json.loads(net_trace(clone).read_bytes())["symbols"]


def test_a_damaged_or_newer_file_is_reported_and_left_alone(clone):
    net_trace(clone).write_bytes(net_trace(clone).read_bytes()[:300])
    (newer,) = (clone.root / "_traces").glob("body-*.json")
    newer.write_text('{"format": 2}')
    before = stored(clone)
    warnings = clone.build().warnings
    assert "damaged" in warnings[0] and net_trace(clone).name in warnings[0]
    assert "format 2" in warnings[-1] and "Upgrade" in warnings[-1]
    assert stored(clone) == before


def test_files_from_a_windows_checkout_are_read_as_usual(first, clone, no_torch):
    for path in [*(clone.root / "_traces").iterdir(), clone.root / "index.rst"]:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    before = stored(clone)
    assert clone.build(env=no_torch).clean().text() == first[1].text()
    clone.build().clean()
    assert stored(clone) == before


def test_a_format_1_file_is_found_under_the_name_that_it_was_committed_with(make_site, no_torch):
    site = make_site(
        {"index.rst": ".. modelgraph:: nets.Block(8) :input: B,8,4,4"},
        modelgraph_traces=str(FORMAT_1),
    )
    (labels,) = site.build(*CHECK, env=no_torch).clean().labels()
    assert "Conv2d" in labels and "B×8×4×4" in labels
