"""One step of a Program as a small expression of the values that it reads."""

from collections.abc import Container
from functools import cached_property
from math import prod

from msgspec.structs import replace

from sphinx_modelgraph.analysis.formulas.constants import constant, scaled
from sphinx_modelgraph.analysis.formulas.expressions import (
    Applied,
    Constant,
    Expression,
    Moved,
    Named,
    NamedOperation,
    Product,
    Variable,
    applied,
    unmoved,
)
from sphinx_modelgraph.analysis.formulas.names import VariableNames, moved_operand
from sphinx_modelgraph.graph.arguments import Operand, Unknown
from sphinx_modelgraph.program import Outlet, Program, steps
from sphinx_modelgraph.program.steps import HELD, WHOLE, Shape, Step, Term

# Below this size, the root of an axis is too often a factor such as 0.5 by chance.
_LEAST_ROOTED = 8
# How many elementwise steps may lie between a transpose and the product that it is for.
_REACH = 3
_WRITTEN_OUT = (steps.Reduce, steps.Rearrange, steps.Gather, steps.Scatter, steps.Attend)


class StepReader:
    """Reads the steps of a run. Reshapes are looked through, so each variable is a whole value."""

    def __init__(self, names: VariableNames) -> None:
        self.names, self.program = names, names.program

    def expression(self, outlet: Outlet, stops: Container[Outlet] = ()) -> Expression:
        """One result in terms of the operands of its step. Nothing is read past `stops`."""
        numbers = range(len(self.program.operands[outlet[0]]))
        return self.applied_to(outlet, tuple(self._operand(outlet[0], n, stops) for n in numbers))

    def applied_to(self, outlet: Outlet, given: tuple[Expression, ...]) -> Expression:
        """One result, with `given` for the operands of its step."""
        program, op = self.program, outlet[0]
        step, shape = program.steps[op], program.shape(outlet)
        match step:
            case steps.Elementwise(term=term):
                return self._term(term, op, _told_apart(given))
            case _ if touches_vmap(program, op):
                pass
            case steps.Contract(factors=factors) if HELD not in factors:
                return self._contraction(step, op, given)
            case steps.Slice(indices=indices):
                index = program.as_written(op, indices[outlet[1]])
                return NamedOperation(
                    replace(step, indices=(index,)), shape, (self._indexed(given[0]),)
                )
            case steps.Reduce(functions=functions, axes=axes):
                one = replace(step, functions=(functions[outlet[1]],))
                return NamedOperation(one, shape, given[:1], self._axis_names(op, axes))
            case steps.Gather(index=index) | steps.Scatter(index=index):
                step = replace(step, index=program.as_written(op, index))
                return NamedOperation(step, shape, given, end=self._edge_end(op))
            case steps.Attend(scale=scale):
                width = program.shape(program.operands[op][0])[-1]
                if scale and abs(scale * width**0.5 - 1) < 1e-6:
                    step = replace(step, scale=None)
                return NamedOperation(step, shape, given, (str(width),))
            case _ if isinstance(step, _WRITTEN_OUT):
                return NamedOperation(step, shape, given)
        read = (each for number, each in enumerate(given) if program.makers(op, number))
        return Named(step.name, (op, 0), tuple(read))

    def value(self, outlet: Outlet, stops: Container[Outlet] = ()) -> Expression:
        """A tensor as a variable or a number, within the moves that lead from that to it."""
        program, op = self.program, outlet[0]
        step, shape = program.steps[op], program.shape(outlet)
        if outlet in stops:
            return Variable(outlet)
        if isinstance(step, steps.Create) and step.function == "full":
            return Moved(steps.Repeat(), shape, (constant(step.settings[0]),))
        if outlet[1] or not (moved := moved_operand(program, op)):
            return Variable(outlet)
        inner = self.value(moved, stops)
        step = steps.Rearrange() if isinstance(step, steps.Join) else step
        mark = "" if isinstance(unmoved(inner), Constant) else self._mark(op)
        return Moved(step, shape, (inner,), mark)

    def _operand(self, op: int, number: int, stops: Container[Outlet]) -> Expression:
        program = self.program
        outlet, makers = program.operands[op][number], program.makers(op, number)
        if program.is_written_in_parts(op, number):
            if len(makers) == 1 and program.shape(makers[0]) == program.shape(outlet):
                return self.value(makers[0], stops)
            return Named("parts", outlet, tuple(self.value(maker, stops) for maker in makers))
        if not makers:  # Only its shape counts, as that of a tensor which is written over.
            return Moved(steps.Repeat(), program.shape(outlet), (Constant(0),))
        return self.value(outlet, stops)

    def _mark(self, op: int) -> str:
        step, source = self.program.steps[op], self.program.operands[op][0]
        if step.name in ("detach", "data") and self.program.result(source).requires_grad:
            return "sg"
        is_turn = isinstance(step, steps.Permute) and _turns(step)
        if is_turn and (self._feeds_product(op, _REACH) or self._turns_back(source)):
            return "transposed"
        return ""

    def _turns_back(self, outlet: Outlet) -> bool:
        """Whether a tensor was made by linear layers from a transposed one, to mix its tokens."""
        program, has_layer = self.program, False
        for _ in range(_REACH * 4):
            step = program.steps[outlet[0]]
            if isinstance(step, steps.Permute):
                return has_layer and _turns(step)
            has_layer = has_layer or step.name == "linear"
            is_by_row = step.name == "linear" or step.kind in (
                "activation",
                "dropout",
                "cast",
                "copy",
            )
            if not (is_by_row and program.operands[outlet[0]]):
                break
            outlet = program.operands[outlet[0]][0]
        return False

    def _feeds_product(self, op: int, reach: int, is_direct: bool = True) -> bool:
        """Whether a transposed tensor is multiplied as a matrix, and not just laid out anew."""
        for user in self.program.users[op]:
            step = self.program.steps[user]
            if isinstance(step, steps.Contract) and (is_direct or step.name != "linear"):
                return True
            is_move = moved_operand(self.program, user) is not None
            goes_on = is_move or (isinstance(step, steps.Elementwise) and reach > 0)
            if goes_on and self._feeds_product(user, reach - (not is_move), is_direct and is_move):
                return True
        return False

    def _term(self, term: object, op: int, given: tuple[Expression, ...]) -> Expression:
        if isinstance(term, Operand):
            return given[term.number]
        if isinstance(term, Unknown):
            return Constant(None)
        if not isinstance(term, Term):
            assert isinstance(term, int | float | complex)
            return constant(term)
        arguments = tuple(self._term(argument, op, given) for argument in term.arguments)
        match term:
            case Term("mul", (Operand(n), float(x)) | (float(x), Operand(n))):
                rooted = scaled(given[n], x, self._sizes(op, n))
            case Term("div", (Operand(n), float(x))) if x:
                rooted = scaled(given[n], 1 / x, self._sizes(op, n))
            case Term("mul", _) if arguments[0] == arguments[1]:
                return applied("pow", arguments[0], Constant(2))
            case Term("mul", (Operand(first), Operand(second))):
                shapes = (self.program.shape(self.program.operands[op][n]) for n in (first, second))
                return _tensor_product(arguments, *shapes)
            case _:
                rooted = None
        return rooted or Applied(term.function, arguments)

    def _sizes(self, op: int, number: int) -> list[int]:
        """The sizes by whose root an operand may be scaled: its width, or what a product summed."""
        program = self.program
        operand = program.operands[op][number]
        maker = self.names.value(operand)[0]
        step = program.steps[maker]
        if isinstance(step, steps.Contract) and step.name != "linear":
            return [self._summed_size(step, maker)]
        return [size for size in program.shape(operand)[-1:] if size >= _LEAST_ROOTED]

    def _summed_size(self, step: steps.Contract, op: int) -> int:
        sizes: dict[str, int] = {}
        for factor, letters in zip(step.factors, step.inputs, strict=True):
            shape = self.program.shape(self.program.operands[op][factor])
            sizes |= zip(letters, shape, strict=False)
        return prod(sizes.get(letter, 1) for letter in step.summed)

    def _contraction(
        self, step: steps.Contract, op: int, given: tuple[Expression, ...]
    ) -> Expression:
        factors = tuple(given[factor] for factor in step.factors)
        shapes = [self.program.shape(self.program.operands[op][n]) for n in step.factors]
        made: Expression | None = None
        if step.name == "linear" and len(factors) == 2:
            made = Product(factors[::-1], is_layer=True)
        elif len(factors) == 2:
            made = _matrix_product(step, factors, shapes)
        elif len(factors) == 1 and sorted(step.inputs[0]) == sorted(step.result):
            order = steps.Permute(tuple(map(step.inputs[0].index, step.result)))
            made = Moved(order, self.program.shape((op, 0)), factors)
        if made is None:
            bare = steps.Contract(tuple(range(len(factors))), step.inputs, step.result)
            made = NamedOperation(bare, self.program.shape((op, 0)), factors)
        if step.scale != 1:
            rooted = scaled(made, step.scale.real, [self._summed_size(step, op)])
            made = rooted or applied("mul", constant(step.scale), made)
        if step.bias is None or step.bias_scale == 0:
            return made
        bias = given[step.bias]
        if step.bias_scale != 1:
            bias = applied("mul", constant(step.bias_scale), bias)
        return applied("add", made, bias)

    def _axis_names(self, op: int, axes: tuple[int, ...]) -> tuple[str, ...]:
        """Reduced axes by their labels, else by their numbers, the last as -1. None if all are.

        Where a move that is not written has given them other numbers, they go by their sizes.
        """
        operand = self.program.operands[op][0]
        result, shape = self.program.result(operand), self.program.shape(operand)
        if len(axes) == len(shape):
            return ()
        labels = [result.axes[axis] if result.axes else str(shape[axis]) for axis in axes]
        if all(label.isalpha() and result.axes.count(label) == 1 for label in labels):
            return tuple(labels)
        numbers = (-1,) if axes == (len(shape) - 1,) else axes
        if self._are_renumbered(operand, numbers, _REACH):
            return (f"size {'×'.join(labels)}",)
        return tuple(map(str, numbers))

    def _are_renumbered(self, outlet: Outlet, axes: tuple[int, ...], reach: int) -> bool:
        """Whether some axes of a tensor had other numbers in the values that it is written with."""
        program, op = self.program, outlet[0]
        step, shape = program.steps[op], program.shape(outlet)
        if not outlet[1] and (source := moved_operand(program, op)):
            if isinstance(step, steps.Permute):
                are_kept = all(step.order[axis] == axis % len(shape) for axis in axes)
            else:
                part = slice(-1, None) if axes == (-1,) else slice(max(axes) + 1)
                are_kept = program.shape(source)[part] == shape[part]
            return not are_kept or self._are_renumbered(source, axes, reach)
        if not (reach and isinstance(step, steps.Elementwise)):
            return False
        whole = (operand for operand in program.operands[op] if program.shape(operand) == shape)
        return any(self._are_renumbered(operand, axes, reach - 1) for operand in whole)

    def _indexed(self, table: Expression) -> Expression:
        """An index counts the axes after a reshape, so here that is written."""
        if not isinstance(table, Moved) or table.mark:
            return table
        inner: Expression = table
        while isinstance(inner, Moved) and not (
            inner.mark or isinstance(inner.step, steps.Permute)
        ):
            inner = inner.arguments[0]
        is_same = isinstance(inner, Variable) and self.program.shape(inner.outlet) == table.shape
        return table if is_same else replace(table, mark="reshape")

    def _edge_end(self, op: int) -> str:
        """ "i" or "j" where a step goes by one row of a list of edges: "i" if messages go there."""
        row = self._edge_row(op)
        if row is None or row[0] not in self._receivers:
            return ""
        return "i" if row[1] == self._receivers[row[0]] else "j"

    @cached_property
    def _receivers(self) -> dict[Outlet, int]:
        """For each list of edges, the row by which the last scatter over it collects."""
        scatters = (op for op, s in enumerate(self.program.steps) if isinstance(s, steps.Scatter))
        return dict(row for op in scatters if (row := self._edge_row(op)))

    def _edge_row(self, op: int) -> tuple[Outlet, int] | None:
        """The 2×E tensor and its row, if that is the only index of a gather or a scatter."""
        program, step = self.program, self.program.steps[op]
        assert isinstance(step, steps.Gather | steps.Scatter)
        entries = [entry for entry in step.index if entry != WHOLE]
        if len(entries) != 1 or not isinstance(entries[0], Operand):
            return None
        maker, number = self.names.value(program.operands[op][entries[0].number])
        cut = program.steps[maker]
        if not isinstance(cut, steps.Slice):
            return None
        edges = program.operands[maker][0]
        match cut.indices[number], program.shape(edges):
            case (int(row), rest), (2, _) if rest == WHOLE:
                return self.names.value(edges), row % 2
        return None


def touches_vmap(program: Program, op: int) -> bool:
    """Whether `vmap` ran an operation or one that feeds it, so that its shapes lack an axis."""
    makers = [op, *(source for source, _ in program.sources[op])]
    return any("members" in program.nodes[maker].facts for maker in makers)


def _tensor_product(factors: tuple[Expression, ...], first: Shape, second: Shape) -> Applied:
    if (prod(first) == 1) != (prod(second) == 1):
        return Applied("mul", factors if prod(first) == 1 else factors[::-1], "scaling")
    match first[-2:], second[-2:]:
        case (rows, 1), (1, columns) if min(rows, columns) > 1:
            return Applied("mul", factors, "outer")
    return Applied("mul", factors)


def _turns(step: steps.Permute) -> bool:
    """Whether the last axis becomes the last but one, or the reverse, which a reader calls ᵀ."""
    last = len(step.order) - 1
    return last > 0 and step.order[-1] != last and (step.order[-2] == last or step.order[-1] == 1)


def _told_apart(given: tuple[Expression, ...]) -> tuple[Expression, ...]:
    """Marks operands that are one value in two layouts, or `a - a.T` would read `a − a`."""
    if len(given) != 2 or given[0] == given[1] or unmoved(given[0]) != unmoved(given[1]):
        return given
    layouts = [_layout(each) for each in given]
    shapes = [next((move.shape for move in layout), None) for layout in layouts]
    turned = [any(isinstance(move.step, steps.Permute) for move in each) for each in layouts]
    if turned[0] != turned[1]:
        marks = ["transposed" if is_turned else "" for is_turned in turned]
    elif shapes[0] != shapes[1] and not isinstance(unmoved(given[0]), Constant):
        marks = ["i", "j"]
    else:
        return given
    pairs = zip(given, marks, strict=True)
    return tuple(Moved(Step(), (), (each,), mark) for each, mark in pairs)


def _layout(expression: Expression) -> list[Moved]:
    """The moves around a value that change its shape or order, the last first."""
    moves = []
    while isinstance(expression, Moved):
        if expression.step.kind not in ("cast", "copy", "dropout"):
            moves.append(expression)
        expression = expression.arguments[0]
    return moves


def _matrix_product(
    step: steps.Contract, factors: tuple[Expression, ...], shapes: list[steps.Shape]
) -> Expression | None:
    """A contraction of two tensors as `A B`, with transposes as needed, if it is one."""
    summed, result = step.summed, step.result
    if len(summed) != 1:
        return None
    for first, second in ((0, 1), (1, 0)):
        left, right = step.inputs[first], step.inputs[second]
        rows = left[-2:].replace(summed, "", 1)
        columns = right[-2:].replace(summed, "", 1)
        batch = result[: len(result) - len(rows + columns)]
        is_product = summed in left[-2:] and summed in right[-2:] and rows != columns
        is_batched = batch.endswith(left[:-2]) and batch.endswith(right[:-2])
        if is_product and is_batched and result == batch + rows + columns:
            return Product(
                (
                    _transposed(factors[first], shapes[first], left[-1] != summed),
                    _transposed(factors[second], shapes[second], right[-2:][0] != summed),
                )
            )
    return None


def _transposed(matrix: Expression, shape: steps.Shape, is_needed: bool) -> Expression:
    if not is_needed:
        return matrix
    rank = len(shape)
    swap = steps.Permute((*range(rank - 2), rank - 1, rank - 2))
    return Moved(swap, (*shape[:-2], shape[-1], shape[-2]), (matrix,), "transposed")
