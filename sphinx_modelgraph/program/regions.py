"""Regions: pieces of a Program that stand alone, so that they can be run on numbers.

A Region does not say where in the run it was. Those of equal blocks are therefore equal, and
whatever is worked out from one can be cached for all.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from sphinx_modelgraph.graph import Mask
from sphinx_modelgraph.graph.arguments import Operand
from sphinx_modelgraph.program.evaluation import Instruction, Known, Region, RegionInput, evaluate
from sphinx_modelgraph.program.kernels import Unevaluable
from sphinx_modelgraph.program.masks import values_of
from sphinx_modelgraph.program.program import Origin, Outlet, Program
from sphinx_modelgraph.program.spellings import is_in_place
from sphinx_modelgraph.program.steps import Create, Join, Rearrange, Scatter, Slice, Step

#: A constant that takes more operations than this is not worked out.
_MAX_CONSTANT_STEPS = 200


class Cut(NamedTuple):
    """A region, and the tensors of the run that its inputs stand for."""

    region: Region
    inputs: list[Outlet]


class Cutter:
    """Cuts regions out of one Program, and works out its constants."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._constants: dict[Outlet, Known | None] = {}

    def cut(
        self,
        ops: Collection[int],
        inputs: Sequence[Outlet],
        results: Sequence[Outlet],
        skipped: Collection[int] = (),
    ) -> Cut:
        """The region in which `ops` make `results` from `inputs`.

        Constants and recorded masks are part of it. All else that it reads, such as weights and
        noise, comes after `inputs` as further inputs. The operations `skipped` are taken to hand
        on what they get from the others as it is.
        """
        builder = _Builder(self, ops, skipped)
        for outlet in inputs:
            builder.add_input(outlet)
        builder.add_operations(results)
        return builder.finish(map(builder.place_of, results))

    def cut_operand(self, ops: Collection[int], op: int, number: int) -> Cut:
        """The region in which `ops` make one operand of `op`, which may be a recorded mask."""
        builder = _Builder(self, ops, ())
        if not builder.recorded(op, number):
            builder.add_operations(self.program.makers(op, number))
        return builder.finish([builder.operand(op, number)])

    def known(self, outlet: Outlet) -> Known | None:
        """The values of a tensor that needs no input or weight, if the trace tells them."""
        if self.program.origins[outlet[0]] & ~Origin.STORED.value:
            return None
        if outlet not in self._constants:
            self._constants[outlet] = None  # A damaged trace may lead back to it.
            self._constants[outlet] = self._worked_out(outlet)
        return self._constants[outlet]

    def _worked_out(self, outlet: Outlet) -> Known | None:
        program, ops, todo = self.program, {outlet[0]}, [outlet[0]]
        if isinstance(value := program.nodes[outlet[0]].facts.get("value"), int | float):
            return _filled(value, program.shape(outlet))
        if program.nodes[outlet[0]].kind != "op":
            return None
        while todo and len(ops) < _MAX_CONSTANT_STEPS:
            makers = {maker for maker, _ in program.sources[todo.pop()]} - ops
            todo += (found := [op for op in makers if program.nodes[op].kind == "op"])
            ops.update(found)
        if todo:
            return None
        region, unknown = self.cut(ops, (), [outlet])
        return None if unknown else _evaluated(region)


@lru_cache(maxsize=256)
def _filled(value: float, shape: tuple[int, ...]) -> Known:
    return Known(np.full(shape, value))


@lru_cache(maxsize=256)
def _evaluated(region: Region) -> Known | None:
    try:
        return Known(evaluate(region, ())[0])
    except Unevaluable:
        return None


class _Builder:
    def __init__(self, cutter: Cutter, ops: Collection[int], skipped: Collection[int]) -> None:
        self._cutter, self._program = cutter, cutter.program
        self._ops, self._skipped = set(ops), skipped
        self._instructions: list[Instruction] = []
        #: Where each result of the run is in the region.
        self._places: dict[Outlet, Outlet] = {}
        self.inputs: list[Outlet] = []

    def _add(self, step: Step, like: Outlet, *operands: Outlet | None) -> Outlet:
        """Add an instruction with one result, which has the shape and dtype of `like`."""
        result = self._program.result(like)
        shapes, dtypes = (result.shape or (),), (result.dtype or "",)
        self._instructions.append(Instruction(step, operands, shapes, dtypes))
        return len(self._instructions) - 1, 0

    def add_input(self, outlet: Outlet) -> Outlet:
        self._places[outlet] = self._add(RegionInput(len(self.inputs)), outlet)
        self.inputs.append(outlet)
        return self._places[outlet]

    def finish(self, results: Iterable[Outlet]) -> Cut:
        places = tuple(results)
        return Cut(Region(tuple(self._instructions), places), self.inputs)

    def add_operations(self, results: Sequence[Outlet]) -> None:
        """Add those of the operations that `results` need."""
        program, needed = self._program, {op for op, _ in results}
        given = {op for op, _ in self.inputs}
        ops = []
        for op in sorted(self._ops, reverse=True):
            if op in needed and op not in given and program.steps[op].kind != "noise":
                ops.append(op)
                for number in self._numbers_read(op):
                    if not self.recorded(op, number):
                        needed.update(maker for maker, _ in program.makers(op, number))
        for op in reversed(ops):
            self._add_operation(op)

    def _numbers_read(self, op: int) -> Sequence[int]:
        """The operands whose values a step uses, which `x.view_as(y)` does not of `y`."""
        step, operands = self._program.steps[op], self._program.operands[op]
        if op in self._skipped:
            size = self._program.size

            def rank(number: int) -> tuple[bool, bool, int]:
                tensor = operands[number]
                is_inside = tensor[0] in self._ops or tensor in self.inputs
                return is_inside, size(tensor) == size((op, 0)), -tensor[0]

            return [max(range(len(operands)), key=rank)]
        if isinstance(step, Join):
            return step.parts
        if isinstance(step, Create):
            return ()
        return range(len(operands))[: 1 if isinstance(step, Rearrange) else None]

    def _add_operation(self, op: int) -> None:
        step, results = self._program.steps[op], self._program.nodes[op].outputs
        read = self._numbers_read(op)
        if op in self._skipped:
            step, numbers = Rearrange(), read
        else:
            numbers = range(len(self._program.operands[op]))
        operands = tuple(self.operand(op, n) if n in read else None for n in numbers)
        shapes = tuple(result.shape or () for result in results)
        dtypes = tuple(result.dtype or "" for result in results)
        self._instructions.append(Instruction(step, operands, shapes, dtypes))
        for number in range(len(results)):
            self._places[op, number] = len(self._instructions) - 1, number

    def recorded(self, op: int, number: int) -> Mask | None:
        """The recorded values of an operand, unless they only hold for the numbers of that run."""
        for mask in self._program.nodes[op].masks:
            if mask.operand == number:
                maker = self._program.operands[op][number][0]
                origin = self._program.origins[maker]
                is_computed = origin & Origin.REAL and maker in self._ops
                return None if is_computed or origin & (Origin.WEIGHT | Origin.NOISE) else mask
        return None

    def operand(self, op: int, number: int) -> Outlet:
        program, outlet = self._program, self._program.operands[op][number]
        if outlet not in self.inputs and (mask := self.recorded(op, number)):
            return self._add(_known_mask(mask, program.shape(outlet)), outlet)
        makers = program.makers(op, number)
        if len(makers) > 1:
            makers = [maker for maker in makers if maker[0] not in self._skipped]
        if makers == [outlet] or outlet in self.inputs:
            return self.place_of(outlet)
        if not makers:
            return self._add(Create("empty"), outlet)
        if (
            len(makers) == 1
            and program.shape(makers[0]) == program.shape(outlet)
            and not _write_at(program, makers[0])
        ):
            return self.place_of(makers[0])  # The operand is a view of all of it.
        return self._assembled(outlet, makers) or self.add_input(outlet)

    def place_of(self, outlet: Outlet) -> Outlet:
        if outlet not in self._places:
            step = self._program.steps[outlet[0]]
            # A tensor of one value has no size of its own to keep, so it can be shrunk.
            is_flat = isinstance(step, Create) and step.function in ("full", "empty")
            constant = step if is_flat else self._cutter.known(outlet)
            if constant is None:
                return self.add_input(outlet)
            self._places[outlet] = self._add(constant, outlet)
        return self._places[outlet]

    def _assembled(self, outlet: Outlet, makers: list[Outlet]) -> Outlet | None:
        """A tensor that was written in parts, if each write was to a plain slice of one whole."""
        program = self._program
        writes = [write for maker in makers if (write := _write_at(program, maker))]
        earlier = makers[: len(makers) - len(writes)]
        if not writes or len(earlier) > 1:
            return None
        whole = writes[0].whole
        if any(program.shape(each) != program.shape(whole) for each in earlier):
            return None
        place = self.place_of(earlier[0]) if earlier else self._add(Create("empty"), whole)
        for write in writes:
            if program.shape(write.whole) != program.shape(whole):
                return None
            operands = (self.operand(*each) if each else None for each in write.operands)
            part = self.place_of(write.part) if write.part else None
            place = self._add(write.step, whole, place, *([part] if part else operands))
        if program.shape(outlet) == program.shape(whole) or outlet in makers:
            return place
        view = program.steps[outlet[0]]
        if isinstance(view, Slice) and program.shape(program.operands[outlet[0]][0]) == (
            program.shape(whole)
        ):
            return self._add(Slice((view.indices[outlet[1]],)), outlet, place)
        return None


class _PartWrite(Struct):
    """A write into `whole`: of the result `part`, or else of a scatter's own `operands`."""

    whole: Outlet
    step: Scatter
    part: Outlet | None = None
    operands: Sequence[tuple[int, int]] = ()


def _write_at(program: Program, maker: Outlet) -> _PartWrite | None:
    op = maker[0]
    if not (is_in_place(program.nodes[op].op) and program.operands[op]):
        return None
    target, step = program.operands[op][0], program.steps[op]
    view = program.steps[target[0]]
    if isinstance(view, Slice):
        into = Scatter(view.indices[target[1]], Operand(1))
        return _PartWrite(program.operands[target[0]][0], into, part=maker)
    if isinstance(step, Scatter) and program.nodes[op].op == "setitem":
        return _PartWrite(
            target, step, operands=[(op, n) for n in range(1, len(program.operands[op]))]
        )
    return None


@lru_cache(maxsize=256)
def _known_mask(mask: Mask, shape: tuple[int, ...]) -> Known:
    return Known(np.broadcast_to(values_of(mask), shape))
