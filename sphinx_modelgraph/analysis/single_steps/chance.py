"""Noise, and the work that torch's distributions do inside."""

from collections.abc import Container, Iterator
from itertools import groupby

from sphinx_modelgraph.analysis.mechanisms import Mechanism
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.program.steps import Create


def noise(plumbing: Plumbing, taken: Container[int]) -> Iterator[Mechanism]:
    """Each tensor of random numbers that is made from its shape alone."""
    steps = plumbing.flow.program.steps
    for op in plumbing.flow.steps:
        step = steps[op]
        is_free = op not in taken and op not in plumbing.reasons
        if step.kind == "noise" and isinstance(step, Create) and is_free:
            yield Mechanism(
                kind="noise", ops=[op], title="Noise", family="constant", settings=step.function
            )


def distributions(plumbing: Plumbing, taken: Container[int]) -> Iterator[Mechanism]:
    """Each run of operations in the methods of one class of `torch.distributions`."""
    nodes = plumbing.flow.nodes

    def method_of(op: int) -> tuple[str, str]:
        recorded = "" if op in taken else str(nodes[op].facts.get("distribution", ""))
        kind, _, method = recorded.partition(".")
        return kind, method

    drawn = (op for op in plumbing.flow.steps if op not in plumbing.reasons)
    for (kind, _), run in groupby(drawn, lambda op: (method_of(op)[0], nodes[op].call_id)):
        if kind:
            own = list(run)
            methods = dict.fromkeys(method_of(op)[1] for op in own)
            ops = [op for op in range(own[0], own[-1] + 1) if nodes[op].kind == "op"]
            yield Mechanism(
                kind="distribution",
                ops=ops,
                title=kind,
                family="",
                settings=", ".join(name for name in methods if not name.startswith("_")),
            )
