r"""An expression as LaTeX, with only the brackets that are needed.

Figures and plain text are set from this LaTeX too, so there is one table of precedence.
"""

import math
import re
from collections.abc import Callable, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from msgspec.structs import replace

from sphinx_modelgraph.analysis.formulas.expressions import (
    Applied,
    Constant,
    Definition,
    Expression,
    Moved,
    Named,
    NamedOperation,
    Product,
    Variable,
    applied,
    unmoved,
)
from sphinx_modelgraph.graph.arguments import Operand
from sphinx_modelgraph.program import Outlet, steps
from sphinx_modelgraph.program.steps import WHOLE, Index, SliceBounds
from sphinx_modelgraph.typeset import function_name, symbol_of, with_script


class _Level(IntEnum):
    """How tightly a piece holds together, the loosest first."""

    LOGIC = auto()
    RELATION = auto()
    SUM = auto()
    #: `a/b`, and `∑ a`, either of which would take in a factor that follows.
    QUOTIENT = auto()
    ELEMENTWISE = auto()
    #: Factors side by side: `2 x`, `W x`.
    PRODUCT = auto()
    POWER = auto()
    #: `f(x)` and all in brackets.
    CLOSED = auto()
    SYMBOL = auto()


class _Piece(NamedTuple):
    latex: str
    level: _Level
    #: A minus sign stands before `latex`. It is kept apart so that `a + (−b) c` becomes `a − b c`.
    is_negative: bool = False
    is_number: bool = False


_RELATIONS = {"eq": "=", "ne": r"\ne", "lt": "<", "le": r"\le", "gt": ">", "ge": r"\ge"}
_LOGIC = {"and": r"\land", "or": r"\lor"}
_FENCES = {
    "abs": (r"\lvert ", r"\rvert "),
    "floor": (r"\lfloor ", r"\rfloor "),
    "ceil": (r"\lceil ", r"\rceil "),
}
#: The functions that papers call by another name than torch does.
_FUNCTION_NAMES = {
    **{"relu": "ReLU", "relu6": "ReLU6", "leaky_relu": "LeakyReLU", "silu": "SiLU"},
    **{"elu": "ELU", "celu": "CELU", "selu": "SELU", "gelu": "GELU", "gelu_tanh": "GELU"},
    **{"maximum": "max", "minimum": "min", "remainder": "mod", "real": "Re", "imag": "Im"},
}
CAUSAL_MASK = r"M_{\mathrm{causal}}"
_MOST_JOINED = 4
_ONE = _Piece("1", _Level.SYMBOL, is_number=True)


class Printer:
    """`is_display` allows fractions and tall brackets.

    `symbol`, `size` and `function` give the LaTeX of a variable, of an axis's size and of a layer.
    """

    def __init__(
        self,
        symbol: Callable[[Outlet], str],
        is_display: bool = False,
        size: Callable[[int], str] = str,
        function: Callable[[Named], str] = lambda named: function_name(named.name),
    ) -> None:
        self._symbol, self._is_display = symbol, is_display
        self._size, self._function = size, function

    def line(self, definition: Definition) -> str:
        """Both sides of a definition."""
        return f"{self.results(definition)} = {self.latex(definition.expression)}"

    def results(self, definition: Definition) -> str:
        """Its left side: one symbol, the parts of a split in square brackets, or a tuple."""
        listed = ", ".join(map(self._symbol, definition.results))
        if len(definition.results) == 1:
            return listed
        return f"[{listed}]" if definition.is_split else f"({listed})"

    def latex(self, expression: Expression) -> str:
        """All of `expression`."""
        return self._at(expression, _Level.LOGIC)

    def factor(self, expression: Expression) -> str:
        """`expression`, in brackets if it needs them beside the sign of a product or a quotient."""
        return self._at(expression, _Level.POWER)

    def _flat(self) -> "Printer":
        """The printer for subscripts and exponents, which have no room for fractions."""
        return Printer(self._symbol, False, self._size, self._function)

    def _at(self, expression: Expression | _Piece, level: _Level) -> str:
        """LaTeX that holds together at least as tightly as `level`."""
        piece = expression if isinstance(expression, _Piece) else self._piece(expression)
        if piece.is_negative:
            piece = _Piece(f"-{self._at(_unsigned(piece), _Level.QUOTIENT)}", _Level.SUM)
        if piece.level >= level:
            return piece.latex
        # A test counts as 1 or 0 in arithmetic, which square brackets say.
        is_test = piece.level < _Level.SUM and level >= _Level.SUM
        return self._fenced(piece.latex, *("[]" if is_test else "()"))

    def _fenced(self, latex: str, opening: str = "(", closing: str = ")") -> str:
        if self._is_display and re.search(r"\\(frac|sum|prod)", latex):
            return rf"\left{opening}{latex}\right{closing}"
        return f"{opening}{latex}{closing}"

    def _call(self, name: str, arguments: Sequence[Expression], *settings: str) -> _Piece:
        listed = ", ".join([*map(self.latex, arguments), *settings])
        return _Piece(name + self._fenced(listed), _Level.CLOSED)

    def _piece(self, expression: Expression) -> _Piece:
        match expression:
            case Variable(outlet):
                return _Piece(self._symbol(outlet), _Level.SYMBOL)
            case Constant(int(size), is_size=True):
                return _Piece(self._size(size), _Level.SYMBOL, is_number=True)
            case Constant(value):
                return _number(value)
            case Moved():
                return self._moved(expression)
            case Applied("mul", arguments, form):
                return self._product(arguments, form)
            case Applied(function, arguments):
                return self._applied(function, arguments)
            case Product(arguments, is_layer):
                left, right = (self._matrix_factor(argument, is_layer) for argument in arguments)
                return self._side_by_side(left, right, is_matrix=True)
            case Named(arguments=arguments):
                return self._call(self._function(expression), arguments)
        assert isinstance(expression, NamedOperation)
        return self._operation(expression)

    def _matrix_factor(self, factor: Expression, is_layer: bool) -> _Piece:
        """`W x` works on the last axis of `x` and `A B` on rows, so a mix needs brackets."""
        piece = self._piece(factor)
        if piece.level == _Level.PRODUCT and _product_kinds(factor) - {is_layer}:
            return _Piece(
                self._at(_unsigned(piece), _Level.POWER), _Level.CLOSED, piece.is_negative
            )
        return piece

    def _moved(self, moved: Moved) -> _Piece:
        inner = unmoved(moved.arguments[0])
        if not moved.mark:
            return self._piece(inner)
        if moved.mark in ("sg", "reshape"):
            return self._call(function_name(moved.mark), [inner])
        if moved.mark != "transposed":
            return self._scripted(inner, "_", moved.mark)
        if isinstance(inner, Moved) and inner.mark == "transposed":
            return self._piece(inner.arguments[0])
        return self._scripted(inner, "^", r"\top")

    def _scripted(self, base: Expression | _Piece, mark: str, script: str) -> _Piece:
        piece = base if isinstance(base, _Piece) else self._piece(base)
        latex = self._at(piece, _Level.CLOSED)
        if mark == "_" and piece.level == _Level.CLOSED and latex.endswith("}"):
            # A part of a part. Its indices do not continue those of the first.
            latex = self._fenced(latex)
        return _Piece(
            with_script(latex, mark, script), _Level.POWER if mark == "^" else _Level.CLOSED
        )

    def _indexed(self, base: Expression, index: str) -> _Piece:
        return _Piece(f"{self._at(base, _Level.CLOSED)}[{index}]", _Level.CLOSED)

    def _applied(self, function: str, arguments: tuple[Expression, ...]) -> _Piece:
        if function in ("add", "sub"):
            return self._sum(function, *map(self._piece, arguments))
        if function == "div":
            return self._quotient(*map(self._piece, arguments))
        if function == "neg":
            piece = self._piece(arguments[0])
            return piece._replace(is_negative=not piece.is_negative)
        if function == "pow":
            return self._power(*arguments)
        if function == "sqrt":
            piece = self._piece(arguments[0])
            root = rf"\sqrt{{{self._at(piece, _Level.LOGIC)}}}"
            return _Piece(root, _Level.POWER, is_number=piece.is_number)
        if function in _RELATIONS:
            sides = (self._at(argument, _Level.SUM) for argument in arguments)
            return _Piece(f" {_RELATIONS[function]} ".join(sides), _Level.RELATION)
        if function in _LOGIC:
            sides = (self._at(argument, _Level.RELATION) for argument in arguments)
            return _Piece(f" {_LOGIC[function]} ".join(sides), _Level.LOGIC)
        if function == "not":
            return _Piece(rf"\lnot {self._at(arguments[0], _Level.CLOSED)}", _Level.RELATION)
        if function == "floor_divide":
            return self._applied("floor", (applied("div", *arguments),))
        # Bars inside bars could be paired in two ways.
        if function in _FENCES and r"\lvert" not in (inner := self.latex(arguments[0])):
            return _Piece(self._fenced(inner, *_FENCES[function]), _Level.CLOSED)
        if function in ("elu", "celu") and arguments[1] == Constant(1):
            arguments = arguments[:1]
        if function == "nan_to_num" and arguments[1:3] == (Constant(0), Constant(math.inf)):
            arguments = arguments[:1]
        name = (
            r"\sigma"
            if function == "sigmoid"
            else function_name(_FUNCTION_NAMES.get(function, function))
        )
        return self._call(name, arguments)

    def _sum(self, function: str, left: _Piece, right: _Piece) -> _Piece:
        if right.latex == "0":
            return left
        if function == "sub":
            right = right._replace(is_negative=not right.is_negative)
        if left.latex == "0":
            return right
        if right == _ONE and not left.is_negative and left.level > _Level.SUM:
            left, right = right, left  # A trace does not tell `1 + x` from `x + 1`.
        if right.is_negative:
            rest = f"- {self._at(_unsigned(right), _Level.QUOTIENT)}"
        else:
            # The sum `−a + b` starts with a sign of its own.
            rest = self._at(right, _Level.SUM)
            rest = f"- {rest[1:]}" if rest.startswith("-") else f"+ {rest}"
        return _Piece(f"{self._at(left, _Level.SUM)} {rest}", _Level.SUM)

    def _product(self, factors: Sequence[Expression], form: str) -> _Piece:
        left, right = map(self._piece, factors)
        is_negative = left.is_negative != right.is_negative
        left, right = _unsigned(left), _unsigned(right)
        if _ONE in (left, right):
            return (right if left == _ONE else left)._replace(is_negative=is_negative)
        for at, other in ((1, left), (0, right)):
            match unmoved(factors[at]):
                case Applied("div", (Constant(1), divisor)):
                    is_negative = self._piece(factors[1 - at]).is_negative
                    return self._quotient(
                        other._replace(is_negative=is_negative), self._piece(divisor)
                    )
        if right.is_number and not left.is_number:
            left, right = right, left
        if left.is_number or form == "scaling":
            return self._side_by_side(left, right)._replace(is_negative=is_negative)
        if form == "outer":
            latex = r" \otimes ".join(self._at(piece, _Level.POWER) for piece in (left, right))
            return _Piece(latex, _Level.QUOTIENT, is_negative)
        latex = r" \odot ".join(map(self._elementwise_factor, (left, right), factors))
        return _Piece(latex, _Level.ELEMENTWISE, is_negative)

    def _elementwise_factor(self, piece: _Piece, factor: Expression) -> str:
        """Readers do not agree on `W x ⊙ y`, so a matrix product gets brackets here."""
        is_matrix = piece.level == _Level.PRODUCT and bool(_product_kinds(factor))
        return self._at(piece, _Level.POWER if is_matrix else _Level.ELEMENTWISE)

    def _side_by_side(self, left: _Piece, right: _Piece, is_matrix: bool = False) -> _Piece:
        is_negative = left.is_negative != right.is_negative
        left, right = _unsigned(left), _unsigned(right)
        # A number may scale all that follows it, but a matrix takes only the next factor.
        least = _Level.PRODUCT if is_matrix else _Level.QUOTIENT
        first, second = self._at(left, _Level.PRODUCT), self._at(right, least)
        between = r" \cdot " if second[0].isdigit() else r"\,"
        level = min(right.level, _Level.PRODUCT) if right.level >= least else _Level.PRODUCT
        return _Piece(
            first + between + second, level, is_negative, left.is_number and right.is_number
        )

    def _quotient(self, above: _Piece, below: _Piece) -> _Piece:
        is_negative, is_number = (
            above.is_negative != below.is_negative,
            above.is_number and below.is_number,
        )
        above, below = _unsigned(above), _unsigned(below)
        if below == _ONE:
            return above._replace(is_negative=is_negative)
        if self._is_display:
            top, bottom = (self._at(part, _Level.SUM) for part in (above, below))
            return _Piece(rf"\frac{{{top}}}{{{bottom}}}", _Level.POWER, is_negative, is_number)
        latex = f"{self._at(above, _Level.ELEMENTWISE)}/{self._at(below, _Level.POWER)}"
        return _Piece(latex, _Level.QUOTIENT, is_negative, is_number)

    def _power(self, base: Expression, exponent: Expression) -> _Piece:
        if exponent == Constant(0.5):
            return self._applied("sqrt", (base,))
        if exponent == Constant(1):
            return self._piece(base)
        flat = self._flat()
        return self._scripted(
            base, "^", "-1/2" if exponent == Constant(-0.5) else flat.latex(exponent)
        )

    def _operation(self, operation: NamedOperation) -> _Piece:
        step, given = operation.step, operation.arguments
        match step:
            case steps.Reduce():
                return self._reduction(step, given[0], operation.axes)
            case steps.Contract():
                return self._contraction(step, given)
            case steps.Slice(indices=(index,)):
                return self._indexed(given[0], self.index(index, given))
            case steps.Join(parts=parts):
                shown = [self.latex(given[part]) for part in parts]
                if len(shown) > _MOST_JOINED and all(
                    isinstance(unmoved(g), Variable) for g in given
                ):
                    shown[1:-1] = [r"\dots"]
                return _Piece(self._fenced(", ".join(shown), "[", "]"), _Level.CLOSED)
            case steps.Gather(table=table, index=index):
                match unmoved(given[table]):
                    case NamedOperation(steps.Scatter(), end="i") if operation.end == "i":
                        return self._piece(given[table])
                script = operation.end or self.index(index, given)
                if operation.end or len(script + self.latex(given[table])) == 2:
                    return self._scripted(given[table], "_", script)
                return self._indexed(given[table], script)
            case steps.Scatter():
                return self._scatter(step, given, operation.end)
            case steps.Attend():
                return self._attention(step, given, int(operation.axes[0]))
            case steps.Shift(places=places) if places:
                return self._call(function_name("roll"), given[:1], *map(str, places))
        return self._call(function_name(step.name), given[:1])

    def _reduction(self, step: steps.Reduce, x: Expression, axes: tuple[str, ...]) -> _Piece:
        (function,), is_last = step.functions, axes == ("-1",)
        script = _axes_script(axes)
        if function == "norm":
            piece = _Piece(self._fenced(self.latex(x), r"\lVert ", r"\rVert "), _Level.CLOSED)
            marks = [] if step.degree == 2 else [_number(step.degree).latex]
            marks += [script] if axes and not is_last else []
            return self._scripted(piece, "_", ", ".join(marks)) if marks else piece
        match function, unmoved(x):
            case "sum", Applied("pow", (base, Constant(2))) if is_last:
                length = replace(step, functions=("norm",), degree=2)
                return self._scripted(self._reduction(length, base, axes), "^", "2")
        if function in ("sum", "prod"):
            return self._big(f"\\{function}", script, x)
        # A softmax is over the last axis unless it says otherwise.
        is_usual = not axes or (is_last and function.endswith("softmax"))
        name = "topk" if step.name == "topk" and function == "sort" else function
        if function == "argsort" and step.name == "topk":
            name = "argtopk"
        return self._call(function_name(name) + ("" if is_usual else f"_{{{script}}}"), [x])

    def _big(self, sign: str, script: str, body: Expression | _Piece) -> _Piece:
        limits = f"_{{{script}}}" if script else ""
        piece = body if isinstance(body, _Piece) else self._piece(body)
        latex = f"{sign}{limits} {self._at(piece, _Level.QUOTIENT)}"
        return _Piece(latex, _Level.QUOTIENT)

    def _contraction(self, step: steps.Contract, factors: Sequence[Expression]) -> _Piece:
        """A sum over indices, without those that every tensor has in front, such as the batch."""
        everywhere = set(step.result).intersection(*step.inputs)
        shared = next(
            (n for n, c in enumerate(step.result) if c not in everywhere), len(step.result)
        )
        letters = dict.fromkeys(step.result[shared:] + "".join(step.inputs))
        kept = [letter for letter in letters if letter not in step.result[:shared]]
        index = dict(zip(kept, "ijklmnpqrstuvwabcdefgh", strict=False))
        terms = []
        for factor, own in zip(factors, step.inputs, strict=True):
            script = "".join(index.get(letter, "") for letter in own)
            terms.append(
                self._at(self._scripted(factor, "_", script) if script else factor, _Level.POWER)
            )
        body = _Piece(r"\,".join(terms), _Level.PRODUCT)
        summed = ", ".join(index.get(letter, "") for letter in step.summed)
        return self._big(r"\sum", summed, body) if summed else body

    def index(self, index: Index, given: Sequence[Expression]) -> str:
        """`x[:, 0]` has the index ":, 0". Whole axes at the end, or many in front, are left out."""
        texts = [self._entry(entry, given) for entry in index if entry is not None]
        picked = [at for at, text in enumerate(texts) if text != "{:}"] or [0]
        if picked[0] > len(texts) - picked[-1]:
            return ", ".join([r"\dots", *texts[picked[0] :]])
        return ", ".join(texts[: picked[-1] + 1]) or "{:}"

    def _entry(self, entry: SliceBounds | int | Operand, given: Sequence[Expression]) -> str:
        if isinstance(entry, Operand):
            return self._flat().latex(given[entry.number])
        if isinstance(entry, int):
            return str(entry)
        bounds = [entry.start or None, entry.stop]
        bounds += [] if entry.step in (None, 1) else [entry.step]
        # In braces, a minus sign is not spaced as a subtraction.
        return "{:}".join("" if n is None else f"{{{n}}}" if n < 0 else str(n) for n in bounds)

    def _scatter(self, step: steps.Scatter, given: Sequence[Expression], end: str) -> _Piece:
        source = (
            given[step.source.number] if isinstance(step.source, Operand) else Constant(step.source)
        )
        picked = [entry for entry in step.index if entry != WHOLE]
        is_blank = unmoved(given[0]) == Constant(0)
        is_fresh = not step.includes_target or step.combine == "sum"
        if (
            step.combine == "set"
            or len(picked) != 1
            or not (is_fresh and (is_blank or step.includes_target))
        ):
            name = "put" if step.combine == "set" else f"scatter_{step.combine}"
            script = end or self.index(step.index, given)
            # A write that does not read its target says nothing of the target's other entries.
            shown = [source] if is_blank and step.combine == "set" else [given[0], source]
            return self._call(f"{function_name(name)}_{{{script}}}", shown)
        over = {"i": r"j \in N(i)", "j": r"i : j \in N(i)"}.get(end)
        place = end or self.index((picked[0],), given)
        script = over or ("i" if place.isdigit() else f"{place} = i")
        if step.combine != "sum":
            return self._call(f"{function_name(step.combine)}_{{{script}}}", [source])
        return self._sum("add", self._piece(given[0]), self._big(r"\sum", script, source))

    def _attention(self, step: steps.Attend, given: Sequence[Expression], width: int) -> _Piece:
        keys = Moved(steps.Step(), (), (given[1],), "transposed")
        scores: Expression = Product((given[0], keys))
        if step.scale is None:
            scores = applied("div", scores, applied("sqrt", Constant(width, is_size=True)))
        else:
            scores = applied("mul", Constant(float(f"{step.scale:.6g}")), scores)
        masks = [] if step.mask is None else [self.latex(given[step.mask])]
        masks += [CAUSAL_MASK] if step.is_causal else []
        inside = " + ".join([self.latex(scores), *masks])
        weights = _Piece(function_name("softmax") + self._fenced(inside), _Level.CLOSED)
        return self._side_by_side(weights, self._matrix_factor(given[2], False), is_matrix=True)


def _unsigned(piece: _Piece) -> _Piece:
    return piece._replace(is_negative=False)


def _product_kinds(expression: Expression) -> set[bool]:
    """For each matrix product among factors that stand side by side, whether it is a layer."""
    match unmoved(expression):
        case Product(is_layer=is_layer):
            return {is_layer}
        case NamedOperation(steps.Attend() | steps.Contract()):
            return {False}
        case Applied("mul" | "neg" | "div" | "add" | "sub" | "pow", arguments):
            return set().union(*map(_product_kinds, arguments))
    return set()


def _number(value: float | complex | None) -> _Piece:
    if value is None:
        return _Piece(r"\mathrm{const}", _Level.SYMBOL, is_number=True)
    if isinstance(value, complex):
        return _Piece(
            f"({value.real:g}{value.imag:+g}\\mathrm{{i}})", _Level.CLOSED, is_number=True
        )
    size = abs(value)
    if math.isnan(size):
        return _Piece(r"\mathrm{NaN}", _Level.SYMBOL, is_number=True)
    latex = {math.inf: r"\infty", math.pi: r"\pi"}.get(size) or (
        str(int(size)) if size % 1 == 0 and size < 1e7 else f"{size:.6g}"
    )
    digits, _, exponent = latex.partition("e")
    if not exponent:
        return _Piece(latex, _Level.SYMBOL, value < 0, True)
    power = f"10^{{{int(exponent)}}}"
    if digits == "1":
        return _Piece(power, _Level.POWER, value < 0, True)
    return _Piece(rf"{digits} \cdot {power}", _Level.PRODUCT, value < 0, True)


def _axes_script(axes: tuple[str, ...]) -> str:
    """ "T" for an axis that has a name, "dim 1" or "dim −1" as torch counts, or else "size 64"."""
    if all(axis.isalpha() for axis in axes):
        return ", ".join(symbol_of(axis) or "n" for axis in axes)
    if axes[0].startswith("size "):
        sizes = axes[0].removeprefix("size ")
        sizes = re.sub(r"[^\W\d]\w*", lambda name: symbol_of(name[0]) or "n", sizes)
        sizes = sizes.replace("×", r" \times ").replace("·", r" \cdot ")
        return rf"\mathrm{{size}}\,{{{sizes}}}"
    return rf"\mathrm{{dim}}\,{{{', '.join(axes)}}}"
