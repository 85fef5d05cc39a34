"""Numbers as an author would write them: `√(2/π)` and `1/√64`, not 0.797885 and 0.125."""

import math
from collections.abc import Collection

from sphinx_modelgraph.analysis.formulas.expressions import Constant, Expression, applied

_DIGITS = 6
_LARGEST = 1e30
_PI, _TWO = Constant(math.pi), Constant(2)
_TWO_PI = applied("mul", _TWO, _PI)
_KNOWN: dict[float, Expression] = {
    math.pi: _PI,
    2 * math.pi: _TWO_PI,
    math.pi / 2: applied("div", _PI, _TWO),
    math.sqrt(2): applied("sqrt", _TWO),
    math.sqrt(0.5): applied("div", Constant(1), applied("sqrt", _TWO)),
    math.sqrt(2 / math.pi): applied("sqrt", applied("div", _TWO, _PI)),
    math.sqrt(2 * math.pi): applied("sqrt", _TWO_PI),
    math.log(2): applied("log", _TWO),
    math.log(10000): applied("log", Constant(10000)),
    math.log(2 * math.pi): applied("log", _TWO_PI),
    math.log(2 * math.pi) / 2: applied("log", applied("sqrt", _TWO_PI)),
    1 / 3: applied("div", Constant(1), Constant(3)),
    1 / 6: applied("div", Constant(1), Constant(6)),
}


def constant(value: float | complex) -> Expression:
    """The expression for a number. One near the end of a float's range stands for infinity."""
    if isinstance(value, complex):
        return Constant(value)
    for known, expression in _KNOWN.items():
        if math.isclose(abs(value), known, rel_tol=1e-7):
            return expression if value > 0 else applied("neg", expression)
    if abs(value) > _LARGEST:
        return Constant(math.copysign(math.inf, value))
    return Constant(float(f"{value:.{_DIGITS}g}") if isinstance(value, float) else int(value))


def scaled(tensor: Expression, factor: float, sizes: Collection[int]) -> Expression | None:
    """`tensor * factor` with the root of one of its `sizes`, if that is what the factor is."""
    for size in sizes if factor > 0 else ():
        root = applied("sqrt", Constant(size, is_size=True))
        if math.isclose(factor, size**-0.5, rel_tol=1e-7):
            return applied("div", tensor, root)
        if math.isclose(factor, size**0.5, rel_tol=1e-7):
            return applied("mul", root, tensor)
    return None
