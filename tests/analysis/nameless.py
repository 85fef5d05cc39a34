"""Models whose names say nothing, and a check of what every list of mechanisms must satisfy."""

import torch

from benchmarks.mutations.judging import B, D, T, Thing, linears, weight
from sphinx_modelgraph import trace
from sphinx_modelgraph.analysis.facts import facts_from
from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.mechanisms import find_mechanisms

__all__ = ["B", "D", "Found", "T", "Thing", "check_nesting", "found_in", "linears", "weight"]


class Found:
    """The mechanisms and facts of a graph."""

    def __init__(self, graph, strict=True):
        self.flow = Flow(graph)
        self.all = find_mechanisms(self.flow, strict)
        check_nesting(self.flow, self.all)
        self.facts = facts_from(self.flow, self.all)
        self.titles = [mechanism.title for mechanism in self.all]
        self.kinds = [entry["kind"] for entry in self.facts["mechanisms"]]

    def one(self, kind):
        (mechanism,) = [each for each in self.all if each.kind == kind]
        return mechanism

    def says(self, kind, **expected):
        facts = self.one(kind).facts
        said = {key: facts.get(key, "unknown") for key in expected}
        assert said == expected, said

    def op_names(self, kind):
        return [self.flow.nodes[op].op for op in self.one(kind).ops]


def found_in(model, *inputs, **options):
    """Inputs are tensors, or the shapes of random ones. The default is B×T×D."""
    torch.manual_seed(0)
    given = [x if torch.is_tensor(x) else torch.randn(x) for x in inputs or [(B, T, D)]]
    return Found(trace(model, given, **options).graph)


def check_nesting(flow, mechanisms):
    """They are sorted, nest, and let no data out that comes back in."""
    order = [(each.ops[0], -len(each.ops)) for each in mechanisms]
    assert order == sorted(order)
    innermost = {}
    for mechanism in sorted(mechanisms, key=lambda each: -len(each.ops)):
        assert mechanism.ops == sorted(set(mechanism.ops))
        assert len({innermost.get(op) for op in mechanism.ops}) == 1, mechanism.title
        innermost |= dict.fromkeys(mechanism.ops, mechanism)
        inside, outside = set(mechanism.ops), set()
        assert inside.issuperset(op for copy in mechanism.copies for op in copy)
        for op in range(mechanism.ops[0], mechanism.ops[-1] + 1):
            makers = {maker for maker, _ in flow.operands[op]}
            if op in inside:
                assert not makers & outside, mechanism.title
            elif makers & inside or makers & outside:
                outside.add(op)
