"""What an operation costs, a multiply-add being two FLOPs. None stands for an unknown cost.

Most costs are added up from the kernels of a rehearsal, so that every spelling of a product costs
the same. The rest, which no rehearsal shows, come from the operands of the call.
"""

import math
import re
from typing import Any

import torch
from torch import Tensor

from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.running.arguments import tensors_in
from sphinx_modelgraph.tracing.running.kernels import kernel_facts
from sphinx_modelgraph.tracing.running.operations import Operation

#: A complex multiply-add is four real ones.
COMPLEX_FACTOR = 4
#: Real arithmetic for which torch's counter has no formula. It counts other kernels as free.
_UNCOUNTED = re.compile(
    r"(mm|mv|addr)(_|$)|dot$|conv(?!ert)|(^|_|bi|tri)linear(_|$)|fft|stft|dist(_forward)?$"
    r"|linalg_(?!vector_norm|cross)|matmul|einsum|attention|transformer|rnn|lstm|gru|solve|cholesky|ctc_loss"
    r"|^(_?lu|svd|qr|geqrf|or[gm]qr|p?inverse|s?(log)?det|cov|corrcoef|inner|kron)(_|$)"
    r"|^matrix_(exp|power)"
)
#: Matrix products, with the position of their left factor. The right one follows it.
_PRODUCTS = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "vdot", "matmul", "linear"), 0),
    **dict.fromkeys(("_int_mm", "_scaled_mm", "_grouped_mm", "_sparse_mm", "hspmm"), 0),
    **dict.fromkeys(("addmm", "addbmm", "baddbmm", "addmv", "_sparse_addmm", "sspaddmm"), 1),
}
_INNER_PRODUCTS = ("linalg_vecdot", "cosine_similarity")
_CONVOLUTION = re.compile(r"conv(_transpose)?[123]d")
_FOURIER = frozenset({"_fft_c2c", "_fft_r2c", "_fft_c2r"})
_SPARSE = (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc)


def is_free(name: str) -> bool:
    """Whether a built-in operation without a formula is one that costs next to nothing."""
    return not _UNCOUNTED.search(name)


def kernel_flops(kernel: Any, args: Any, kwargs: dict[str, Any], result: Any) -> int | None:
    """The cost of one kernel, by torch's own formula where it has one."""
    facts = kernel_facts(kernel)
    formula = internals.flop_registry.get(kernel.overloadpacket)
    if not facts.builtin:
        return formula and _by_foreign_formula(formula, args, kwargs, result)
    name = facts.name.removesuffix("_")
    if name in _FOURIER:
        return _fourier_flops(name, args[0], args[1], result)
    if formula:
        flops = internals.apply_formula(formula, args, kwargs, result)
    elif name in _PRODUCTS and (name != "_grouped_mm" or (args[0].dim(), args[1].dim()) == (2, 3)):
        # Each element on the left meets each column of one matrix on the right.
        left, right = args[_PRODUCTS[name] :][:2]
        flops = 2 * left.numel() * (right.shape[-1] if right.dim() > 1 else 1)
    else:
        return 0 if is_free(name) else None
    return flops * COMPLEX_FACTOR if args[0].is_complex() else flops


def composite_flops(name: str, operands: list[Tensor], counted: int | None) -> int | None:
    """The cost of a function whose kernels came to `counted`, where these would mislead."""
    scale = COMPLEX_FACTOR if operands and operands[0].is_complex() else 1
    if counted == 0 and name in _INNER_PRODUCTS and len(operands) > 1:
        # They run as a multiplication and a sum, neither of which is counted alone.
        return 2 * scale * torch.broadcast_tensors(*operands[:2])[0].numel()
    if counted and scale > 1 and _CONVOLUTION.fullmatch(name):
        # Torch saves one of the four real convolutions, by a trick that other products do not use.
        return counted * COMPLEX_FACTOR // 3
    if name == "bilinear" and len(operands) > 2:
        left, _, weight = operands[:3]
        outputs, width, other_width = weight.shape
        return 2 * scale * (left.numel() // width) * outputs * other_width * (width + 1)
    return counted


def kernel_backward_flops(
    kernel: Any, args: Any, kwargs: dict[str, Any], result: Any
) -> int | None:
    """The cost of a kernel's derivative: its own, once for each factor that needs a gradient.

    That holds for a grouped convolution too, which torch's counter takes for an ungrouped one here.
    """
    if not any(tensor.requires_grad for tensor in tensors_in(args)):
        return 0
    if not (flops := kernel_flops(kernel, args, kwargs, result)):
        return flops
    facts = kernel_facts(kernel)
    if not facts.builtin:
        return None
    factors = args[_PRODUCTS.get(facts.name.removesuffix("_"), 0) :][:2]
    return flops * sum(factor.requires_grad for factor in tensors_in(factors))


def composite_backward_flops(
    name: str, operands: list[Tensor], forward: int | None, counted: int | None
) -> int | None:
    """The backward cost of a function whose kernels' derivatives came to `counted`."""
    if forward is None:
        return None
    if name in _INNER_PRODUCTS or (operands[0].is_complex() and _CONVOLUTION.fullmatch(name)):
        return forward * sum(operand.requires_grad for operand in operands[:2])
    return counted


def attention_backward_flops(query: Tensor, key: Tensor, value: Tensor, needs: list[bool]) -> int:
    """The derivatives of both products, for a query, key and value that `needs` gradients.

    A fused kernel also computes the scores again, which is its own choice, and not counted.
    """
    pairs = math.prod(query.shape[:-1]) * key.shape[-2]
    scores_need = needs[0] or needs[1]
    widths = query.shape[-1] * (needs[0] + needs[1]) + value.shape[-1] * (scores_need + needs[2])
    return 2 * pairs * widths


def unrehearsed_flops(
    op: Operation, args: Any, kwargs: dict[str, Any], operands: list[Tensor], result: Any
) -> int | None:
    """The cost of a call that has run, and whose rehearsal found none."""
    packet = getattr(op.function, "overloadpacket", op.function)
    if op.name in ("flex_attention", "scaled_dot_product_attention") and operands[2:]:
        return _attention_flops(*operands[:3])
    if formula := internals.flop_registry.get(packet):
        return _by_foreign_formula(formula, args, kwargs, result)
    if op.name == "deform_conv2d" and isinstance(result, Tensor):
        # As for any convolution. Sampling between the pixels is work on single elements.
        return 2 * result.numel() * math.prod(operands[1].shape[1:])
    if op.name in _PRODUCTS and len(factors := operands[_PRODUCTS[op.name] :][:2]) == 2:
        return _irregular_product_flops(factors[0], factors[1], op.name == "linear", result)
    return None


def _by_foreign_formula(formula: Any, args: Any, kwargs: dict[str, Any], result: Any) -> int | None:
    try:
        return internals.apply_formula(formula, args, kwargs, result)
    except Exception:  # The model runs without its formulas, so a broken one must not stop it.
        return None


def _fourier_flops(name: str, given: Tensor, axes: list[int], result: Tensor) -> int:
    """The conventional 5·N·log2(N) for each complex transform of N points, and half if real."""
    signals = result if name == "_fft_c2r" else given
    points = math.prod(signals.shape[axis] for axis in axes)
    factor = 5 if name == "_fft_c2c" else 2.5
    return round(factor * signals.numel() * math.log2(max(points, 1)))


def _attention_flops(query: Tensor, key: Tensor, value: Tensor) -> int | None:
    """Both products in full, whatever the mask. A jagged sequence attends to its own items."""
    if not query.is_nested:
        pairs = math.prod(query.shape[:-1]) * key.shape[-2]
    elif query.layout is key.layout is torch.jagged and not query.is_meta:
        pairs = query.size(1) * int((_lengths(query) * _lengths(key)).sum())
    else:
        return None
    return 2 * pairs * (query.size(-1) + value.size(-1))


def _lengths(jagged: Any) -> Any:
    return jagged.offsets().diff() if jagged.lengths() is None else jagged.lengths()


def _irregular_product_flops(
    left: Tensor, right: Tensor, is_linear: bool, result: Any
) -> int | None:
    """A product with one sparse or jagged factor, which only pays for what that factor stores."""
    irregular = [factor for factor in (left, right) if factor.is_nested or factor.layout in _SPARSE]
    if len(irregular) != 1 or irregular[0].is_meta or not isinstance(result, Tensor):
        return None
    if irregular[0] is left:
        partners = 1 if right.dim() == 1 else right.shape[-2 if is_linear else -1]
        if not left.is_nested:
            partners *= math.prod(right.shape[: max(0, right.dim() - max(2, left.dim()))])
    else:
        partners = math.prod(left.shape[max(0, right.dim() - 2) : -1])
    scale = COMPLEX_FACTOR if result.is_complex() else 1
    return 2 * scale * internals.stored_elements(irregular[0]) * partners
