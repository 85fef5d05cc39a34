"""Slabs put together into stacks, which are the boxes of a figure in the style `maps`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, groupby
from math import prod

from sphinx_modelgraph.view.maps.sizes import MapSize
from sphinx_modelgraph.view.maps.slabs import Slab

_MOST_RUNS = 4
# A page holds this many stacks below one another.
_MOST_SIBLINGS = 7


@dataclass(eq=False)
class SlabStack:
    """Slabs that stand together. Only its `slabs` are drawn, and it stands for the `rest` too."""

    slabs: list[Slab]
    sources: list["SlabStack"] = field(default_factory=list)
    rest: list[Slab] = field(default_factory=list)

    @property
    def pool(self) -> Slab | None:
        """The last slab, if it only shrinks the one before it."""
        is_smaller = self.slabs[-1].size.space != self.slabs[0].size.space
        return self.slabs[-1] if is_smaller and self.slabs[-1].family == "resample" else None

    @property
    def body(self) -> list[Slab]:
        """The slabs but for `pool`. They all have the same spatial size."""
        return self.slabs[:-1] if self.pool else self.slabs

    @property
    def size(self) -> MapSize:
        return self.body[-1].size

    @property
    def runs(self) -> list[list[Slab]]:
        """The slabs, with like neighbours in one list."""
        return [list(run) for _, run in groupby(self.slabs, _kind)]

    def trim(self) -> None:
        """Leave the runs that say the least undrawn, if there are too many to draw."""
        runs = self.runs
        # The last run has the stack's own size, and a pool comes after that.
        others = range(len(runs) - 1 - bool(self.pool))
        dropped = sorted(others, key=lambda n: (_weight(runs[n]), -n))[
            : max(0, len(runs) - _MOST_RUNS)
        ]
        self.slabs = [slab for n, run in enumerate(runs) if n not in dropped for slab in run]
        self.rest += (slab for number in sorted(dropped) for slab in runs[number])


def stacks_of(slabs: Sequence[Slab], widths: int, in_rows: bool) -> list[SlabStack]:
    """SlabStack each slab on the one before it, if no arrow parts them and their faces are equal.

    A stack has at most `widths` different numbers of channels. In a strip it may end in the slab
    of a pooling layer. `in_rows`, one for each resolution, it may take in a skip instead.
    """
    mains = _main_sources(slabs)
    uses = Counter(source for sources in mains.values() for source in sources)
    stack_of: dict[Slab, SlabStack] = {}
    for slab in slabs:
        free = [
            stack_of[s]
            for s in mains[slab]
            if uses[s] == 1 and (_repeats(s, slab) or not s.is_result)
        ]
        if len(mains[slab]) > 1:
            free = [stack for stack in free if in_rows and _has_just_risen(stack)]
        stack = next(
            (s for s in free if _may_take(s, slab, widths, not in_rows)), None
        ) or SlabStack([])
        stack.slabs.append(slab)
        feeding = dict.fromkeys([*stack.sources, *(stack_of[source] for source in slab.sources)])
        stack.sources = [source for source in feeding if source is not stack]
        stack_of[slab] = stack
    stacks = list(dict.fromkeys(stack_of.values()))
    for stack in stacks:
        stack.trim()
    return _in_order(stacks)


def _main_sources(slabs: Sequence[Slab]) -> dict[Slab, list[Slab]]:
    """The sources of each slab, but for those that all blocks of a run take alike.

    Such are an encoder's result in a decoder, and a bias that the first block hands to the rest.
    """
    mains: dict[Slab, list[Slab]] = {}
    shared: dict[Slab, set[Slab]] = {}
    for slab in slabs:
        like = [source for source in slab.sources if _repeats(source, slab)]
        before = max(like, key=lambda source: source.ops[0], default=None)
        known = shared[before] if before else set()
        mains[slab] = [source for source in slab.sources if source is before or source not in known]
        shared[slab] = {*known, *slab.sources}
    return mains


def _repeats(first: Slab, second: Slab) -> bool:
    """Whether two slabs come from like blocks, or from two calls of one layer."""
    is_again = second.is_block or (bool(first.path) and first.path == second.path)
    return is_again and _kind(first) == _kind(second)


def _has_just_risen(stack: SlabStack) -> bool:
    area = prod(stack.size.space)
    return bool(stack.sources) and all(prod(s.size.space) < area for s in stack.sources)


def condensed(stacks: Sequence[SlabStack], most: int, in_rows: bool = False) -> list[SlabStack]:
    """At most `most` stacks, if the author's edits allow. Each shows the last tensor of several.

    Neighbours with the same face go together first, and then those that say the least. No two of
    one size stay apart, even where there is room for both, nor `in_rows` two with one face.
    """
    copies = {stack: SlabStack(list(stack.slabs), rest=list(stack.rest)) for stack in stacks}
    for stack, copy in copies.items():
        copy.sources = [copies[source] for source in stack.sources]
    left = list(copies.values())
    while pair := _siblings(left, _MOST_SIBLINGS) or _cheapest_pair(left):
        first, second = pair
        is_idle = first.slabs[-1].size == second.size or (in_rows and _only_forks(first, left))
        if len(left) <= most and not is_idle and first in second.sources:
            break
        if first.size.space == second.size.space and not first.pool:
            second.slabs = first.slabs + second.slabs
        else:
            second.rest += first.slabs
        second.rest += first.rest
        second.trim()
        second.sources = [
            s for s in dict.fromkeys(first.sources + second.sources) if s is not first
        ]
        left.remove(first)
        for other in left:
            other.sources = list(dict.fromkeys(second if s is first else s for s in other.sources))
        left = _in_order(left)
    return left


def _siblings(stacks: Sequence[SlabStack], most: int) -> tuple[SlabStack, SlabStack] | None:
    """Two of more than `most` stacks that would stand in one column, of one size if any are."""
    columns: dict[SlabStack, int] = {}
    for stack in stacks:
        columns[stack] = max((columns[source] + 1 for source in stack.sources), default=0)
    for column, count in Counter(columns.values()).items():
        members = (stack for stack in stacks if columns[stack] == column)
        pairs = combinations(members, 2) if count > most else ()
        if free := [(a, b) for a, b in pairs if _edits(a.slabs[-1]) == _edits(b.slabs[0])]:
            return min(free, key=lambda pair: pair[0].size != pair[1].size)
    return None


def _cheapest_pair(stacks: Sequence[SlabStack]) -> tuple[SlabStack, SlabStack] | None:
    """A stack, and one that it feeds by no other way than their arrow, so that no cycle forms."""
    users = Counter(source for stack in stacks for source in stack.sources)
    ancestors: dict[SlabStack, set[SlabStack]] = {}
    pairs = []
    for stack in stacks:
        further = set[SlabStack]().union(*(ancestors[source] for source in stack.sources))
        ancestors[stack] = further | set(stack.sources)
        for source in stack.sources:
            is_free = _is_free(source.slabs[-1], stack.slabs[0]) and source not in further
            is_same = prod(source.size.space) == prod(stack.size.space) and not source.pool
            # Any other stack that it feeds would seem to take the second one's tensor.
            if is_free and (is_same or users[source] == 1):
                weight = _weight(source.slabs) + _weight(stack.slabs) * is_same
                is_skip = users[source] > 1 and not _only_forks(source, stacks)
                cost = not is_same, is_skip, source.size != stack.size, weight
                pairs.append((cost, source, stack))
    return min(pairs, key=lambda pair: pair[0])[1:] if pairs else None


def _only_forks(source: SlabStack, stacks: Sequence[SlabStack]) -> bool:
    """Whether all that it feeds keeps its resolution, as the branches of one block do."""
    return all(prod(s.size.space) == prod(source.size.space) for s in stacks if source in s.sources)


def _in_order(stacks: Sequence[SlabStack]) -> list[SlabStack]:
    """Each after its sources, and otherwise as given."""
    done: dict[SlabStack, None] = {}
    todo = list(reversed(stacks))
    while todo:
        if waiting := [source for source in todo[-1].sources if source not in done]:
            todo += reversed(waiting)
        else:
            done[todo.pop()] = None
    return list(done)


def _weight(slabs: Sequence[Slab]) -> int:
    """How much some slabs say."""
    return sum(3 if s.is_block else s.family not in ("junction", "resample") for s in slabs)


def _may_take(stack: SlabStack, slab: Slab, widths: int, takes_pools: bool) -> bool:
    last = stack.slabs[-1]
    if stack.pool or not _is_free(last, slab):
        return False
    if slab.size.is_vector or last.size.is_vector:
        return _repeats(last, slab) or (widths > 1 and _kind(slab) == _kind(last))
    if slab.size.space != last.size.space:
        is_smaller = prod(slab.size.space) < prod(last.size.space)
        is_pool = slab.family == "resample" and slab.size.channels == last.size.channels
        return takes_pools and is_pool and is_smaller
    channels = {each.size.channels for each in (*stack.slabs, slab)}
    is_short = slab.size == last.size or len(stack.runs) < _MOST_RUNS
    is_alike = widths > 1 or not (slab.is_block or last.is_block) or _kind(slab) == _kind(last)
    return len(channels) <= widths and is_short and is_alike


def _is_free(first: Slab, second: Slab) -> bool:
    """Whether two slabs may share a stack. What an author has marked keeps its own."""
    return _edits(first) == _edits(second) and first.family != "input"


def _edits(slab: Slab) -> tuple[object, ...]:
    return slab.label, slab.note, slab.is_highlighted, slab.group


def _kind(slab: Slab) -> tuple[object, ...]:
    return slab.size, slab.family, slab.title[0], slab.is_block
