"""Which axis of each tensor holds its channels, and so which are its spatial axes.

The layers that make and read a tensor tell: a convolution has channels before space, and a linear
layer has them last, after its tokens or pixels. Other tensors take the reading of an operand, or
of a result that is made from them, and the channels are followed through a permutation or reshape.
"""

import re
from functools import cached_property
from math import prod
from typing import NamedTuple

from sphinx_modelgraph.analysis.families import plain_name
from sphinx_modelgraph.analysis.flow import Flow, Outlet
from sphinx_modelgraph.graph import Node

# Layers with a kernel in so many dimensions, and others that have channels second or last.
_SLIDING = re.compile(r"(?:\w*conv|conv_transpose|\w*pool)_?([123])d\w*")
_CHANNELS_SECOND = re.compile(r"convolution|interpolate|upsample\w*|\w*(batch|group|instance)_norm\w*")
_CHANNELS_LAST = re.compile(r"linear|addmm|embedding")
# These give axes new places or new meanings, even where the number of axes stays.
_REARRANGING = re.compile(
    r"permute|transpose|t|m_t|move(dim|axis)|swap(dims|axes)|(reshape|view)(_as)?|(un)?flatten"
    r"|(un)?fold|rearrange|einsum|matmul|bmm"
)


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
        axes, shape = self.of(outlet), self._shape(outlet)
        return tuple(shape[axis] for axis in axes.space) if axes else ()

    def _shape(self, outlet: Outlet) -> tuple[int, ...]:
        return self.flow.result(outlet).shape or ()

    @cached_property
    def _known(self) -> dict[Outlet, Axes]:
        flow = self.flow
        known: dict[Outlet, Axes] = {}
        for op in flow.steps:
            name = _name(flow.nodes[op])
            operands = flow.operands[op][: name != "embedding"]
            for outlet in [*operands, (op, 0)]:
                if axes := _layer_axes(name, len(self._shape(outlet))):
                    known.setdefault(outlet, axes)
        links = [
            (op, operand, (op, number))
            for op, node in enumerate(flow.nodes)
            for number in range(len(node.outputs))
            for operand in flow.operands[op]
        ]
        # Forwards, then back to the inputs, then forwards again into branches that part early.
        backwards = [(op, result, operand) for op, operand, result in reversed(links)]
        for op, old, new in [*links, *backwards, *links]:
            if old in known and new not in known and (axes := self._carried(op, old, new, known[old])):
                known[new] = axes
        return known

    def _carried(self, op: int, old: Outlet, new: Outlet, axes: Axes) -> Axes | None:
        """The axes of a tensor on one side of an operation, from those of one on its other side."""
        before, after = self._shape(old), self._shape(new)
        if len(before) == len(after) and not _REARRANGING.fullmatch(_name(self.flow.nodes[op])):
            return axes
        if before == after:
            return axes
        places = [axis for axis in range(1, len(after)) if after[axis] == before[axes.channels]]
        if len(places) == 1 and prod(before) == prod(after):
            return _with_channels(places[0], len(after))
        return None


def _name(node: Node) -> str:
    return plain_name(node.op)


def _layer_axes(name: str, rank: int) -> Axes | None:
    """The axes of a layer's operand or result, where the kind of layer settles them."""
    if sliding := _SLIDING.fullmatch(name):
        # The batch axis is optional.
        channels = rank - int(sliding[1]) - 1
        return Axes(channels, tuple(range(channels + 1, rank))) if channels >= 0 else None
    if rank > 1 and _CHANNELS_SECOND.fullmatch(name):
        return _with_channels(1, rank)
    if rank > 1 and _CHANNELS_LAST.fullmatch(name):
        return _with_channels(rank - 1, rank)
    return None


def _with_channels(channels: int, rank: int) -> Axes:
    """All axes but the batch and the channels are space."""
    return Axes(channels, tuple(axis for axis in range(1, rank) if axis != channels))
