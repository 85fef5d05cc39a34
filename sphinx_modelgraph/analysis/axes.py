"""Which axis of each tensor holds its channels, and so which are its spatial axes.

The layers that make and read a tensor tell: a convolution has channels before space, and a linear
layer has them last. Other tensors take the reading of an operand that they resemble.
"""

from functools import cached_property
from typing import NamedTuple

from sphinx_modelgraph.analysis.flow import Flow, Outlet


class Axes(NamedTuple):
    """The positions of a tensor's channel axis and of its spatial axes."""

    channels: int
    space: tuple[int, ...]


class AxisRoles:
    """The `Axes` of every tensor for which a layer establishes them."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow

    def of(self, outlet: Outlet) -> Axes | None:
        """The roles of a tensor's axes, if they are known."""
        return self._known.get(outlet)

    def resolution(self, outlet: Outlet) -> tuple[int, ...]:
        """The spatial sizes of a tensor; empty if it has none or they are not known."""
        axes, shape = self.of(outlet), self.flow.result(outlet).shape
        return tuple(shape[axis] for axis in axes.space) if axes and shape else ()

    @cached_property
    def _known(self) -> dict[Outlet, Axes]:
        flow = self.flow
        known: dict[Outlet, Axes] = {}
        for op in flow.steps:
            family = flow.family(flow.nodes[op])
            if family in ("conv", "linear"):
                for outlet in [*flow.operands[op][:1], (op, 0)]:
                    if (rank := len(flow.result(outlet).shape or ())) > 1:
                        channels = 1 if family == "conv" else rank - 1
                        space = tuple(axis for axis in range(1, rank) if axis != channels)
                        known.setdefault(outlet, Axes(channels, space))
        for op, node in enumerate(flow.nodes):
            for number, result in enumerate(node.outputs if flow.operands[op] else ()):
                for source in flow.operands[op]:
                    if source in known and len(flow.result(source).shape or ()) == len(
                        result.shape or ()
                    ):
                        known.setdefault((op, number), known[source])
                        break
        return known
