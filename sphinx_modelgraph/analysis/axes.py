"""Which axis of each tensor holds its channels, and so which are its spatial axes.

The layers that make and read a tensor tell: a convolution has channels before space, and a linear
layer has them last. Other tensors take the reading of an operand or a result, wherever a permute or
a reshape has moved its channels.
"""

import re
from functools import cache, cached_property
from typing import NamedTuple

from sphinx_modelgraph.analysis.flow import Flow, Outlet
from sphinx_modelgraph.graph import Result
from sphinx_modelgraph.program.steps import AttentionLayer, Permute, Step, Window

_BATCH = re.compile(r"(?<![A-Za-z_])B\b")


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
        flow, steps = self.flow, self.flow.program.steps
        layers = {op: found for op in flow.steps if (found := self._convention(op))}
        known: dict[Outlet, Axes] = {}
        axes_at, carried = cache(self._axes_at), cache(_carried)
        # Layers with channel weights are trusted before others, and makers before readers.
        for is_sure in (True, False):
            some = [(op, is_last) for op, (is_last, sure) in layers.items() if sure == is_sure]
            made = [((op, 0), op, is_last) for op, is_last in some]
            read = [(o, op, is_last) for op, is_last in some for o in flow.operands[op][:1]]
            for outlet, op, is_last in made + read:
                if outlet not in known and (
                    axes := axes_at(flow.result(outlet), steps[op], is_last)
                ):
                    known[outlet] = axes
        todo = sorted(known)

        def carry(outlet: Outlet, other: Outlet, op: int, is_forward: bool) -> None:
            ends = flow.result(outlet), flow.result(other)
            if axes := carried(known[outlet], *ends, steps[op], is_forward):
                known[other] = axes
                todo.append(other)

        for outlet in todo:
            # A layer's further results, such as an LSTM's states, are laid out in their own way.
            for user, number in flow.users[outlet[0]]:
                if user not in layers and number == outlet[1]:
                    for result in range(len(flow.nodes[user].outputs)):
                        if (user, result) not in known:
                            carry(outlet, (user, result), user, True)
            for source in () if outlet[0] in layers else flow.operands[outlet[0]]:
                if source not in known:
                    carry(outlet, source, outlet[0], False)
        return known

    def _convention(self, op: int) -> tuple[bool, bool] | None:
        """Whether a layer takes channels last, and whether its weights make that sure."""
        step, family = self.flow.program.steps[op], self.flow.family(self.flow.nodes[op])
        if family in ("conv", "linear", "recurrent", "embedding") or isinstance(
            step, AttentionLayer
        ):
            return family != "conv", True
        if step.kind == "norm" and step.name != "normalize":
            return step.name.endswith(("layer_norm", "rms_norm")), False
        return (False, False) if step.kind == "resample" else None

    def _axes_at(self, result: Result, step: Step, is_last: bool) -> Axes | None:
        rank = len(result.shape or ())
        if rank < 2 or result.is_integer:
            return None
        if not is_last:
            has_no_batch = isinstance(step, Window) and rank == step.rank + 1
            channels = 0 if has_no_batch else 1
            return Axes(channels, tuple(range(channels + 1, rank)))
        return _around(rank - 1, result, self._batch(result))

    def _batch(self, result: Result) -> int:
        """The axis of the batch, for a tensor that does not name it."""
        shape = result.shape or ()
        return int(len(shape) == 3 and shape[:2] in self._sequences_first)

    @cached_property
    def _sequences_first(self) -> set[tuple[int, ...]]:
        """The length and batch size of the sequences of each layer that takes the length first."""
        flow = self.flow
        paths = {m.path for m in flow.modules.values() if m.facts.get("batch_first") is False}
        layers = (op for op in flow.steps if flow.nodes[op].module in paths)
        ends = (o for op in layers if flow.weights_used(op) for o in flow.operands[op][:1])
        return {shape[:2] for end in ends if len(shape := flow.result(end).shape or ()) == 3}


def _around(channels: int, result: Result, batch: int = 0) -> Axes:
    """All other axes are spatial, but for the one that is named as the batch, or else `batch`."""
    named = (axis for axis, label in enumerate(result.axes) if _BATCH.search(label))
    batch = next(named, batch)
    others = (axis for axis in range(len(result.shape or ())) if axis not in (channels, batch))
    return Axes(channels, tuple(others))


def _carried(axes: Axes, known: Result, other: Result, step: Step, is_forward: bool) -> Axes | None:
    """The roles in `other`, which `step` makes from `known` or turns into it."""
    before, after = known.shape or (), other.shape or ()
    if len(after) < 2 or (other.dtype or "").startswith(("int", "bool")):
        return None
    if len(before) == len(after):
        if isinstance(step, Permute):
            place = step.order.index if is_forward else step.order.__getitem__
            return Axes(place(axes.channels), tuple(sorted(map(place, axes.space))))
        # A concat or a slice changes the channels alone, and a resize leaves them alone.
        if all(before[n] == after[n] for n in axes.space):
            return axes
    if len(after) == 2:
        return _around(1, other)
    matches = [n for n in range(1, len(after)) if after[n] == before[axes.channels]]
    if not matches:
        return None
    was_last = axes.channels == len(before) - 1
    return _around(matches[-1 if was_last else 0], other)
