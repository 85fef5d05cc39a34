"""The bundled Graphviz and a system `dot` both do what the layout and the pictures ask."""

import json

import pytest

from sphinx_modelgraph.engine import lay_out


@pytest.fixture(params=["bundled", "system"])
def program(request, require_program):
    return require_program("dot") if request.param == "system" else ""


def centres(source, program, engine):
    nodes = json.loads(lay_out(source, "json", program, engine))["objects"]
    return [tuple(map(float, node["pos"].split(","))) for node in nodes]


def test_dot_reports_its_layout_as_json(program):
    (ax, ay), (bx, by) = centres("digraph { a -> b }", program, "dot")
    assert ax == bx and ay > by


def test_nop2_leaves_nodes_where_they_were_pinned(program):
    source = 'digraph { a [pos="50,40"]; b [pos="250,90"]; a -> b }'
    (ax, ay), (bx, by) = centres(source, program, "nop2")
    assert (bx - ax, by - ay) == (200, 50)
