"""Simplifies equal blocks once: the items of a later one are copies of those of the first."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cached_property

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.view.simplify.borders import entering
from sphinx_modelgraph.view.simplify.items import Item

# A call is compared with no more earlier ones than this, so that near misses stay cheap.
_MOST_COMPARED = 4


class EqualCalls:
    """Remembers the item that was made of each distinct call."""

    def __init__(self, plumbing: Plumbing) -> None:
        self._plumbing = plumbing
        self._made: dict[Hashable, list[tuple[_Call, Item]]] = defaultdict(list)

    def item_of(self, scope: Scope, level: int, make: Callable[[], Item]) -> Item:
        """The item for `scope`. `make` is asked only if no equal call at that level has one."""
        nodes, call = self._plumbing.flow.nodes, _Call(scope, self._plumbing)
        ends = nodes[scope.ops[0]].outputs, nodes[scope.ops[-1]].outputs
        similar = self._made[level, scope.module.type, len(scope.ops), ends]
        for earlier, item in similar[-_MOST_COMPARED:]:
            if earlier.is_self_contained and call.description == earlier.description:
                return _Copier(earlier, call).copy(item)
        item = make()
        similar.append((call, item))
        return item


class _Call:
    """One module call, described without its place in the run or in the tree of modules."""

    def __init__(self, scope: Scope, plumbing: Plumbing) -> None:
        self._plumbing, self._flow = plumbing, plumbing.flow
        self.scope, self.start, self.path = scope, scope.ops[0], scope.module.path

    @cached_property
    def scopes(self) -> list[Scope]:
        return list(self.scope.walk())

    @cached_property
    def taken(self) -> list[Outlet]:
        return entering(self._flow, self.scope.ops)

    @cached_property
    def _given(self) -> set[Outlet]:
        """The results that are needed outside."""
        inside, needed, users = set(self.scope.ops), self._plumbing.needed, self._flow.users
        return {
            (op - self.start, number)
            for op in inside
            for user, number in users[op]
            if user not in inside and needed[user]
        }

    @cached_property
    def is_self_contained(self) -> bool:
        """Whether its items depend on nothing around it.

        They do if it borrows a module, and where several results go decides what may fold.
        """
        paths = (f"{scope.module.path}." for scope in self.scopes)
        return len(self._given) <= 1 and all(path.startswith(f"{self.path}.") for path in paths)

    @cached_property
    def description(self) -> list[object]:
        """All that the passes read of it."""
        flow, content = self._flow, self._plumbing.content
        taken = [(flow.result(outlet), content[outlet[0]]) for outlet in self.taken]
        return [taken, self._given, self._operations(), *map(self._described, self.scopes)]

    def _operations(self) -> list[object]:
        plumbing, flow, start = self._plumbing, self._flow, self.start
        nodes, steps, lost = flow.nodes, flow.program.steps, flow.program.lost
        outer = {outlet: number for number, outlet in enumerate(self.taken)}
        found: list[object] = []
        for op in self.scope.ops:
            node = nodes[op]
            found += (op - start, steps[op], node.op, node.arguments, node.outputs, node.facts)
            found += (node.source, node.via, node.inert, op in lost, plumbing.reasons.get(op))
            found += (plumbing.content[op], plumbing.needed[op])
            for outlet in flow.operands[op]:
                found.append(outer[outlet] if outlet in outer else (outlet[0] - start, outlet[1]))
            for stored in plumbing.stored[op]:
                found += (nodes[stored].kind, nodes[stored].outputs)
            if len(node.outputs) > 1:
                found.append({number for _, number in flow.users[op]})
        return found

    def _described(self, scope: Scope) -> list[object]:
        module, call, start, position = scope.module, scope.call, self.start, self._flow.position
        found: list[object] = [module.path.removeprefix(self.path), module.type, module.symbol]
        found += (module.settings, module.facts, len(module.weights), scope.ops[0] - start)
        found += (scope.is_call, len(scope.ops), len(scope.members), len(call.inputs))
        found += (len(call.outputs), scope.mechanism and self._said_by(scope.mechanism))
        found += (scope.expanded, scope.collapsed, scope.label, scope.note, scope.is_highlighted)
        found += (scope.is_group, scope.changes, scope.is_changed, scope.colour, scope.is_loose)
        for port in call.inputs + call.outputs + call.variables:
            found += (port.name, max(position[port.node] - start, -1), port.output)
        return found

    def _said_by(self, mechanism: Mechanism) -> tuple[object, ...]:
        copies = [[op - self.start for op in ops] for ops in mechanism.copies]
        box = mechanism.title, mechanism.family, mechanism.settings, mechanism.lines
        counts = mechanism.count, mechanism.is_parallel, copies
        return box, counts, mechanism.is_telling, bool(mechanism.facts)


class _Copier:
    """Gives the items of an earlier call the operations, scopes and paths of an equal one."""

    def __init__(self, earlier: _Call, call: _Call) -> None:
        self._shift, self._paths = call.start - earlier.start, (earlier.path, call.path)
        self._outer = dict(zip(earlier.taken, call.taken, strict=True))
        pairs = list(zip(earlier.scopes, call.scopes, strict=True))
        self._scopes: dict[Scope | None, Scope] = dict(pairs)
        self._mechanisms = {old.mechanism: new.mechanism for old, new in pairs}
        self._copies: dict[Item, Item] = {}

    def copy(self, item: Item) -> Item:
        if item in self._copies:
            return self._copies[item]
        shift, outer, (old, new) = self._shift, self._outer, self._paths
        copy = self._copies[item] = Item(
            item.kind,
            [op + shift for op in item.ops],
            [outer.get(outlet) or (outlet[0] + shift, outlet[1]) for outlet in item.entering],
            [(op + shift, number) for op, number in item.results],
            # A fold may be named after its two ends: "a.b.c … a.d.e".
            item.path and new + item.path.removeprefix(old).replace(f" … {old}", f" … {new}"),
            item.family,
            self._scopes.get(item.scope),
            self._mechanisms.get(item.mechanism),
            item.parts and list(map(self.copy, item.parts)),
            item.structure,
            item.exact,
            item.opened,
            item.order,
        )
        copy.whole = item.whole and self.copy(item.whole)
        return copy
