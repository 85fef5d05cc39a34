import re
import subprocess
import sys

import graphviz
import pytest
import torch
from torch import nn

from sphinx_modelgraph import (
    ModelGraphError,
    ModelGraphWarning,
    make_dot,
    model_graph,
    trace,
    variants_table,
)
from tests.models import Function, Stages


@pytest.fixture
def no_system_dot(monkeypatch):
    monkeypatch.setenv("PATH", "")


def test_importing_the_package_imports_neither_torch_nor_sphinx():
    code = (
        "import sys, sphinx_modelgraph.cli; from sphinx_modelgraph import *;"
        "sys.exit(bool({'torch', 'sphinx'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_real_inputs_and_their_text_give_the_same_trace():
    model, image = Stages(), torch.zeros(1, 3, 16, 16)
    traces = [
        trace(model, input="1,3,16,16"),
        trace(model, image),
        trace(model, (image,)),
        trace(model, kwargs={"image": image}),
        trace("tests.models.Stages", input="1,3,16,16"),
    ]
    assert [each.diff(traces[0]) for each in traces] == [""] * 5


def test_inputs_given_twice_are_refused():
    with pytest.raises(ModelGraphError, match="not both"):
        trace(nn.ReLU(), torch.zeros(2), input="2")


def test_model_graph_labels_every_fx_node_and_needs_no_system_dot(no_system_dot, tmp_path):
    digraph = model_graph(Stages(), torch.zeros(1, 3, 16, 16))
    assert isinstance(digraph, graphviz.Digraph)
    text = re.sub(r"<[^<>]*>", "", digraph.source)
    for label in ("Conv2d(3, 8, kernel_size=(3, 3)", "add()", ".relu()", ".size()", "1×16×8×8"):
        assert label in text
    assert 'BGCOLOR="lightgrey"' in digraph.source
    assert digraph.source.count("color=lightgrey style=dashed") == 2
    assert digraph.render(tmp_path / "net", format="png") == str(tmp_path / "net.png")
    assert (tmp_path / "net.png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in digraph._repr_mimebundle_()["image/svg+xml"]


@pytest.mark.parametrize("named", [dict, iter])
def test_make_dot_colours_parameters_and_saved_tensors(no_system_dot, named):
    model = nn.Sequential(nn.Linear(4, 3), nn.Tanh())
    digraph = make_dot(model(torch.zeros(2, 4)), named(model.named_parameters()))
    nodes = [line for line in digraph.source.splitlines() if "<TABLE" in line]
    assert any(all(s in node for s in ("0.weight", "3×4", "lightblue")) for node in nodes)
    assert any(all(s in node for s in ("result", "2×3", "orange")) for node in nodes)
    assert "Backward" not in digraph.source
    assert b"Addmm" in digraph.pipe("svg")


def test_make_dot_draws_a_chain_of_5000_operations():
    y = torch.zeros(1, requires_grad=True)
    for _ in range(5000):
        y = y + 1
    assert make_dot(y).source.count(">Add<") == 5000


def test_a_trace_shows_itself_in_a_notebook():
    html = trace(Stages, input="1,3,16,16")._repr_html_()
    assert all(part in html for part in ("<style>", '<div class="modelgraph"', "<svg", "<script>"))


def test_a_pattern_that_matches_nothing_warns_at_the_callers_line():
    with pytest.warns(ModelGraphWarning, match="matches no module") as caught:
        trace(Stages, input="1,3,16,16").digraph(expand="nothing")
    assert caught[0].filename == __file__


@pytest.mark.parametrize("tracer", ["eager", "fx"])
@pytest.mark.parametrize(
    "model",
    [
        nn.Identity(),
        nn.Linear(4, 4),
        nn.Flatten(),
        Function(lambda m, x: None),
        Function(lambda m, x: x.shape),
    ],
)
@pytest.mark.filterwarnings("ignore::sphinx_modelgraph.ModelGraphWarning")
def test_the_smallest_models_are_drawn_and_tabulated(model, tracer, tmp_path):
    traced = trace(model, input="2,4", tracer=tracer)
    for depth in ("auto", 1, "all"):
        traced.save(tmp_path / "figure.html", depth=depth)
        assert "2×4" in (tmp_path / "figure.html").read_text(encoding="utf-8")
        assert traced.table(depth=depth)


def test_arguments_reach_a_class_and_facts_count_its_parameters():
    traced = trace(Stages, input="B,3,16,16", arguments={"classes": 3})
    assert traced.facts()["parameters"] == sum(p.numel() for p in Stages(classes=3).parameters())


def test_a_table_of_traces_takes_columns_and_an_order():
    traces = {f"c{n}": trace(Stages(classes=n), input="1,3,16,16") for n in (2, 30)}
    rows = variants_table(traces, "csv", columns="parameters", sort="-parameters").splitlines()
    assert rows[1:] == [f"{name},{traces[name].graph.parameters}" for name in ("c30", "c2")]
