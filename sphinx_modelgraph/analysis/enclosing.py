"""Gives a set of operations a scope of its own in the tree of calls."""

from collections.abc import Collection, Container, Iterable

from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.graph import Call, Module
from sphinx_modelgraph.program import Origin

Member = Scope | int


class ScopeTree:
    """The scopes under `root`, which `enclose` changes in place.

    Operations in `hidden` are not drawn, so it does not matter on which side of a border they are.
    """

    def __init__(self, root: Scope, flow: Flow, hidden: Container[int] = ()) -> None:
        self.root, self._flow, self._hidden = root, flow, hidden
        self._parent: dict[Member, Scope] = {
            member: scope for scope in root.walk() for member in scope.members
        }

    def around(self, ops: Iterable[int]) -> Scope | None:
        """The innermost scope that holds all of `ops` that are drawn."""
        shown = self._shown(ops)
        if not shown or not all(op in self._parent for op in shown):
            return None
        scope = self._parent[min(shown)]
        while not shown.issubset(scope.ops):
            scope = self._parent[scope]
        return scope

    def fills(self, scope: Scope, ops: Iterable[int]) -> bool:
        """Whether `ops` are all that `scope` has to show."""
        return self._shown(scope.ops).issubset(ops)

    def from_first_drawn(self, ops: Collection[int]) -> list[int]:
        """`ops` without the hidden ones of calls that had ended before the first drawn one ran.

        Those may lie among another mechanism's, as when all layers prepare their indices first.
        What ran before them goes too, or data would leave the rest and come back.
        """
        first = min(self._shown(ops))
        ended = (op for op in ops if op in self._parent and self._parent[op].ops[-1] < first)
        last = max(ended, default=-1)
        return [op for op in ops if op > last]

    def has_input(self, op: int) -> bool:
        """Whether any of the model's inputs reaches an operation."""
        return bool(self._flow.program.origins[op] & (Origin.REAL | Origin.INDICES).value)

    def enclose(self, ops: Collection[int], title: str, may_cut: bool = True) -> Scope | None:
        """A new scope around `ops`, or None if they cannot have one.

        They cannot if data leaves them and comes back. A call that lies partly inside is replaced
        by its members, but only if `may_cut`, and never one that an option names.
        """
        outer = self.around(ops)
        if outer is None:
            return None
        wanted = set(ops)
        members = self._cut(outer.members, wanted, may_cut)
        if members is None:
            return None
        places = [at for at, member in enumerate(members) if self._is_inside(member, wanted)]
        inside = [members[at] for at in places]
        between = members[places[0] : places[-1] + 1]
        sides = self._sides(between, set(inside)) if len(between) > len(inside) else ([], [])
        if sides is None:
            return None
        path = outer.module.path
        scope = Scope(
            Module(path, title, outer.module.symbol),
            Call(outer.call.id, path, outer.call.id),
            inside,
            sorted(op for member in inside for op in _ops(member)),
            is_call=False,
        )
        before, after = sides
        outer.members = [*members[: places[0]], *before, scope, *after, *members[places[-1] + 1 :]]
        self._parent.update(dict.fromkeys(outer.members, outer))
        self._parent.update(dict.fromkeys(inside, scope))
        return scope

    def _shown(self, ops: Iterable[int]) -> set[int]:
        return {op for op in ops if op not in self._hidden}

    def _is_inside(self, member: Member, wanted: set[int]) -> bool:
        if isinstance(member, int):
            return member in wanted
        return not wanted.isdisjoint(member.ops) and self.fills(member, wanted)

    def _cut(self, members: list[Member], wanted: set[int], may_cut: bool) -> list[Member] | None:
        """`members`, with each call that is only partly wanted replaced by its own members."""
        found: list[Member] = []
        for member in members:
            shown = set() if isinstance(member, int) else self._shown(wanted & {*member.ops})
            if isinstance(member, int) or not shown or self.fills(member, wanted):
                found.append(member)
                continue
            is_free = may_cut and member.is_call and not (member.is_named or member.mechanism)
            if not is_free or (parts := self._cut(member.members, wanted, may_cut)) is None:
                return None
            found += parts
        return found

    def _sides(
        self, between: list[Member], inside: set[Member]
    ) -> tuple[list[Member], list[Member]] | None:
        """Of the members that ran among those `inside`, which go before them and which after."""
        before: list[Member] = []
        after: list[Member] = []
        within: set[int] = set()
        later: set[int] = set()
        for member in between:
            sources = {source for op in _ops(member) for source, _ in self._flow.operands[op]}
            if member in inside:
                if not later.isdisjoint(sources):
                    return None
                within.update(_ops(member))
            elif within.isdisjoint(sources) and later.isdisjoint(sources):
                before.append(member)
            else:
                after.append(member)
                later.update(_ops(member))
        return before, after


def _ops(member: Member) -> list[int]:
    return [member] if isinstance(member, int) else member.ops
