"""Readers of elementwise operations. Each becomes a Term of a few basic functions."""

import math
from typing import Any

from sphinx_modelgraph.graph.arguments import UNKNOWN, Operand
from sphinx_modelgraph.program.spellings.calls import (
    CallFacts,
    Unreadable,
    name_only,
    number,
    reads,
)
from sphinx_modelgraph.program.steps import Elementwise, Number, Opaque, Step, Term

name_only("rrelu threshold hardshrink softshrink tanhshrink", "activation")


def term(function: str, *arguments: Any) -> Term:
    """A Term of these arguments, each of which has to be a term, a tensor or a number."""
    for argument in arguments:
        if argument is not UNKNOWN and not isinstance(argument, Term | Operand | Number):
            raise Unreadable
    return Term(function, arguments)


def _applied(function: str, *arguments: Any) -> Step:
    if all(argument is UNKNOWN for argument in arguments):
        raise Unreadable
    return Elementwise(term(function, *arguments))


def _times(factor: Any, value: Any) -> Any:
    return value if factor == 1 else term("mul", factor, value)


@reads(
    "neg abs sqrt exp log log2 log10 erf sin cos tan asin acos atan sinh cosh asinh acosh atanh"
    " floor ceil round trunc isnan isinf isfinite real imag conj angle",
    "arithmetic",
)
@reads(
    "relu relu6 selu silu mish sigmoid logsigmoid tanh hardswish hardsigmoid softsign", "activation"
)
def _of_one(call: CallFacts, x: Any, inplace: Any = False) -> Step:
    return _applied(call.name, x)


@reads("complex polar", "arithmetic")
@reads("mul floor_divide remainder fmod atan2 maximum minimum eq ne lt le gt ge", "arithmetic")
def _of_two(call: CallFacts, x: Any, other: Any) -> Step:
    return _applied(call.name, x, other)


@reads("add sub", "arithmetic")
def _sum(call: CallFacts, x: Any, other: Any, *, alpha: Any = 1) -> Step:
    return _applied(call.name, x, _times(alpha, other))


@reads("div", "arithmetic")
def _quotient(call: CallFacts, x: Any, other: Any, *, rounding_mode: Any = None) -> Step:
    if rounding_mode == "trunc":
        return _applied("trunc", term("div", x, other))
    if rounding_mode not in (None, "floor"):
        raise Unreadable
    return _applied("floor_divide" if rounding_mode else "div", x, other)


@reads("pow", "arithmetic")
def _power(call: CallFacts, x: Any, exponent: Any) -> Step:
    return _applied("pow", x, exponent)


@reads("square reciprocal rsqrt log1p expm1 exp2 sign sgn erfc", "arithmetic")
def _shorthand(call: CallFacts, x: Any) -> Step:
    spelled_out = {
        "square": term("pow", x, 2),
        "reciprocal": term("div", 1, x),
        "rsqrt": term("div", 1, term("sqrt", x)),
        "log1p": term("log", term("add", 1, x)),
        "expm1": term("sub", term("exp", x), 1),
        "exp2": term("pow", 2, x),
        "erfc": term("sub", 1, term("erf", x)),
    }
    return Elementwise(spelled_out.get(call.name, term("sign", x)))


@reads(
    "logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor bitwise_not",
    "arithmetic",
)
def _logic(call: CallFacts, *flags: Any) -> Step:
    function = call.name.partition("_")[2]
    if call.dtype != "bool" or len(flags) != (1 if function == "not" else 2):
        raise Unreadable
    return _applied(function, *flags)


@reads("addcmul addcdiv", "arithmetic")
def _fused(call: CallFacts, x: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Step:
    return _applied("add", x, _times(value, term(call.name[4:], tensor1, tensor2)))


@reads("lerp", "arithmetic")
def _blend(call: CallFacts, x: Any, end: Any, weight: Any) -> Step:
    return _applied("add", x, term("mul", weight, term("sub", end, x)))


@reads("where", "arithmetic")
def _where(call: CallFacts, condition: Any, x: Any, other: Any) -> Step:
    if call.is_method:
        condition, x = x, condition
    if x is UNKNOWN and other is UNKNOWN:
        raise Unreadable
    return _applied("where", condition, x, other)


@reads("masked_fill", "arithmetic")
def _masked_fill(call: CallFacts, x: Any, mask: Any, value: Any) -> Step:
    return _applied("where", mask, value, x)


@reads("nan_to_num", "arithmetic")
def _finite(
    call: CallFacts, x: Any, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Step:
    largest = 3.4028234663852886e38
    low, high = -largest if neginf is None else neginf, largest if posinf is None else posinf
    return _applied("nan_to_num", x, nan or 0.0, high, low)


@reads("clamp clamp_min", "arithmetic")
def _clamp(call: CallFacts, x: Any, min: Any = None, max: Any = None) -> Step:
    if (min is UNKNOWN and max is UNKNOWN) or (min is None and max is None):
        raise Unreadable
    if min is None or max is None:
        return _applied("minimum", x, max) if min is None else _applied("maximum", x, min)
    return _applied("clamp", x, min, max)


@reads("clamp_max", "arithmetic")
def _clamp_max(call: CallFacts, x: Any, max: Any) -> Step:
    return _applied("minimum", x, max)


@reads("hardtanh", "activation")
def _hardtanh(
    call: CallFacts, x: Any, min_val: Any = -1, max_val: Any = 1, inplace: Any = False
) -> Step:
    if (min_val, max_val) == (0, 6):
        return Elementwise(term("relu6", x), name="relu6")
    return _applied("clamp", x, min_val, max_val)


@reads("gelu", "activation")
def _gelu(call: CallFacts, x: Any, approximate: Any = "none") -> Step:
    return _applied("gelu_tanh" if approximate == "tanh" else "gelu", x)


@reads("leaky_relu", "activation")
def _leaky(call: CallFacts, x: Any, negative_slope: Any = 0.01, inplace: Any = False) -> Step:
    return _applied("leaky_relu", x, negative_slope)


@reads("elu celu", "activation")
def _elu(call: CallFacts, x: Any, alpha: Any = 1.0, inplace: Any = False) -> Step:
    return _applied(call.name, x, alpha)


@reads("softplus", "activation")
def _softplus(call: CallFacts, x: Any, beta: Any = 1, threshold: Any = 20) -> Step:
    # Past the usual threshold, the straight line that torch takes is the curve to nine digits.
    if number(threshold) < 10:
        raise Unreadable
    if number(beta) == 1:
        return _applied("softplus", x)
    return _applied("div", term("softplus", term("mul", beta, x)), beta)


@reads("prelu", "activation")
def _prelu(call: CallFacts, x: Any, weight: Any) -> Step:
    # Several slopes go with axis 1, which is not how they would be broadcast.
    if math.prod(call.shape(weight)) > 1 and len(call.shape(x)) > 2:
        raise Unreadable
    return _applied("leaky_relu", x, weight)


@reads("tril triu", "arithmetic")
def _triangle(call: CallFacts, x: Any, diagonal: Any = 0) -> Step:
    rank = len(call.shape(x))
    return Opaque(axes=(rank - 2, rank - 1), settings=(number(diagonal),))
