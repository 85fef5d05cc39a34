"""Runs a function with torch, and its trace with the evaluator, on the same numbers."""

import numpy as np
import torch
from torch import nn

from sphinx_modelgraph import trace
from sphinx_modelgraph.program import Program
from sphinx_modelgraph.program.evaluation import evaluate
from sphinx_modelgraph.program.regions import Cutter


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, y):
        return self.function(x, y)


def operands(seed=0):
    random = torch.Generator().manual_seed(seed)
    return [torch.randn(3, 4, 6, generator=random, dtype=torch.float64) for _ in range(2)]


def whole_region(graph):
    """The region of a whole run, with both of its inputs."""
    program = Program(graph)
    ops = [at for at, node in enumerate(graph.nodes) if node.kind == "op"]
    inputs = [(at, 0) for at, node in enumerate(graph.nodes) if node.kind == "input"]
    results = [program.operands[at][0] for at in program.outputs]
    region, found = Cutter(program).cut(ops, inputs, results)
    assert found == inputs
    return region


def graph_of(function, **options):
    return trace(Applying(function), tuple(operands()), **options).graph


def assert_agrees(function, graph=None):
    region, given = whole_region(graph or graph_of(function)), operands(seed=1)
    found = evaluate(region, [each.numpy() for each in given])
    expected = function(*(each.clone() for each in given))
    expected = expected if isinstance(expected, tuple | list) else [expected]
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == tuple(theirs.shape)
        np.testing.assert_allclose(ours, theirs.resolve_conj().numpy(), rtol=1e-5, atol=1e-6)
