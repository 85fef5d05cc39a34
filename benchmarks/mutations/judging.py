"""A claim with its spellings and mutations, and the two checks that each of them gets.

torch first checks the case itself: a spelling must give the numbers of the first spelling, and a
mutation must not. Only then is the trace asked whether it makes the claim.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from sphinx_modelgraph import trace
from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.mechanisms import find_mechanisms

B, T, D = 2, 10, 24
#: Some changes, such as a cap, show only on small or on large inputs.
SCALES = (1.0, 0.1, 20.0)

#: A forward pass. It takes the module that holds the parts, and then the inputs.
Body = Callable[..., torch.Tensor]


@dataclass(frozen=True)
class Claim:
    """What is said of a model, with bodies of which it is true and bodies of which it is false."""

    name: str
    kind: str
    #: The facts that must all be stated. The keys "title" and "settings" stand for the box's.
    says: dict[str, Any]
    parts: Callable[[], dict[str, Any]]
    spellings: dict[str, Body]
    mutations: dict[str, Body]
    #: The shapes of random inputs, or functions that make them.
    inputs: tuple[Any, ...] = field(default=((B, T, D),))

    def cases(self) -> Iterator[tuple[str, Body, bool]]:
        """The name of each body, the body, and whether the claim is true of it."""
        yield from ((name, body, True) for name, body in self.spellings.items())
        yield from ((name, body, False) for name, body in self.mutations.items())


class Thing(nn.Module):
    """Runs `body(self, *inputs)`, with names that say nothing. A plain tensor becomes a buffer."""

    def __init__(self, body: Body, **parts: Any) -> None:
        super().__init__()
        self.body = body
        for name, part in parts.items():
            if type(part) is torch.Tensor:
                self.register_buffer(name, part)
            else:
                setattr(self, name, part)

    def forward(self, x, y=None):
        return self.body(self, x) if y is None else self.body(self, x, y)


def linears(names: str, inputs: int = D, outputs: int = D, bias: bool = True) -> dict[str, Any]:
    """One linear layer for each letter."""
    return {name: nn.Linear(inputs, outputs, bias) for name in names}


def weight(*shape: int) -> nn.Parameter:
    """A random parameter."""
    return nn.Parameter(torch.randn(shape))


def computes_the_same(claim: Claim, body: Body) -> bool:
    """Whether torch gives a body the results of the first spelling, with the same weights."""
    first = next(iter(claim.spellings.values()))
    for scale in SCALES:
        expected, found = _result(claim, first, scale), _result(claim, body, scale)
        if expected.shape != found.shape:
            return False
        slack = 1e-3 * expected.nan_to_num(0, 0, 0).abs().max().item()
        if not torch.allclose(found, expected, rtol=2e-3, atol=slack, equal_nan=True):
            return False
    return True


def is_claimed(claim: Claim, body: Body) -> bool:
    """Whether the trace of a body has a mechanism that says all that the claim does."""
    model, inputs = _built(claim, body)
    for found in find_mechanisms(Flow(trace(model, inputs).graph), strict=True):
        said = {"title": found.title, "settings": found.settings, **(found.facts or {})}
        if found.kind == claim.kind and all(said.get(k, ()) == v for k, v in claim.says.items()):
            return True
    return False


def _built(claim: Claim, body: Body) -> tuple[Thing, list[torch.Tensor]]:
    torch.manual_seed(0)
    model = Thing(body, **claim.parts()).eval()
    return model, [given() if callable(given) else torch.randn(given) for given in claim.inputs]


def _result(claim: Claim, body: Body, scale: float) -> torch.Tensor:
    model, inputs = _built(claim, body)
    inputs = [(x * scale).requires_grad_() if x.is_floating_point() else x for x in inputs]
    result = model(*inputs)
    if "straight_through" in claim.says:
        # That step changes the gradient alone.
        (slope,) = torch.autograd.grad(result.sum(), inputs[0], materialize_grads=True)
        result = torch.cat([result.flatten(), slope.flatten()])
    return result.detach()
