"""Running a few operations on sample numbers, to tell what they compute however it is spelled."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from statistics import fmean, pstdev, pvariance
from typing import NamedTuple

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.survey import MadeFrom, Survey
from sphinx_modelgraph.analysis.mechanisms.vocabulary import COPIES, words

#: They stand for one token's features. Their mean is not zero, so that centring shows.
SAMPLE = (-3.7, -2.2, -1.1, -0.4, 0.6, 1.3, 2.4, 4.1, 7.3)


def sigmoid(x: float) -> float:
    """The logistic function."""
    return 1 / (1 + math.exp(-x))


def gelu(x: float) -> float:
    """The Gaussian error linear unit."""
    return x * (1 + math.erf(x / math.sqrt(2))) / 2


_UNARY: dict[str, Callable[[float], float]] = {
    "neg": operator.neg,
    "abs": abs,
    "square": lambda x: x * x,
    "sqrt": math.sqrt,
    "rsqrt": lambda x: 1 / math.sqrt(x),
    "reciprocal": lambda x: 1 / x,
    "exp": math.exp,
    "log": math.log,
    "log1p": math.log1p,
    "erf": math.erf,
    "tanh": math.tanh,
    "sigmoid": sigmoid,
    "softplus": lambda x: math.log1p(math.exp(x)),
    "relu": lambda x: max(x, 0),
    "relu6": lambda x: min(max(x, 0), 6),
    "hardsigmoid": lambda x: min(max(x + 3, 0), 6) / 6,
    **dict.fromkeys(COPIES | words("unsqueeze expand expand_as"), float),
}
_BINARY: dict[str, Callable[[float, float], float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "rsub": lambda x, y: y - x,
    "mul": operator.mul,
    "div": operator.truediv,
    "rdiv": lambda x, y: y / x,
    "pow": math.pow,
    "clamp_min": max,
}
#: Each takes the sample, and the number of elements that it stands for.
_REDUCTIONS: dict[str, Callable[[Sequence[float], int], float]] = {
    "mean": lambda xs, count: fmean(xs),
    "sum": lambda xs, count: fmean(xs) * count,
    "var": lambda xs, count: pvariance(xs),
    "std": lambda xs, count: pstdev(xs),
    "norm": lambda xs, count: math.sqrt(fmean(x * x for x in xs) * count),
    "amax": lambda xs, count: max(xs),
    "max": lambda xs, count: max(xs),
}
REDUCING = frozenset({*_REDUCTIONS, "var_mean"})
_KNOWN = frozenset({*_UNARY, *_BINARY, *REDUCING, "clamp", "hardtanh"})


class Instruction(NamedTuple):
    """One step of a formula. An operand is a step's number (0 is the input) and its result's."""

    name: str
    operands: tuple[Outlet | float, ...]
    #: For a reduction, the number of elements that go into each result.
    elements: int = 1


def evaluate(
    survey: Survey, source: Outlet, ops: list[int], may_scale: bool = False
) -> tuple[float, ...] | None:
    """What `ops` make of SAMPLE, given as `source`. None unless they are plain arithmetic.

    With `may_scale`, a learned factor counts as 1.
    """
    numbers = {op: number for number, op in enumerate(ops, 1)}
    program = []
    for op in ops:
        name = survey.names[op]
        if name not in _KNOWN:
            return None
        operands: list[Outlet | float] = []
        for outlet in survey.operands(op)[: 1 if name.endswith("_as") else None]:
            if outlet == source:
                operands.append((0, 0))
            elif outlet[0] in numbers:
                operands.append((numbers[outlet[0]], outlet[1]))
            elif (constant := _constant(survey, outlet)) is not None:
                operands.append(constant)
            elif may_scale and name == "mul" and survey.origins[outlet[0]] is MadeFrom.LEARNED:
                operands.append(1.0)
            else:
                return None
        elements = 1
        if name in REDUCING:
            if len(operands) != 1 or (name == "norm" and not _is_euclidean(survey, op)):
                return None
            elements = survey.size(survey.operands(op)[0]) // max(survey.size(op), 1)
        elif name in ("clamp", "hardtanh"):
            call, suffix = survey.call(op), "_val" * (name == "hardtanh")
            low, high = call.number(f"min{suffix}", 0), call.number(f"max{suffix}", 1)
            operands += [-math.inf if low is None else low, math.inf if high is None else high]
        elif name in _BINARY and len(operands) == 1:
            call = survey.call(op)
            scalar = call.number(next(iter(call.keywords.keys() & _SCALAR_KEYWORDS), ""))
            if scalar is None:
                return None
            is_first = not isinstance([*survey.nodes[op].args, {}][0], dict)
            operands.insert(0 if is_first else 1, scalar)
        program.append(Instruction(name, tuple(operands), elements))
    return _run(tuple(program))


_SCALAR_KEYWORDS = words("other exponent min")


def is_arithmetic(survey: Survey, op: int) -> bool:
    """Whether a formula can hold this operation."""
    return survey.names[op] in _KNOWN


def agree(found: Iterable[float], expected: Iterable[float], within: float = 2e-3) -> bool:
    """Whether two rows of numbers are the same but for rounding and small constants."""
    pairs = zip(found, expected, strict=True)
    return all(math.isclose(a, b, rel_tol=within, abs_tol=within) for a, b in pairs)


def _is_euclidean(survey: Survey, op: int) -> bool:
    call = survey.call(op)
    return (call.keywords.get("ord") or call.get("p")) in ("", "2", "2.0", "'fro'", "None")


def _constant(survey: Survey, tensor: Outlet) -> float | None:
    """The value of a tensor such as `torch.sqrt(torch.tensor(2.0))`."""
    op = tensor[0]
    if survey.origins[op] is not MadeFrom.CONSTANT or survey.size(tensor) != 1:
        return None
    if survey.names[op] == "tensor":
        return survey.call(op).number("data")
    operands = survey.operands(op)
    if survey.names[op] == "sqrt" and operands and (inner := _constant(survey, operands[0])):
        return math.sqrt(abs(inner))
    return None


@cache
def _run(program: tuple[Instruction, ...]) -> tuple[float, ...] | None:
    results: list[list[Sequence[float]]] = [[SAMPLE]]
    width = len(SAMPLE)
    try:
        for name, operands, elements in program:
            rows = [results[o[0]][o[1]] if isinstance(o, tuple) else [o] * width for o in operands]
            if name == "var_mean":
                made = [[pvariance(rows[0])] * width, [fmean(rows[0])] * width]
            elif name in _REDUCTIONS:
                made = [[_REDUCTIONS[name](rows[0], elements)] * width]
            elif name in _BINARY:
                made = [[_BINARY[name](x, y) for x, y in zip(*rows, strict=True)]]
            elif name in _UNARY:
                made = [[*map(_UNARY[name], rows[0])]]
            else:
                made = [[min(max(x, low), high) for x, low, high in zip(*rows, strict=True)]]
            results.append([*made])
    except (ArithmeticError, ValueError, IndexError):  # It is no formula for these numbers.
        return None
    return tuple(results[-1][0])
