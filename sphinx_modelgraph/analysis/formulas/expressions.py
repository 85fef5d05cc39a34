"""The expression tree of a formula. It holds all that is needed to compute its value.

`sigmoid(f) * c` is `Applied("mul", (Applied("sigmoid", (Variable(f),)), Variable(c)))`.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sphinx_modelgraph.program import Outlet
from sphinx_modelgraph.program.steps import Shape, Step


class Variable(Struct, frozen=True):
    """A tensor of the run, which is written as a symbol."""

    outlet: Outlet


class Constant(Struct, frozen=True):
    """A number, with only the digits that are printed. It is None if the trace does not hold it."""

    value: float | complex | None
    #: It is the size of an axis, as the 64 in `1/√64` is.
    is_size: bool = False


class Applied(Struct, frozen=True):
    """A function of `program/functions.py`, applied to each element."""

    function: str
    arguments: tuple["Expression", ...]
    #: How a product is written, if not with ⊙: its first factor is one number, or it is a table
    #: of all pairs.
    form: Literal["", "scaling", "outer"] = ""


class Product(Struct, frozen=True):
    """A matrix product. With `is_layer` it is `W x`, a weight applied to the last axis of `x`."""

    arguments: tuple["Expression", ...]
    is_layer: bool = False


class Moved(Struct, frozen=True):
    """The same values in another shape. As in a paper, only one with a `mark` is written."""

    step: Step
    shape: Shape
    arguments: tuple["Expression", ...]
    #: "transposed", "reshape" before an index, or "sg" where the gradient stops; or an index, "i"
    #: or "j", that tells apart two ways in which one tensor is broadcast.
    mark: str = ""


class NamedOperation(Struct, frozen=True):
    """Any other step on its operands: a reduction, a slice, a lookup, attention."""

    step: Step
    shape: Shape
    arguments: tuple["Expression", ...]
    #: The names of the axes that it reduces; for attention, the width of a head.
    axes: tuple[str, ...] = ()
    #: "i" or "j" if it gathers or scatters by one end of a graph's edges: "i" where messages go.
    end: str = ""


class Named(Struct, frozen=True):
    """A layer, block or operation that is written by its name. `outlet` is its first result."""

    name: str
    outlet: Outlet
    arguments: tuple["Expression", ...]
    #: What tells it from others of that name, such as the "1" of `norm1`.
    qualifier: str = ""


Expression = Variable | Constant | Applied | Product | Moved | NamedOperation | Named


class Definition(NamedTuple):
    """One line of mathematics. A split, and some blocks, have several results."""

    results: tuple[Outlet, ...]
    expression: Expression
    #: The results are the parts of the expression's value, side by side.
    is_split: bool = False


def applied(function: str, *arguments: Expression) -> Applied:
    """`function` of `arguments`."""
    return Applied(function, arguments)


def walk(expression: Expression) -> list[Expression]:
    """An expression and all that is written inside it, from left to right."""
    found = [expression]
    if isinstance(expression, (Variable, Constant)):
        return found
    unwritten = []
    if isinstance(expression, NamedOperation) and expression.end:
        # The edges are not written: the letter stands for them.
        index = getattr(expression.step, "index", ())
        unwritten = [getattr(entry, "number", -1) for entry in index]
    for number, argument in enumerate(expression.arguments):
        if number not in unwritten:
            found += walk(argument)
    return found


def variables(expression: Expression) -> list[Outlet]:
    """The tensors that an expression reads, once for each time."""
    return [part.outlet for part in walk(expression) if isinstance(part, Variable)]


def substituted(expression: Expression, value_of: Callable[[Variable], Expression]) -> Expression:
    """`expression` with each variable replaced."""
    if isinstance(expression, Variable):
        return value_of(expression)
    if isinstance(expression, Constant):
        return expression
    arguments = tuple(substituted(argument, value_of) for argument in expression.arguments)
    return replace(expression, arguments=arguments)


def unmoved(expression: Expression) -> Expression:
    """What is written for an expression: itself without the moves that have no mark."""
    while isinstance(expression, Moved) and not expression.mark:
        expression = expression.arguments[0]
    return expression
