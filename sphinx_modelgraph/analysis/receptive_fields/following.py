"""Takes what a tensor depends on, along each axis of the input, from step to step."""

from fractions import Fraction
from typing import Literal, NamedTuple

from sphinx_modelgraph.analysis.receptive_fields.places import Digit
from sphinx_modelgraph.analysis.receptive_fields.reaches import (
    UNKNOWN,
    Field,
    Reach,
    StepCall,
    reach_after,
)
from sphinx_modelgraph.analysis.receptive_fields.spans import Spans
from sphinx_modelgraph.program.program import Origin, Outlet, Program
from sphinx_modelgraph.program.steps import Elementwise


class Extent(NamedTuple):
    """The receptive field of a tensor along one axis of the input."""

    width: int | Literal["global", "unknown"]
    #: None if the tensor has no positions along that axis, or several grids of them.
    stride: Fraction | int | None


#: The node of an input, and one of its axes.
_InputAxis = tuple[int, int]
_State = tuple[tuple[_InputAxis, Reach], ...]
#: An operand's number, that of a state that went into it, and whether that state fills it.
_Given = tuple[tuple[int, int, bool], ...]
_LAYERS = ("product", "gather", "attention", "recurrent")


class ReceptiveFields:
    """The receptive fields of all tensors of a run.

    An axis of an input counts as space or time if it is not the batch, and a weighted layer carries
    it along. The first such layer ends the axis of the channels.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self._spatial: set[_InputAxis] = set()
        #: Each distinct state once. Equal blocks then ask equal questions, which are quick to hash.
        self._states: list[_State] = []
        self._numbers: dict[_State, int] = {}
        self._answers: dict[tuple[StepCall, _Given], int] = {}
        self._state_of: dict[Outlet, int] = {}
        self._extents: dict[int, tuple[Extent, ...]] = {-1: ()}
        self._at_layers: set[int] = set()
        for op, node in enumerate(program.nodes):
            if node.kind == "input" and node.outputs:
                self._start(op)
            elif node.kind == "op" and (given := self._given(op)):
                self._follow(op, given)
        for number in self._at_layers:
            for axis, reach in self._states[number]:
                if any(field.place for field in reach.fields):
                    self._spatial.add(axis)

    def of(self, outlet: Outlet) -> tuple[Extent, ...]:
        """A tensor's extent along each axis of the first input that reaches it."""
        number = self._state_of.get(outlet, -1)
        if number not in self._extents:
            found = [(axis[0], r) for axis, r in self._states[number] if axis in self._spatial]
            self._extents[number] = tuple(_extent(r) for at, r in found if at == found[0][0])
        return self._extents[number]

    def _number(self, state: _State) -> int:
        number = self._numbers.setdefault(state, len(self._states))
        if number == len(self._states):
            self._states.append(state)
        return number

    def _start(self, op: int) -> None:
        result = self._program.result((op, 0))
        batch = result.axes.index("B") if "B" in result.axes else 0
        state = tuple(
            ((op, axis), Reach((Field(Spans(), (Digit(axis, 1, size),)),)))
            for axis, size in enumerate(result.shape or ())
            if axis != batch and size > 1
        )
        self._state_of[op, 0] = self._number(state)

    def _given(self, op: int) -> _Given:
        program, given = self._program, []
        for number, operand in enumerate(program.operands[op]):
            for maker in program.makers(op, number):
                if maker in self._state_of and 0 not in (shape := program.shape(operand)):
                    is_whole = maker == operand or program.shape(maker) == shape
                    given.append((number, self._state_of[maker], is_whole))
        return tuple(given)

    def _follow(self, op: int, given: _Given) -> None:
        program, step = self._program, self._program.steps[op]
        shapes = tuple(map(program.shape, program.operands[op]))
        (operand, state, is_whole), results = given[0], program.nodes[op].outputs
        is_by_position = isinstance(step, Elementwise) or "batch_norm" in step.name
        is_alone = is_whole and len(given) == len(results) == 1
        if is_by_position and is_alone and shapes[operand] == results[0].shape:
            self._state_of[op, 0] = state
            return
        has_weights = program.origins[op] & Origin.WEIGHT.value
        is_layer = step.kind == "conv" or (has_weights and step.kind in _LAYERS)
        for number, result in enumerate(results):
            question = StepCall(step, shapes, result.shape or (), number), given
            if (answer := self._answers.get(question)) is None:
                answer = self._answers[question] = self._number(self._state_after(*question))
            self._state_of[op, number] = answer
            if is_layer:
                self._at_layers.add(answer)

    def _state_after(self, call: StepCall, given: _Given) -> _State:
        reaches: dict[_InputAxis, list[tuple[int, Reach]]] = {}
        for number, state, is_whole in given:
            for axis, reach in self._states[state]:
                # Parts that were written into a tensor may lie anywhere in it.
                reaches.setdefault(axis, []).append((number, reach if is_whole else UNKNOWN))
        return tuple((axis, reach_after(call, reaches[axis])) for axis in sorted(reaches))


def _extent(reach: Reach) -> Extent:
    strides = {field.spans.stride for field in reach.fields if field.place}
    stride = min(strides) if len(strides) == 1 else None
    if reach.is_global:
        return Extent("global", stride)
    placed = [field for field in reach.fields if not field.is_loose]
    if reach.is_unknown or not reach.fields or len(placed) > 1:
        return Extent("unknown", None)
    return Extent(max(field.spans.width for field in reach.fields), stride)
