"""What a build leaves out: excluded directives, and matches of a pattern that are no models."""

import re
import shutil

import pytest

from tests.sites import Site

CODE = """
    import heavy
    from torch import nn

    class Config:
        "Not a model."

    def helper():
        "Not a model either."

    class Net(nn.Module):
        "A model."
        def forward(self, x): return x + 1

    class Part(nn.Linear):
        "A model that needs arguments."
"""
PAGE = """
    Models
    ======

    .. automodule:: pkg
       :members:

    .. currentmodule:: None

    .. only:: latex

       .. modelgraph:: torch.nn.missing_in_latex :input: 1,4

    .. ifconfig:: project == "Other"

       .. only:: html

          .. modelgraph-table:: torch.nn.missing_in_other :input: 1,4

    .. only:: html and not draft

       .. ifconfig:: builder == "html"

          .. modelgraph:: torch.nn.ReLU :input: 1,4 :caption: Kept
"""


@pytest.fixture(scope="module")
def first(make_site):
    site = make_site(
        {"index.rst": PAGE, "pkg.py": CODE, "heavy.py": ""},
        extensions=["sphinx.ext.autodoc", "sphinx.ext.ifconfig"],
        numfig=True,
        autodoc_mock_imports=["heavy"],
        modelgraph_autodoc={"pkg.*": {"input": "B,4", "caption": "A model"}},
        modelgraph_traces="_traces",
    )
    return site, site.build().clean()


def numbers(build):
    return re.findall(r"Fig\. (\d+)", build.page().text)


def test_a_directive_that_only_or_ifconfig_excludes_does_not_run(first):
    _, build = first
    assert not [target for target in build.traced if "missing" in target]
    assert len(build.figures()) == 2 and "Kept" in build.text()


def test_an_excluded_directive_runs_in_the_build_that_includes_it(first, tmp_path):
    site = Site(shutil.copytree(first[0].root, tmp_path / "clone"))
    warnings = site.build("-t", "latex", "-D", "project=Other").warnings
    assert len(warnings) == 2
    assert "missing_in_latex" in warnings[0] and "missing_in_other" in warnings[1]


def test_a_skipped_name_takes_no_figure_number(first):
    site, build = first
    assert numbers(build) == ["1", "2"]
    assert site.build().clean().written == set()


def test_the_summary_says_what_was_drawn_and_why_the_rest_was_skipped(first):
    _, build = first
    assert "2 figures and 0 tables drawn. Models: 2 traced." in build.stdout
    assert "no models: pkg.Config\n" in build.stdout
    assert "or name it in full): pkg.helper\n" in build.stdout
    assert re.search(r"need arguments:\n  pkg.Part: .*in_features", build.stdout)


def test_with_a_dependency_mocked_the_stored_traces_build_the_same_page(first, tmp_path):
    site = Site(shutil.copytree(first[0].root, tmp_path / "host"))
    (site.root / "heavy.py").unlink()
    build = site.build().clean()
    assert build.labels() == first[1].labels() and numbers(build) == ["1", "2"]
