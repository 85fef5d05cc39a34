"""A build does only the work that its changes call for, and always gives the same bytes."""

import shutil

import pytest

from tests.extension.models import WATCH, is_idle
from tests.sites import Site, with_index

CODE = {
    "pkg/__init__.py": "from .plain import Plain\nfrom .layered import Layered",
    "pkg/layers.py": "from torch import nn\ndef layer(): return nn.Linear(4, 6)",
    "pkg/layered.py": """
        from torch import nn
        from .layers import layer
        def Layered(): return nn.Sequential(layer(), nn.ReLU())
    """,
    "pkg/plain.py": """
        import torch
        def Plain(): return torch.nn.Linear(4, 2)
        def doubles():
            torch.set_default_dtype(torch.float64)
            return Plain()
    """,
}
PAGES = {
    "layered.rst": ".. modelgraph:: pkg.Layered :input: 1,4",
    "table.rst": ".. modelgraph-table:: pkg.Layered :input: 1,4",
    "plain.rst": "Prose.\n\n.. modelgraph:: pkg.Plain :input: 1,4 :show: dtype",
    "doubles.rst": ".. modelgraph:: pkg.plain.doubles :input: 1,4 :show: dtype",
    # Sphinx reads in parallel only from six documents up.
    "more.rst": ".. modelgraph:: torch.nn.Linear(4, 9) :input: 1,4",
}


@pytest.fixture(scope="module")
def first(make_site):
    site = make_site(
        with_index(PAGES) | CODE, code=WATCH, modelgraph_cache="kept", modelgraph_jobs=1
    )
    return site, site.build().clean()


@pytest.fixture
def site(first):
    """The built site, with its sources and output as the first build left them afterwards."""
    site, _ = first
    top = site.root.parent
    copy = shutil.copytree(top, top.with_name(f"{top.name}-copy"))
    yield site
    shutil.rmtree(top)
    copy.rename(top)


def pages_of(build):
    return {path.name: path.read_bytes() for path in build.out.glob("*.html")}


def test_the_first_build_traces_each_model_once(first):
    _, build = first
    assert build.traced == [
        "pkg.Layered",
        "pkg.Plain",
        "pkg.plain.doubles",
        "torch.nn.Linear(4, 9)",
    ]
    assert not is_idle(build.stdout)


def test_with_nothing_changed_nothing_runs_and_nothing_is_written(site):
    build = site.build().clean()
    assert is_idle(build.stdout) and build.written == set()


def test_changed_prose_starts_no_worker(site):
    site.write({"plain.rst": (site.root / "plain.rst").read_text().replace("Prose", "Verse")})
    build = site.build().clean()
    assert (
        is_idle(build.stdout)
        and "Verse" in build.text("plain.html")
        and build.figures("plain.html")
    )


def test_the_cache_survives_a_fresh_environment_and_a_move(first, tmp_path):
    site, before = first
    build = Site(shutil.copytree(site.root, tmp_path / "moved")).build("-E").clean()
    assert is_idle(build.stdout) and pages_of(build) == pages_of(before)


def test_a_changed_view_is_drawn_without_a_trace(site):
    site.write({"plain.rst": (site.root / "plain.rst").read_text().replace("dtype", "params")})
    build = site.build().clean()
    assert build.traced == [] and "float32" not in build.labels("plain.html")[0]


def test_a_backdated_edit_in_another_file_redraws_exactly_its_pages(site):
    site.edit("pkg/layers.py", "6", "7")
    build = site.build().clean()
    assert build.traced == ["pkg.Layered", "pkg.Plain", "pkg.plain.doubles"]
    assert build.written - {"index"} == {"layered", "table"}
    assert "1×7" in build.labels("layered.html")[0]


@pytest.mark.any_sphinx
def test_an_edit_reaches_the_pages_of_every_builder(site):
    site.edit("pkg/layers.py", "6", "7")
    site.build(builder="text").clean()
    assert "1×7" in site.build().clean().labels("layered.html")[0]


@pytest.mark.any_sphinx
def test_a_broken_model_loses_its_figure_and_a_mended_one_gets_it_back(site):
    site.edit("pkg/layers.py", "nn.Linear", "nn.Linaer")
    assert not site.build().figures("layered.html")
    site.edit("pkg/layers.py", "nn.Linaer", "nn.Linear")
    assert site.build().clean().figures("layered.html")


def test_a_removed_page_is_forgotten(site):
    (site.root / "doubles.rst").unlink()
    site.edit("pkg/plain.py", "torch.set_default_dtype", "torch.no_such_function")
    assert site.build().clean().traced == ["pkg.Layered", "pkg.Plain"]


def test_parallel_reading_and_more_workers_give_the_same_bytes(first, tmp_path):
    site, before = first
    other = Site(shutil.copytree(site.root, tmp_path / "other"))
    build = other.build("-j2", "-D", "modelgraph_jobs=2", "-D", "modelgraph_cache=new").clean()
    assert build.traced == before.traced and pages_of(build) == pages_of(before)
    assert "float32" in build.labels("plain.html")[0]
    assert "float64" in build.labels("doubles.html")[0]
