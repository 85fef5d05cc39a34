"""Nothing in a figure or a table is false, and the checker that says so can tell."""

import ast
import random
from functools import cache
from pathlib import Path

import pytest
import torch
from msgspec.structs import replace
from torch import nn

from benchmarks import truth
from sphinx_modelgraph import trace
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.layout.fitting.build import build_figure
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view import Arrow
from sphinx_modelgraph.view.tables import layer_table
from tests.models import Function, Residual
from tests.stored import stored
from tests.view.invariants import check_figure, check_table
from tests.view.random_models import WIDTH, random_model, random_view


@pytest.mark.filterwarnings("ignore::sphinx_modelgraph.ModelGraphWarning")
@pytest.mark.parametrize("seed", range(40))
def test_no_view_of_a_random_model_states_anything_false(seed):
    rng = random.Random(seed)
    model, tracer = random_model(rng), rng.choice(["eager", "eager", "eager", "fx", "autograd"])
    graph = trace(model, input=f"B,{WIDTH},{WIDTH}", tracer=tracer).graph
    for view in [ViewOptions(depth="auto"), *(random_view(rng, graph) for _ in range(5))]:
        check_figure(graph, build_figure(graph, view), view.focus)
        check_table(graph, layer_table(graph, view), view.focus)


@pytest.mark.parametrize("name", ["resnet50", "unet", "transformer", "fasterrcnn"])
def test_no_view_of_a_real_model_states_anything_false(name):
    graph = stored(name).graph
    for view in [ViewOptions(), ViewOptions(depth=3, show=("params", "flops"))]:
        check_figure(graph, build_figure(graph, view, insides=view.depth is None))
        check_table(graph, layer_table(graph, view))


def test_the_checks_import_nothing_of_the_package_but_the_graph():
    files = set(Path(truth.__file__).parent.glob("*.py")) - {
        Path(truth.__file__).with_stem("__main__")
    }
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text("utf-8")))]
    names = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    names |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    assert {name for name in names if "modelgraph" in name} == {"sphinx_modelgraph.graph"}


def forward(m, x):
    x = tap = m.relu(m.stem(x))
    x = m.blocks[1](middle := m.blocks[0](x))
    x = m.first(m.blocks[3](m.blocks[2](x)).mean((2, 3)))
    x = m.second(x * x) * m.log_std.exp()
    return m.head(x), m.side(middle), tap


@cache
def specimen():
    """A graph and its true figure, with one of each thing that the mutations below falsify."""
    linears = {name: nn.Linear(8, 8) for name in ("first", "second", "head")}
    linears["second"].weight = linears["first"].weight
    model = Function(
        forward,
        stem=nn.Conv2d(3, 8, 3, 2),
        relu=nn.ReLU(),
        blocks=[Residual(8) for _ in range(4)],
        side=nn.Conv2d(8, 2, 1),
        **linears,
    )
    model.log_std = nn.Parameter(torch.zeros(8))
    graph = trace(model, input="B,3,16,16").graph
    figure = build_figure(graph, ViewOptions(depth=1), insides=False)
    check_figure(graph, figure)
    return graph, figure


def find(panel, word):
    return next(i for i, b in enumerate(panel.boxes) if word in (b.path, b.heading, b.settings))


def reworded(word, **words):
    def mutate(panel):
        boxes = list(panel.boxes)
        boxes[find(panel, word)] = replace(boxes[find(panel, word)], **words)
        return replace(panel, boxes=tuple(boxes))

    return mutate


def merged(word, other, **words):
    """Put the box `other` into the box `word`, with its arrows."""

    def mutate(panel):
        kept, gone = find(panel, word), find(panel, other)
        nodes = panel.boxes[kept].nodes + panel.boxes[gone].nodes
        boxes = list(reworded(word, nodes=nodes, tooltip=(), **words)(panel).boxes)
        del boxes[gone]
        ends = [[kept if end == gone else end for end in arrow[:2]] for arrow in panel.arrows]
        arrows = {Arrow(*(end - (end > gone) for end in pair)) for pair in ends if len({*pair}) > 1}
        return replace(panel, boxes=tuple(boxes), arrows=tuple(arrows))

    return mutate


MUTATIONS = {
    "another shape": ("shape", reworded("head", results=("B×9",))),
    "another count": ("count", reworded("blocks.1–3", repeat=2)),
    "another kernel": ("setting", reworded("stem", settings="5×5 /2")),
    "another stride": ("setting", reworded("stem", settings="3×3 /4")),
    "another width": ("setting", reworded("head", settings="8→16")),
    "another total": ("parameters", lambda p: replace(p, subtitle="1.02k parameters")),
    "a box's parameters": ("parameters", reworded("head", details=(("64 parameters", ""),))),
    "the FLOPs of two samples": ("flops", reworded("head", tooltip=("FLOPs: 256 per sample",))),
    "FLOPs with no basis": ("flops", reworded("head", tooltip=("FLOPs: 256",))),
    "a lost arrow": ("path", lambda p: replace(p, arrows=p.arrows[1:])),
    "a made-up arrow": ("arrow", lambda p: replace(p, arrows=(*p.arrows, Arrow(0, 3)))),
    "a weight without its exp": ("operand", reworded("exp(log_std)", settings="log_std")),
    "a bare square": ("operand", lambda p: reworded("x²", title=p.boxes[find(p, "×")].title)(p)),
    "a stack over a tap": ("span", merged("blocks.1–3", "blocks.0", repeat=4, path="blocks")),
    "one name for two layers": ("name", merged("head", "side")),
    "a false remark": ("sharing", reworded("head", remarks=("shared weights",))),
    "a false note": (
        "sharing",
        lambda p: replace(p, notes=("first, second and head share weights: first.weight.",)),
    ),
    "a note with no weight": (
        "sharing",
        lambda p: replace(p, notes=("first and second share weights.",)),
    ),
    "a lost operation": ("coverage", reworded("head", nodes=())),
}


@pytest.mark.parametrize("name", MUTATIONS)
def test_the_checker_catches_a_falsified_figure(name):
    (graph, figure), (kind, mutate) = specimen(), MUTATIONS[name]
    falsified = replace(figure, panels=(mutate(figure.panels[0]),))
    assert kind in truth.check_figure(truth.Evidence(graph), falsified).kinds


@pytest.mark.parametrize(
    ("rule", "answer", "function", "input"),
    [
        ("_makes_features", False, lambda m, i: m.a(nn.functional.one_hot(i, 4) * 1.0), "int64[2]"),
        ("_branching_slices", set(), lambda m, x: (m.a(x[:, :4]), m.b(x[:, 4:])), "2,8"),
    ],
)
def test_the_checker_catches_hiding_too_much(monkeypatch, rule, answer, function, input):
    graph = trace(Function(function, a=nn.Linear(4, 4), b=nn.Linear(4, 2)), input=input).graph
    monkeypatch.setattr(Plumbing, rule, lambda *_: answer)
    figure = build_figure(graph, ViewOptions())
    assert truth.check_figure(truth.Evidence(graph), figure).kinds == {"hidden"}


@pytest.mark.parametrize(
    ("column", "text", "kind"),
    [
        (0, "layer3.1.conv2", "name"),
        (0, "layer3.1–5.conv2", "name"),
        (1, "Conv2d · BatchNorm2d · ReLU 1×1 ×5", "setting"),
        (2, "B×512×14×14", "shape"),
        (3, "590,336", "total"),
    ],
)
def test_the_checker_catches_a_falsified_row(column, text, kind):
    graph = stored("resnet50").graph
    table = layer_table(graph, ViewOptions(depth=3))
    rows = [
        replace(row, cells=(*row.cells[:column], text, *row.cells[column + 1 :]))
        if row.cells[0] == "layer3.1–5.conv2, bn2"
        else row
        for row in table.rows
    ]
    assert kind in truth.check_table(truth.Evidence(graph), replace(table, rows=rows)).kinds
