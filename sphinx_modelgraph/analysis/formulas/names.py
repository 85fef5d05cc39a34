"""What the author's code calls each value. A name is only a label: no claim rests on one."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache, cached_property
from math import prod

from sphinx_modelgraph.program import Outlet, Program, steps

_VAGUE = re.compile(
    r"(?:[xyh]+|outs?|outputs?|inp|inputs?|res|ret|results?|te?mp|data|tensor|src|args?|"
    r"feats?|features?|hidden|hiddens|hidden_states?|residual|identity|shortcut|item|val)"
    r"(?:_?\d+)?(?:_(?:in|out|new|flat|tensor))?"
)


@cache
def is_telling(name: str) -> bool:
    """Whether a name says more than that it is a tensor, as `x` and `hidden_states` do not."""
    return name.isidentifier() and not _VAGUE.fullmatch(name.strip("_").lower())


def moved_operand(program: Program, op: int) -> Outlet | None:
    """The operand whose values an operation hands on, all of them and no others, if it has one."""
    step, operands, number = program.steps[op], program.operands[op], 0
    if not isinstance(step, steps.Rearrange) or isinstance(step, steps.Pad | steps.Shift):
        return None
    if isinstance(step, steps.Join):
        # A cache takes its first entry by joining it to an empty tensor.
        filled = [part for part in step.parts if program.size(operands[part])]
        if len(filled) != 1:
            return None
        number = filled[0]
    if not program.makers(op, number) or program.is_written_in_parts(op, number):
        return None
    before, after = program.shape(operands[number]), program.shape((op, 0))
    if isinstance(step, steps.Slice):
        is_whole = prod(before) == prod(after)  # Any other parts of a split are empty.
    elif isinstance(step, steps.Repeat):
        sizes = zip(before[::-1], after[::-1], strict=False)
        is_whole = all(size in (1, repeated) for size, repeated in sizes)
    else:
        is_whole = step.kind != "dropout" or program.nodes[op].inert
    return operands[number] if is_whole else None


class VariableNames:
    """The names of a run's values. A tensor and its reshapes and casts are one value."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._calls = {call.id: call for call in program.graph.calls}
        self._values: dict[Outlet, Outlet] = {}
        self._by_call: dict[str, dict[Outlet, str]] = {}
        self._arguments: dict[str, set[Outlet]] = {}

    def value(self, outlet: Outlet) -> Outlet:
        """The result that `outlet` is, or is a reshape of."""
        if outlet not in self._values:
            value = outlet
            while (
                value not in self._values
                and not value[1]
                and (moved := moved_operand(self.program, value[0]))
            ):
                value = moved
            self._values[outlet] = self._values.get(value, value)
        return self._values[outlet]

    def in_call(self, call_id: str) -> dict[Outlet, str]:
        """The values that one call of a module has names for: its arguments, then its variables."""
        if call_id not in self._by_call:
            call, position = self._calls.get(call_id), self.program.position
            names: dict[Outlet, str] = {}
            for port in call.inputs if call else ():
                names.setdefault(self.value((position[port.node], port.output)), port.name)
            self._arguments[call_id] = arguments = set(names)
            for port in call.variables if call else ():
                value = self.value((position[port.node], port.output))
                is_better = is_telling(port.name) and not is_telling(names.get(value, ""))
                if value not in names or (is_better and value not in arguments):
                    names[value] = port.name
            self._by_call[call_id] = names
        return self._by_call[call_id]

    def of(self, outlet: Outlet, call_id: str | None = None) -> str:
        """The name of a value in a call; else the most telling where it was made; else ""."""
        value = self.value(outlet)
        if call_id is not None and (name := self.in_call(call_id).get(value)):
            return name
        node, found = self.program.nodes[value[0]], ""
        if node.kind == "input":
            return node.name
        maker = self._calls.get(node.call_id) if node.kind == "op" else None
        while maker:
            name = self.in_call(maker.id).get(value, "")
            if is_telling(name) or not is_telling(found):
                found = name or found
            if maker.id == call_id or maker.parent is None:
                break
            maker = self._calls[maker.parent]
        return found

    def seen_from(self, outlet: Outlet, call_id: str) -> str:
        """A value's name in the nearest call, from one outwards, that was not just given it."""
        value, call = self.value(outlet), self._calls.get(call_id)
        while call:
            name = self.in_call(call.id).get(value)
            if name and value not in self._arguments[call.id]:
                return name
            call = self._calls.get(call.parent) if call.parent is not None else None
        return ""

    def among(self, outlet: Outlet, call_ids: Sequence[str]) -> str:
        """The first telling name that a value has in some calls; else any; else "".

        Only the first call's arguments count: `forward(self, query)` does not make `x` a query.
        """
        value, found = self.value(outlet), ""
        for number, call_id in enumerate(call_ids):
            name = self.in_call(call_id).get(value, "")
            if name and not (number and value in self._arguments[call_id]):
                if is_telling(name):
                    return name
                found = found or name
        return found

    def is_carried(self, op: int) -> bool:
        """Whether an operation makes a loop's state, which after the last step nothing reads."""
        return self._site(op) in self._carrying

    def _site(self, op: int) -> tuple[str, str, str]:
        node = self.program.nodes[op]
        return node.module, node.source, node.op

    @cached_property
    def _carrying(self) -> set[tuple[str, str, str]]:
        """The places in the code that run again and again, and whose result has several readers."""
        nodes, users = self.program.nodes, self.program.users
        shared = (op for op, node in enumerate(nodes) if node.source and len(users[op]) > 1)
        return {site for site, count in Counter(map(self._site, shared)).items() if count > 1}

    def is_rebound(self, outlet: Outlet, call_id: str) -> bool:
        """Whether a value took over the name of one of the call's arguments."""
        value, names = self.value(outlet), self.in_call(call_id)
        arguments = self._arguments[call_id]
        return value not in arguments and any(names[a] == names.get(value) for a in arguments)
