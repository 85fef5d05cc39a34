"""What each of torch's kernels reads, writes and costs."""

import math
import re
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sphinx_modelgraph.tracing import internals

#: Kernels that set every element of their first argument without looking at it.
FILLS = frozenset(
    {"fill_", "zero_", "normal_", "uniform_", "bernoulli_", "random_", "exponential_"}
    | {"geometric_", "cauchy_", "log_normal_"}
)
#: Pointwise, though not all of their forms have the tag.
_ACTIVATIONS = frozenset({"hardswish", "hardsigmoid", "hardtanh", "leaky_relu", "elu", "gelu"})
#: Real arithmetic for which torch's counter has no formula. It counts other kernels as free.
_UNCOUNTED = re.compile(
    r"(mm|mv|addr)(_|$)|dot$|conv(?!ert)|(^|_|bi|tri)linear(_|$)|fft|stft|dist(_forward)?$"
    r"|linalg_(?!vector_norm|cross)|matmul|einsum|attention|transformer|rnn|lstm|gru|solve|cholesky|ctc_loss"
    r"|^(_?lu|svd|qr|geqrf|or[gm]qr|p?inverse|s?(log)?det|cov|corrcoef|inner|kron)(_|$)"
    r"|^matrix_(exp|power)"
)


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


def kernel_flops(kernel: Any, args: Any, kwargs: dict[str, Any], result: Any) -> int | None:
    """The cost by torch's own formula, a multiply-add being two. None when it is unknown."""
    if formula := internals.flop_registry.get(kernel.overloadpacket):
        return internals.apply_formula(formula, args, kwargs, result)
    facts = kernel_facts(kernel)
    if facts.name == "_grouped_mm" and args[0].dim() == 2 and args[1].dim() == 3:
        # Each row meets one of the matrices, so this costs what a single product does.
        product = internals.flop_registry[torch.ops.aten.mm]
        return int(product(args[0].shape, args[1].shape[1:]))
    if facts.name in ("_fft_c2c", "_fft_r2c", "_fft_c2r"):
        return _fft_flops(facts.name, args[0], args[1], result)
    if facts.name in ("dot", "vdot", "mv", "addmv"):
        return 2 * int(args[facts.name == "addmv"].numel())
    return 0 if facts.builtin and is_free(facts.name) else None


def _fft_flops(name: str, given: Tensor, axes: list[int], result: Tensor) -> int:
    """The conventional 5·N·log2(N) for each complex transform of N points, and half if real."""
    signals = result if name == "_fft_c2r" else given
    points = math.prod(signals.shape[axis] for axis in axes)
    factor = 5 if name == "_fft_c2c" else 2.5
    return round(factor * signals.numel() * math.log2(max(points, 1)))


def composite_flops(name: str, operands: list[Tensor], counted: int | None) -> int | None:
    """The cost of a function whose kernels came to `counted`.

    Some inner products run as a multiplication and a sum, neither of which is counted alone.
    """
    if counted == 0 and name in ("linalg_vecdot", "cosine_similarity") and len(operands) > 1:
        return 2 * torch.broadcast_tensors(*operands[:2])[0].numel()
    return counted


def borrows_shape(name: str) -> bool:
    """Whether the first argument of a built-in operation lends only its shape, dtype and device."""
    return name.endswith("_like") or name.startswith("new_")


def is_free(name: str) -> bool:
    """Whether a built-in operation without a formula is one that costs next to nothing."""
    return not _UNCOUNTED.search(name)
