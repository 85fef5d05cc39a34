"""Lines up the members of a stack or a loop, so that one of them can be written for all."""

from collections.abc import Container, Hashable, Sequence
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from msgspec import Struct

from sphinx_modelgraph.analysis.formulas.names import VariableNames, moved_operand
from sphinx_modelgraph.analysis.plumbing import Content, Plumbing
from sphinx_modelgraph.program import Outlet, steps


class Member(NamedTuple):
    """One turn. Turns with equal signatures make and read their tensors in the same order."""

    ops: Sequence[int]
    makes: Sequence[Outlet]
    reads: Sequence[Outlet]
    signature: Hashable


class IndexedRepeat(Struct):
    """Turns that all compute the same. The second is written, since it has one before it."""

    kind: Literal["stack", "loop", "parallel"]
    members: Sequence[Member]
    #: For each value that a turn makes, the number of that turn and the written turn's like of it.
    turns: dict[Outlet, tuple[int, Outlet]]
    #: The written turn's values that the next turn reads, each with what the first turn reads.
    carried: dict[Outlet, Outlet] = {}
    #: Its slices that move along a tensor from turn to turn: that tensor, the entry that the
    #: first turn takes, and the step, which is 1 or -1.
    picked: dict[Outlet, tuple[Outlet, int, int]] = {}
    #: The weights and inputs of which each turn has its own.
    own: set[Outlet] = set()
    has_own_weights: bool = False
    #: Its values whose like, in any turn, is read after the repeat.
    leaving: set[Outlet] = set()

    @property
    def written(self) -> Member:
        """The turn that stands for all."""
        return self.members[1]


class Aligner:
    """Compares the turns of the repeats in one run."""

    def __init__(self, plumbing: Plumbing, names: VariableNames) -> None:
        self._plumbing, self._names, self._program = plumbing, names, names.program

    def opened(self, ops: Sequence[int]) -> Member:
        """A turn that is written out."""
        program, plumbing = self._program, self._plumbing
        work = [
            op
            for op in sorted(ops)
            if plumbing.content[op] == Content.DATA
            if not (moved_operand(program, op) or self._picks(op))
        ]
        makes = [(op, n) for op in work for n in range(len(program.nodes[op].outputs))]
        reads = [self._names.value(operand) for op in work for operand in program.operands[op]]
        return Member(ops, makes, reads, (len(reads), *(program.steps[op] for op in work)))

    def preceding(self, member: Member, allowed: Container[int]) -> Member | None:
        """One more turn just before `member`, if the `allowed` operations there make one.

        A loop's first turn often stands outside its fold, since it starts from zeros.
        """
        start, count = min(member.ops), len({op for op, _ in member.makes})
        before = [op for op in range(max(start - 3 * len(member.ops), 0), start) if op in allowed]
        work = list(dict.fromkeys(op for op, _ in self.opened(before).makes))[-count:]
        turn = self.opened([op for op in before if op >= work[0]]) if work else None
        return turn if turn and turn.signature == member.signature else None

    def closed(
        self, ops: Sequence[int], name: str, operands: Sequence[Outlet], results: Sequence[Outlet]
    ) -> Member:
        """A turn that is written by its name."""
        makes, reads = ([*map(self._names.value, outlets)] for outlets in (results, operands))
        return Member(ops, makes, reads, (name, len(makes), len(reads)))

    def longest_run(self, members: Sequence[Member]) -> range:
        """The most turns in a row that are alike."""
        runs = (
            list(run) for _, run in groupby(range(len(members)), lambda n: members[n].signature)
        )
        longest = max(runs, key=len)
        return range(longest[0], longest[-1] + 1)

    def repeat(
        self, kind: Literal["stack", "loop", "parallel"], members: Sequence[Member]
    ) -> IndexedRepeat | None:
        """How alike turns feed each other; None if no one rule says it."""
        turns = {
            value: (number, like)
            for number, member in enumerate(members)
            for value, like in zip(member.makes, members[1].makes, strict=True)
        }
        repeat = IndexedRepeat(kind, members, turns)
        for column in set(zip(*(member.reads for member in members), strict=True)):
            if not self._explain(column, repeat):
                return None
        stored = [{s for op in m.ops for s in self._plumbing.stored[op]} for m in members[:2]]
        repeat.own.update((node, 0) for node in stored[1] - stored[0])
        repeat.has_own_weights = any(
            self._program.nodes[op].kind == "parameter" for op, _ in repeat.own
        )
        inside = {op for member in members for op in member.ops}
        repeat.leaving = {like for value, (_, like) in turns.items() if self._leaves(value, inside)}
        return repeat

    def _explain(self, values: Sequence[Outlet], repeat: IndexedRepeat) -> bool:
        """Note how the tensors that the turns read in one place follow from the turn's number."""
        program = self._program
        turns = [repeat.turns.get(value) for value in values]
        like = turns[1][1] if turns[1] else values[1]
        if len(set(values)) == 1 and not turns[0]:
            return True
        if turns == [(number, like) for number in range(len(values))]:
            return True
        if turns == [None, *((number, like) for number in range(len(values) - 1))]:
            return repeat.carried.setdefault(like, values[0]) == values[0]
        if all(self._picks(op) for op, _ in values):
            return self._explain_picks(values, repeat)
        is_computed = (
            self._plumbing.content[op] == Content.DATA and program.sources[op] for op, _ in values
        )
        if any(turns) or any(is_computed):
            return False
        repeat.own.add(values[1])
        return True

    def _explain_picks(self, values: Sequence[Outlet], repeat: IndexedRepeat) -> bool:
        program = self._program
        sources = [self._names.value(program.operands[op][0]) for op, _ in values]
        cuts = [getattr(program.steps[op], "indices")[number] for op, number in values]  # noqa: B009
        if len(set(cuts)) == 1:
            return self._explain(sources, repeat)
        places = [next(entry for entry in cut if isinstance(entry, int)) for cut in cuts]
        strides = {after - before for before, after in pairwise(places)}
        is_whole = min(places) >= 0 and len(set(sources)) == 1 and sources[0] not in repeat.turns
        repeat.picked[values[1]] = (sources[0], places[0], places[1] - places[0])
        return is_whole and strides in ({1}, {-1})

    def _picks(self, op: int) -> bool:
        """Whether an operation takes single entries along an axis, as `x[:, t]` does."""
        step = self._program.steps[op]
        is_slice = isinstance(step, steps.Slice)
        return is_slice and any(isinstance(entry, int) for entry in step.indices[0])  # type: ignore[attr-defined]

    def _leaves(self, outlet: Outlet, inside: set[int]) -> bool:
        for user, number in self._plumbing.flow.users[outlet[0]]:
            if number == outlet[1] and self._plumbing.needed[user]:
                if moved_operand(self._program, user):
                    if self._leaves((user, 0), inside):
                        return True
                elif user not in inside:
                    return True
        return False
