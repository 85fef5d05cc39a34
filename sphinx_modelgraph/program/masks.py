"""The values of a mask that the tracer recorded."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sphinx_modelgraph.graph import Mask
from sphinx_modelgraph.program.kernels import Array


def values_of(mask: Mask) -> Array:
    """The mask as an array. One that is stored by its diagonals takes no memory of its own."""
    values = np.repeat(np.resize(mask.values, len(mask.runs)), mask.runs)
    if not mask.is_by_diagonal:
        return values.reshape(mask.shape)
    return sliding_window_view(values, mask.shape[-1])[::-1]
