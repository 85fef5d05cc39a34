"""Machines that lack something: system libraries, Graphviz, or a recent torch."""

import sys

import pytest

from tests.extension.models import FORMAT_1
from tests.sites import Site

pytestmark = pytest.mark.any_sphinx

PAGE = """
    .. modelgraph:: nets.Block(8) :input: B,8,4,4

    .. modelgraph:: nets.Block(8) :input: B,8,4,4 :direction: LR

    .. modelgraph-table:: nets.Block(8) :input: B,8,4,4
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux wheels need libraries")


@pytest.fixture
def site(make_site):
    return make_site({"index.rst": PAGE}, modelgraph_traces=str(FORMAT_1))


@pytest.fixture
def slim(tmp_path):
    """An environment in which the libraries that pygraphviz takes from the system do not load."""
    for name in ("gobject-2.0.so.0", "glib-2.0.so.0", "X11.so.6", "Xext.so.6", "Xrender.so.1"):
        (tmp_path / f"lib{name}").touch()
    return {"LD_LIBRARY_PATH": str(tmp_path)}


@on_linux
def test_a_system_dot_draws_where_the_bundled_graphviz_cannot_load(
    site, slim, tmp_path, require_program
):
    # A system's dot comes with the libraries that it needs itself.
    dot = tmp_path / "dot"
    dot.write_text(f'#!/bin/sh\nunset LD_LIBRARY_PATH\nexec {require_program("dot")} "$@"\n')
    dot.chmod(0o755)
    labels = site.build(env=slim | {"PATH": str(tmp_path)}).clean().labels()
    assert len(labels) == 2 and all("Conv2d" in text for text in labels)


@on_linux
def test_with_no_graphviz_at_all_one_warning_gives_the_line_to_install(site, slim):
    build = site.build(env=slim | {"PATH": ""})
    (warning,) = build.warnings
    assert "apt-get install graphviz" in warning and ".so" in warning
    assert len(build.page().select(".modelgraph-error")) == 2
    assert build.page().select("table.modelgraph-table")
    assert len(site.build().clean().figures()) == 2


def test_a_torch_that_is_too_old_is_named_as_the_cause(make_site, tmp_path):
    old = Site(tmp_path).write({"torch/__init__.py": "__version__ = '2.3.1+cpu'"})
    site = make_site({"index.rst": PAGE + "\n    .. modelgraph:: nets.Other :input: 1,4"})
    (warning,) = site.build(env={"PYTHONPATH": str(old.root)}).warnings
    assert "PyTorch 2.4 or later, and 2.3.1+cpu is installed" in warning
