"""Traces of real models by each release. Never regenerate the files in `released/`."""

import gzip
import json
from pathlib import Path

import pytest

from sphinx_modelgraph import Trace
from sphinx_modelgraph.graph import model_changes
from sphinx_modelgraph.program import Program
from sphinx_modelgraph.program.steps import Opaque
from tests.stored import stored

FOLDER = Path(__file__).with_name("released")
REVISIONS = {"transformer": 0, "gemma3": 1, "mixtral": 1}


def text_of(name):
    return gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes())


@pytest.mark.parametrize("name", REVISIONS)
def test_a_released_trace_is_saved_as_it_came(name):
    opened = Trace.from_json(text_of(name))
    assert opened.graph.revision == REVISIONS[name]
    assert json.loads(opened.to_json()) == json.loads(text_of(name))


# Gemma 3 goes through a set of strings, so the order of its operations differs between runs.
@pytest.mark.parametrize("name", ["transformer", "mixtral"])
def test_a_released_trace_shows_no_change_beside_a_new_one(name):
    old, new = Trace.from_json(text_of(name)), stored(name)
    assert model_changes(old.graph, new.graph) == ""
    assert old.diff(new) == ""


@pytest.mark.parametrize("name", ["gemma3", "mixtral"])
def test_a_trace_of_revision_1_has_the_facts_of_a_new_one(name):
    old, new = Trace.from_json(text_of(name)).facts(), stored(name).facts()
    for key in ("active_parameters", "cache_per_token", "mechanisms"):
        assert old[key] == new[key]


def test_revision_0_does_not_tell_which_side_a_number_was_on():
    def steps(revision):
        vector = [{"shape": [2], "dtype": "float32"}]
        nodes = [
            {"id": "x", "kind": "input", "op": "input"},
            {"id": "y", "kind": "op", "op": "sub", "arguments": "1"},
        ]
        graph = {"format": 1, "tracer": "eager", "parameters": 0, "revision": revision}
        graph["nodes"] = [node | {"module": "", "outputs": vector} for node in nodes]
        graph["edges"] = [{"source": "x", "output": 0, "target": "y", "input": 0, "kind": "tensor"}]
        return Program(Trace.from_json(json.dumps(graph)).graph).steps

    assert isinstance(steps(0)[1], Opaque)
    assert steps(1)[1].term.arguments[1] == 1
