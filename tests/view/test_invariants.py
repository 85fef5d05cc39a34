"""Random models under random options: no operation and no flow is lost, and none is made up."""

import copy
import random

import pytest
import torch
import torchvision
from torch import nn

from sphinx_modelgraph import trace
from sphinx_modelgraph.draw import draw_figure, make_figure
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.tables import layer_table
from tests.view.invariants import check_figure

WIDTH = 4
STEPS = (
    lambda a, b: a + b,
    lambda a, b: a * b.sigmoid(),
    lambda a, b: torch.cat([a, b], 1)[:, 2:-2],
    lambda a, b: a.transpose(1, 2).contiguous(),
    lambda a, b: a.reshape(b.size(0), WIDTH, -1).float(),
    lambda a, b: a + torch.arange(WIDTH),
    lambda a, b: (a - a.mean()) / (a.std() + 1),
    lambda a, b: a.masked_fill(b > 0, 0),
)


class Mixer(nn.Module):
    """Wires its children and loose operations at random."""

    def __init__(self, rng, depth):
        super().__init__()
        self.parts = nn.ModuleList(random_module(rng, depth - 1) for _ in range(rng.randint(1, 3)))
        calls = [*range(len(self.parts)), *rng.choices([0, *STEPS], k=rng.randint(0, 5))]
        rng.shuffle(calls)
        self.program = [
            (call, rng.choice([-1, -1, rng.randint(0, n)]), rng.randint(0, n))
            for n, call in enumerate(calls)
        ]

    def forward(self, x):
        values = [x]
        for call, one, other in self.program:
            a, b = values[one], values[other]
            values.append(self.parts[call](a) if isinstance(call, int) else call(a, b))
        return values[-1]


class Copies(nn.Module):
    def __init__(self, module, count, how):
        super().__init__()
        self.how = how
        self.layers = nn.ModuleList(
            module if how == "loop" else copy.deepcopy(module) for _ in range(count)
        )

    def forward(self, x):
        results = [x]
        for layer in self.layers:
            taken = {"parallel": x, "dense": None}.get(self.how, results[-1])
            results.append(layer(torch.stack(results).sum(0) if taken is None else taken))
        return results[-1] if self.how in ("series", "loop") else torch.stack(results).sum(0)


def random_module(rng, depth):
    kind = rng.randrange(4) if depth else 0
    if kind == 0:
        row = [nn.Conv1d(WIDTH, WIDTH, 1), nn.BatchNorm1d(WIDTH), nn.ReLU()]
        return rng.choice([nn.Sequential(*row), nn.Linear(WIDTH, WIDTH), nn.Dropout(), *row])
    if kind == 1:
        return nn.Sequential(*(random_module(rng, depth - 1) for _ in range(rng.randint(1, 3))))
    if kind == 2:
        how = rng.choice(["series", "loop", "parallel", "dense"])
        return Copies(random_module(rng, depth - 1), rng.randint(2, 5), how)
    return Mixer(rng, depth)


def random_view(rng, graph):
    ran = sorted({node.module for node in graph.nodes if node.kind == "op"} - {""})
    names = [*(module.path for module in graph.modules if module.path), "Mixer", "Copies", "*.0"]
    plumbing = rng.choice([{}, {}, {"show": ("plumbing",)}, {"hide": ("plumbing", "shapes")}])
    return ViewOptions(
        depth=rng.choice([None, "auto", "all", 1, 2, 3, 5]),
        expand=tuple(rng.sample(names, rng.choice([0, 0, 1, 2]))),
        collapse=tuple(rng.sample(names, rng.choice([0, 0, 1]))),
        focus=rng.choice(ran).rpartition(".")[0] if ran and rng.random() < 0.2 else "",
        fold=rng.random() < 0.8,
        direction=rng.choice(["TB", "TB", "LR"]),
        **plumbing,
    )


@pytest.mark.parametrize("seed", range(60))
def test_any_view_of_any_model_keeps_every_operation_and_flow(seed):
    rng = random.Random(seed)
    model = nn.Sequential(nn.Linear(WIDTH, WIDTH), Mixer(rng, 3), random_module(rng, 3))
    tracer = rng.choice(["eager", "eager", "fx", "autograd"])
    graph = trace(model, input=f"2,{WIDTH},{WIDTH}", tracer=tracer).graph
    for view in [ViewOptions(depth="auto"), *(random_view(rng, graph) for _ in range(6))]:
        figure = make_figure(graph, view)
        check_figure(graph, figure, view.focus)
        total = layer_table(graph, view).total
        if total and not view.focus:
            assert f"{graph.parameters:,}" in total.cells
    assert all(panel.width for panel in draw_figure(figure).panels)


@pytest.mark.parametrize("name", ["densenet121", "googlenet", "swin_t", "shufflenet_v2_x0_5"])
def test_real_models_keep_every_operation_and_flow(name):
    graph = trace(getattr(torchvision.models, name), input="1,3,224,224").graph
    for view in [ViewOptions(), ViewOptions(depth=3), ViewOptions(depth=2, fold=False)]:
        check_figure(graph, make_figure(graph, view))
