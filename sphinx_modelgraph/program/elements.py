"""Which elements of a tensor a chain of slices and reshapes has taken."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sphinx_modelgraph.program.kernels import Array, apply
from sphinx_modelgraph.program.program import Outlet, Program
from sphinx_modelgraph.program.steps import Join, Permute, Rearrange, Slice

#: All views are of this one byte. They are never read, so a weight of any size costs nothing.
_MEMORY = np.zeros(1, np.int8)


class Elements(NamedTuple):
    """Some elements of the tensor `whole`. Where a cut cannot be followed, they are too many."""

    whole: Outlet
    view: Array

    @property
    def offset(self) -> int:
        """How many elements of the whole come before the first of these."""
        return self.view.ctypes.data - _MEMORY.ctypes.data

    def overlaps(self, other: "Elements") -> bool:
        """Whether the two have an element in common."""
        return self.whole == other.whole and bool(np.shares_memory(self.view, other.view))


def elements_of(program: Program, outlet: Outlet) -> Elements:
    """The earliest tensor from which this one was only cut and rearranged, and the part taken."""
    chain = []
    while isinstance(step := program.steps[outlet[0]], Rearrange) and not isinstance(step, Join):
        if program.makers(outlet[0], 0) != program.operands[outlet[0]][:1]:
            break
        chain.append(outlet)
        outlet = program.operands[outlet[0]][0]
    view = as_strided(_MEMORY, (program.size(outlet),), (1,)).reshape(program.shape(outlet))
    for op, number in reversed(chain):
        step, shape = program.steps[op], program.shape((op, number))
        if isinstance(step, Slice):
            # With a trailing axis, even one element stays a view and is not read.
            view = apply(Slice((step.indices[number],)), [view[..., None]], [shape])[0]
            view = view.reshape(shape)
        elif isinstance(step, Permute):
            view = view.transpose(step.order)
        elif type(step) is Rearrange and (view.flags.c_contiguous or _same_axes(view.shape, shape)):
            view = view.reshape(shape)
        else:
            break
    return Elements(outlet, view)


def _same_axes(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    return [size for size in first if size != 1] == [size for size in second if size != 1]
