"""Readers of the operations that sum or compare along axes: reductions, products and FFTs."""

import re
from string import ascii_letters
from typing import Any

from sphinx_modelgraph.graph.arguments import Operand
from sphinx_modelgraph.program.spellings.arithmetic import term
from sphinx_modelgraph.program.spellings.calls import (
    CallFacts,
    Unreadable,
    axes_of,
    axis_of,
    name_only,
    number,
    reads,
    sizes_of,
)
from sphinx_modelgraph.program.steps import HELD, Contract, Elementwise, Opaque, Reduce, Shift, Step

name_only("grouped_mm addbmm sparse_mm", "product")
name_only("median mode kthvalue count_nonzero cummax cummin", "reduction")


@reads("sum mean prod amax amin argmax argmin logsumexp any all", "reduction")
def _reduce(call: CallFacts, x: Any, dim: Any = None, keepdim: Any = False) -> Step:
    function = {"amax": "max", "amin": "min"}.get(call.name, call.name)
    return Reduce((function,), axes_of(dim, len(call.shape(x))))


@reads("max min", "reduction")
def _extreme(
    call: CallFacts, x: Any, dim: Any = None, keepdim: Any = False, other: Any = None
) -> Step:
    if other is not None or isinstance(dim, Operand):
        function = f"{call.name}imum"
        return Elementwise(term(function, x, other or dim), name=function, kind="arithmetic")
    functions = (call.name, f"arg{call.name}")[: len(call.results)]
    return Reduce(functions, axes_of(dim, len(call.shape(x))))


@reads("var std var_mean std_mean", "reduction")
def _spread(
    call: CallFacts,
    x: Any,
    dim: Any = None,
    unbiased: Any = True,
    keepdim: Any = False,
    *,
    correction: Any = None,
) -> Step:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    degree = float(number(unbiased if correction is None else correction))
    return Reduce(tuple(call.name.split("_")), axes_of(dim, len(call.shape(x))), degree)


@reads("norm", "reduction")
def _length(
    call: CallFacts,
    x: Any,
    p: Any = None,
    dim: Any = None,
    keepdim: Any = False,
    out: Any = None,
    dtype: Any = None,
    *,
    ord: Any = None,
) -> Step:
    order, axes = p if ord is None else ord, axes_of(dim, len(call.shape(x)))
    # Over two axes, `linalg.norm` takes an order to mean a norm of matrices.
    if call.spelling == "linalg_norm" and len(axes) == 2 and order not in (None, "fro"):
        raise Unreadable
    return Reduce(("norm",), axes, 2.0 if order in (None, "fro") else float(number(order)))


@reads("softmax log_softmax", "softmax")
def _softmax(call: CallFacts, x: Any, dim: Any = None, *_: Any) -> Step:
    rank = len(call.shape(x))
    if dim is None:
        dim = 0 if rank in (0, 1, 3) else 1
    return Reduce((call.name,), axes_of(dim, rank))


@reads("cumsum cumprod logcumsumexp", "reduction")
def _running(call: CallFacts, x: Any, dim: Any) -> Step:
    if "float" in (call.dtypes[call.number_of(x)] or "") and "int" in call.dtype:
        raise Unreadable  # Its `dtype` rounds each element first.
    return Reduce((call.name,), axes_of(dim, len(call.shape(x))))


@reads("sort argsort", "reduction")
def _sort(
    call: CallFacts, x: Any, dim: Any = -1, descending: Any = False, stable: Any = False
) -> Step:
    functions = ("sort", "argsort")[-len(call.results) :]
    return Reduce(functions, axes_of(dim, len(call.shape(x))), is_descending=number(descending))


@reads("topk", "reduction")
def _topk(
    call: CallFacts, x: Any, k: Any, dim: Any = -1, largest: Any = True, sorted: Any = True
) -> Step:
    axes = axes_of(dim, len(call.shape(x)))
    return Reduce(("sort", "argsort"), axes, is_descending=number(largest))


@reads("matmul", "product")
def _matmul(call: CallFacts, x: Any, other: Any = None, *, mat2: Any = None) -> Step:
    other = other or mat2
    left, right = len(call.shape(x)), len(call.shape(other))
    batch = ascii_letters[: max(left, right, 2) - 2]
    if not (left and right):
        raise Unreadable
    first = (batch + "xz")[-left:]
    second = (batch + "zy")[-right:] if right > 1 else "z"
    result = batch + "x" * (left > 1) + "y" * (right > 1)
    return Contract((call.number_of(x), call.number_of(other)), (first, second), result)


@reads("addmm baddbmm addmv", "product")
def _with_bias(
    call: CallFacts, x: Any, mat1: Any, mat2: Any, *, beta: Any = 1, alpha: Any = 1
) -> Step:
    product = _matmul(call, mat1, mat2)
    assert isinstance(product, Contract)
    bias = call.number_of(x) if number(beta) else None
    return Contract(product.factors, product.inputs, product.result, bias, number(alpha), beta)


@reads("linear", "product")
def _linear(call: CallFacts, x: Any, weight: Any = None, bias: Any = None) -> Step:
    batch = ascii_letters[: len(call.shape(x)) - 1]
    made = "y" if weight is None or len(call.shape(weight)) == 2 else ""
    factors = call.number_of(x), HELD if weight is None else call.number_of(weight)
    return Contract(factors, (batch + "z", made + "z"), batch + made, call.optional(bias))


@reads("bilinear", "product")
def _bilinear(call: CallFacts, first: Any, second: Any, weight: Any, bias: Any = None) -> Step:
    batch = ascii_letters[: len(call.shape(first)) - 1]
    factors = tuple(map(call.number_of, (first, weight, second)))
    return Contract(factors, (batch + "x", "zxy", batch + "y"), batch + "z", call.optional(bias))


@reads("outer", "product")
def _outer(call: CallFacts, x: Any, vec2: Any) -> Step:
    return Contract((call.number_of(x), call.number_of(vec2)), ("x", "y"), "xy")


@reads("tensordot", "product")
def _tensordot(call: CallFacts, a: Any, b: Any, dims: Any = 2) -> Step:
    ranks = len(call.shape(a)), len(call.shape(b))
    if type(dims) is int:
        dims = tuple(range(ranks[0] - dims, ranks[0])), tuple(range(dims))
    if not isinstance(dims, tuple) or len(dims) != 2:
        raise Unreadable
    first, second = ascii_letters[: ranks[0]], list(ascii_letters[ranks[0] : sum(ranks)])
    for mine, theirs in zip(sizes_of(dims[0]), sizes_of(dims[1]), strict=False):
        second[axis_of(theirs, ranks[1])] = first[axis_of(mine, ranks[0])]
    both = first + "".join(second)
    result = "".join(letter for letter in both if both.count(letter) == 1)
    return Contract((call.number_of(a), call.number_of(b)), (first, "".join(second)), result)


@reads("einsum", "product")
def _einsum(call: CallFacts, equation: Any, *operands: Any) -> Step:
    if operands and isinstance(operands[0], tuple):
        operands = operands[0]
    if not isinstance(equation, str) or not re.fullmatch(r"[A-Za-z., ]*(->[A-Za-z. ]*)?", equation):
        raise Unreadable
    left, arrow, result = equation.replace(" ", "").partition("->")
    written = left.split(",")
    if len(written) != len(operands):
        raise Unreadable
    ranks = [len(call.shape(operand)) for operand in operands]
    hidden = [
        rank - len(text.replace("...", "")) for text, rank in zip(written, ranks, strict=True)
    ]
    spare = "".join(letter for letter in ascii_letters if letter not in equation)[: max(hidden)]
    inputs = tuple(
        text.replace("...", spare[len(spare) - count :])
        for text, count in zip(written, hidden, strict=True)
    )
    if not arrow:
        result = "..." + "".join(sorted(x for x in left if x.isalpha() and left.count(x) == 1))
    result = result.replace("...", spare)
    if [*map(len, inputs), len(result)] != [*ranks, len(call.result)]:
        raise Unreadable
    return Contract(tuple(map(call.number_of, operands)), inputs, result)


@reads("cdist", "")
def _distances(call: CallFacts, x1: Any, x2: Any, p: Any = 2.0, compute_mode: Any = None) -> Step:
    return Opaque(settings=(number(p),))


@reads(
    " ".join(f"fft_{way}fft{rank}" for way in ("", "i", "r", "ir") for rank in ("", "2", "n")),
    "fourier",
)
def _fourier(
    call: CallFacts, x: Any, s: Any = None, dim: Any = None, norm: Any = None, *, n: Any = None
) -> Step:
    if dim is None:
        count = {"t": 1, "2": 2}.get(call.name[-1]) or len(sizes_of(s) if s else call.shape(x))
        dim = tuple(range(-count, 0))
    axes, lengths = axes_of(dim, len(call.shape(x))), s or n
    return Opaque(axes=axes, settings=(lengths and sizes_of(lengths, len(axes)), norm))


@reads("fft_fftshift fft_ifftshift", "shift")
def _centre(call: CallFacts, x: Any, dim: Any = None) -> Step:
    shape = call.shape(x)
    axes, sign = axes_of(dim, len(shape)), -1 if call.name == "fft_ifftshift" else 1
    return Shift(axes, tuple(sign * (shape[axis] // 2) for axis in axes))
