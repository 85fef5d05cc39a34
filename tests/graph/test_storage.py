import json
from pathlib import Path

import pytest

from sphinx_modelgraph import ModelGraphError, Trace, trace
from tests.models import Stages

# Written by the first release. Never regenerate it: every later release must open it.
FORMAT_1 = Path(__file__).with_name("format_1.json")


def test_a_format_1_file_opens_whole(tmp_path):
    loaded = Trace.load(FORMAT_1)
    assert json.loads(loaded.to_json()) == json.loads(FORMAT_1.read_bytes())
    assert "Residual ×2 (first downsamples)" in loaded.table()
    loaded.save(tmp_path / "figure.svg")
    assert "B×16×8×8" in (tmp_path / "figure.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("tracer", ["eager", "fx", "autograd"])
def test_json_round_trips_with_the_fixed_fields(tracer):
    traced = trace(Stages, input="1,3,16,16", tracer=tracer)
    assert Trace.from_json(traced.to_json()) == traced
    stored = json.loads(traced.to_json())
    assert (stored["format"], stored["tracer"]) == (1, tracer)
    assert all(node.keys() >= {"id", "kind", "op", "module", "outputs"} for node in stored["nodes"])
    assert {tuple(e) for e in stored["edges"]} == {("source", "output", "target", "input", "kind")}


@pytest.mark.parametrize("view", [{}, {"depth": "all"}])
def test_a_file_with_only_the_fixed_fields_is_drawn(view):
    stored = json.loads(FORMAT_1.read_bytes())
    bare = {key: stored[key] for key in ("format", "tracer", "parameters", "edges")}
    fixed = ("id", "kind", "op", "module", "outputs")
    bare["nodes"] = [{key: node[key] for key in fixed} for node in stored["nodes"]]
    assert "stem" in Trace.from_json(json.dumps(bare)).digraph(**view).source


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_as_usual(encoding):
    data = FORMAT_1.read_text(encoding="utf-8").replace("\n", "\r\n").encode(encoding)
    assert Trace.from_json(data) == Trace.load(FORMAT_1)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "format 2.*Upgrade"),
        (lambda text: text.replace('"nodes"', '<<<<<<< HEAD\n"nodes"', 1), "merge conflict"),
        (lambda text: text.replace('"target":"', '"target":"gone', 1), "missing"),
        (lambda text: text.replace('"output":0', '"output":7', 1), "no result 7"),
    ],
)
def test_a_bad_file_gets_its_cause(damage, message):
    with pytest.raises(ModelGraphError, match=message):
        Trace.from_json(damage(FORMAT_1.read_text(encoding="utf-8")))


def test_nodes_out_of_running_order_are_refused():
    stored = json.loads(FORMAT_1.read_bytes())
    stored["nodes"].reverse()
    with pytest.raises(ModelGraphError, match="before"):
        Trace.from_json(json.dumps(stored))
