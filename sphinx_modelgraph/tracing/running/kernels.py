"""What each of torch's kernels reads and writes."""

from functools import cache
from typing import Any, NamedTuple

import torch

from sphinx_modelgraph.tracing import internals

#: Kernels that set every element of their first argument without looking at it.
FILLS = frozenset(
    {"fill_", "zero_", "normal_", "uniform_", "bernoulli_", "random_", "exponential_"}
    | {"geometric_", "cauchy_", "log_normal_"}
)
#: Pointwise, though not all of their forms have the tag.
_ACTIVATIONS = frozenset({"hardswish", "hardsigmoid", "hardtanh", "leaky_relu", "elu", "gelu"})


class Kernel(NamedTuple):
    """Facts about one overload of an operator."""

    name: str
    builtin: bool
    #: Position and name of each written argument, and whether its old data is ignored.
    writes: tuple[tuple[int, str, bool], ...]
    #: It looks at no data: it makes a view, or changes sizes and strides.
    moves_no_data: bool
    #: Its first argument lends only its shape, dtype and device.
    borrows_shape: bool
    random: bool
    pointwise: bool
    #: The size of a result, or a Python result, depends on the data.
    needs_values: bool


@cache
def kernel_facts(kernel: Any) -> Kernel:
    """Read the schema and tags of `kernel`."""
    namespace, name = internals.qualified_name(kernel)
    builtin, tags = namespace in ("aten", "prim", "prims"), kernel.tags
    overwrites = builtin and (name in FILLS or name == "copy_")
    writes = internals.written_arguments(kernel)
    return Kernel(
        name=name,
        builtin=builtin,
        writes=tuple((index, key, is_out or overwrites) for index, key, is_out in writes),
        moves_no_data=kernel.is_view or torch.Tag.inplace_view in tags,
        borrows_shape=builtin and borrows_shape(name),
        random=torch.Tag.nondeterministic_seeded in tags,
        pointwise=builtin and (torch.Tag.pointwise in tags or name.rstrip("_") in _ACTIVATIONS),
        needs_values=torch.Tag.dynamic_output_shape in tags
        or torch.Tag.data_dependent_output in tags,
    )


def borrows_shape(name: str) -> bool:
    """Whether the first argument of a built-in operation lends only its shape, dtype and device."""
    return name.endswith("_like") or name.startswith("new_")
