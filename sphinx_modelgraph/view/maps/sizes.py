"""The size of a feature map: its channels and its spatial axes, without the batch."""

from math import prod
from typing import NamedTuple

from sphinx_modelgraph.analysis.axes import AxisRoles
from sphinx_modelgraph.analysis.flow import Flow, Outlet


class MapSize(NamedTuple):
    """A size, with the words for it. These are the names of axes where they have names."""

    channels: int
    space: tuple[int, ...]
    #: "" for a tensor without channels, such as token ids, or whose axes no layer explains.
    channels_text: str
    space_text: str

    @property
    def is_vector(self) -> bool:
        """Whether it has a single position, or no spatial axis at all."""
        return prod(self.space) == 1


def size_of(roles: AxisRoles, outlet: Outlet) -> MapSize:
    """The size of the tensor at `outlet`."""
    flow = roles.flow
    result = flow.result(outlet)
    shape = result.shape or (1,)
    labels = result.labels or ("1",)
    axes = roles.of(outlet)
    if axes and (axes.space or not _is_signal(flow, outlet[0])):
        space = tuple(shape[axis] for axis in axes.space)
        text = "×".join(labels[axis] for axis in axes.space)
        return MapSize(shape[axes.channels], space, labels[axes.channels], text)
    first = int(len(shape) > 1 and (shape[0] == 1 or not labels[0].isdigit() or len(shape) != 3))
    if len(shape) - first == 1 and not (result.is_integer or _is_signal(flow, outlet[0])):
        return MapSize(shape[-1], (), labels[-1], "")
    # Only the drawing guesses which axis has the channels. The words give all of them as they are.
    channels, *rest = shape[first:] if len(shape) - first > 2 else (1, *shape[first:])
    return MapSize(channels, tuple(rest), "", "×".join(labels[first:]))


def _is_signal(flow: Flow, op: int) -> bool:
    """Whether a plain list of numbers is an input on its way to a convolution, as a waveform is."""
    if flow.nodes[op].kind != "input":
        return False
    while flow.users[op] and not flow.weights_used(op):
        op = flow.users[op][0][0]
    return flow.family(flow.nodes[op]) == "conv"
