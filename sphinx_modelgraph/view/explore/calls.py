"""The module calls of a run, found by their operations and not by the boxes that they became."""

from collections import defaultdict
from collections.abc import Collection

from msgspec import Struct

from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.graph import Call, Module


class CallOps(Struct, eq=False):
    """One module call and every operation below it."""

    call: Call
    module: Module
    #: Its place among all calls. A call comes before those that it makes.
    number: int
    ops: list[int]
    #: It ran no operation, as `Identity` does. `ops` are then those of its caller.
    is_idle: bool = False


class CallIndex:
    """Finds the calls that lie within a set of operations."""

    def __init__(self, flow: Flow) -> None:
        self.by_id = {
            call.id: CallOps(call, flow.modules[call.module], number, [])
            for number, call in enumerate(flow.graph.calls)
            if call.module in flow.modules
        }
        lineage: dict[str | None, list[CallOps]] = defaultdict(list)
        for found in self.by_id.values():
            lineage[found.call.id] = [*lineage[found.call.parent], found]
        for op in flow.steps:
            for found in lineage[flow.nodes[op].call_id]:
                found.ops.append(op)
        self._starting: dict[int, list[CallOps]] = defaultdict(list)
        for found in self.by_id.values():
            if not found.ops and (caller := self.by_id.get(found.call.parent or "")):
                found.ops, found.is_idle = caller.ops, True
            if found.ops and found.call.parent is not None:
                self._starting[found.ops[0]].append(found)

    def within(self, ops: Collection[int]) -> list[CallOps]:
        """The calls, other than the model's own, all of whose operations are among `ops`."""
        inside, starting = set(ops), self._starting
        found = [
            call
            for op in inside & starting.keys()
            for call in starting[op]
            if len(call.ops) <= len(inside) and inside.issuperset(call.ops)
        ]
        return sorted(found, key=lambda call: call.number)
