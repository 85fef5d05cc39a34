"""Seeded random models and view options."""

import copy

import torch
from torch import nn

from sphinx_modelgraph.request import ViewOptions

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
    lambda a, b: a * a,
    lambda a, b: torch.cat([a[:, :2].tanh(), b[:, 2:]], 1),
    lambda a, b: a + nn.functional.one_hot(b.argmax(-1), WIDTH),
)


class Mixer(nn.Module):
    """Wires its children and loose operations at random."""

    def __init__(self, rng, depth):
        super().__init__()
        self.parts = nn.ModuleList(random_module(rng, depth - 1) for _ in range(rng.randint(1, 3)))
        self.log_scale = nn.Parameter(torch.zeros(WIDTH))
        steps = [0, "scale", *STEPS]
        calls = [*range(len(self.parts)), *rng.choices(steps, k=rng.randint(0, 5))]
        rng.shuffle(calls)
        self.program = [
            (call, rng.choice([-1, -1, rng.randint(0, n)]), rng.randint(0, n))
            for n, call in enumerate(calls)
        ]

    def forward(self, x):
        values = [x]
        for call, one, other in self.program:
            a, b = values[one], values[other]
            if call == "scale":
                values.append(a * self.log_scale.exp())
            else:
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


def random_model(rng):
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), Mixer(rng, 3), random_module(rng, 3))


def random_view(rng, graph):
    ran = sorted({node.module for node in graph.nodes if node.kind == "op"} - {""})
    names = [*(module.path for module in graph.modules if module.path), "Mixer", "Copies", "*.0"]
    details = rng.choice(
        [
            {},
            {"show": ("params", "flops")},
            {"show": ("plumbing",)},
            {"show": ("reshapes", "dropout")},
            {"hide": ("plumbing", "shapes")},
        ]
    )
    return ViewOptions(
        depth=rng.choice([None, "auto", "all", 1, 2, 3, 5]),
        expand=tuple(rng.sample(names, rng.choice([0, 0, 1, 2]))),
        collapse=tuple(rng.sample(names, rng.choice([0, 0, 1]))),
        focus=rng.choice(ran).rpartition(".")[0] if ran and rng.random() < 0.2 else "",
        highlight=tuple(rng.sample(names, rng.choice([0, 0, 1]))),
        fold=rng.random() < 0.8,
        direction=rng.choice(["TB", "TB", "LR"]),
        **details,
    )
