"""The pass that turns repeats into one item."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import groupby

from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.periods import Periods
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.view.simplify.items import FoldOrder, Item, combined, typical
from sphinx_modelgraph.view.simplify.paths import siblings_path, stem_of
from sphinx_modelgraph.view.simplify.wiring import Level, readers

_LONGEST_PERIOD = 200
_MOST_SIDE_BY_SIDE = 3
_LABEL_FACTS = ("kernel_size", "stride", "in_features")


class Tolerance(IntEnum):
    """How far the output shapes of a fold's members may differ."""

    #: Not at all, so that each stage of a network keeps its box.
    NONE = 0
    ONE_AXIS = 1
    ANY = 2


def fold_repeats(
    level: Level,
    plumbing: Plumbing,
    tolerance: Tolerance = Tolerance.NONE,
    regions: Mapping[Item, object] | None = None,
) -> Level:
    """Fold single items first, then longer patterns. No fold crosses between `regions`."""
    folder = None
    # A long pattern that need not even keep its skips would be no pattern to a reader.
    for longest in (1, 2 if tolerance == Tolerance.ANY else _LONGEST_PERIOD):
        if len(level.sources) < 4:
            break
        if folder is None or folder.level is not level:
            folder = _Folder(level, plumbing, tolerance, regions or {})
        if not folder.periods.has_repeats:
            break
        level = level.merged(folder.folds(longest))
    return level


class _Folder:
    """Finds runs in which a pattern of items comes again and again."""

    def __init__(
        self, level: Level, plumbing: Plumbing, tolerance: Tolerance, regions: Mapping[Item, object]
    ) -> None:
        self.level, self.plumbing, self.tolerance = level, plumbing, tolerance
        self.flow, self.items = plumbing.flow, level.inner
        self.mixed = _mixed_stacks(self.items)
        self._outside: dict[tuple[int, int], set[Item]] = {}
        self._reapplied = self._find_reapplied()
        self.periods = Periods(
            [(self._key(item), typical(item).marks, regions.get(item)) for item in self.items]
        )

    def folds(self, longest: int) -> list[tuple[Sequence[Item], Item]]:
        self.consumers = self.level.consumers()
        self.position: dict[Item | int, int] = {
            item: index for index, item in enumerate(self.items)
        }
        merges: list[tuple[Sequence[Item], Item]] = []
        start = 0
        while start < len(self.items):
            period, count = 1, 1
            for length in self.periods.at(start, longest):
                if count > 1 and length < period * count and length % period == 0:
                    continue
                found = self._count(start, length)
                if found > 1 and found * length > period * count:
                    period, count = length, found
            if count > 1:
                start = self._best_start(start, period, count)
                run = self.items[start : start + period * count]
                merges.append((run, self._fold(run, period)))
            start += period * count
        return merges

    def _best_start(self, start: int, period: int, count: int) -> int:
        """Of the places at which the same pattern could begin, that which cuts the fewest edges."""

        def cut(at: int) -> int:
            second = self.items[at + period : at + 2 * period]
            return sum(len(self._within(item, at, period)) for item in second)

        starts = [start]
        while len(starts) < period and self._count(starts[-1] + 1, period) == count:
            starts.append(starts[-1] + 1)
        # A sum ends a pattern more naturally than it begins one.
        return min(starts, key=lambda at: (cut(at), self.items[at].family == "junction"))

    def _key(self, item: Item) -> Hashable:
        """What must be equal in the members of a fold."""
        if item.twins:
            # It is already counted by the frame around it, even if only one repeat has it.
            return item
        if item.opened or (item.mechanism and item.count > 1):
            return item.exact
        if item in self._reapplied:
            return item.path, item.structure
        if self.tolerance and item.is_fold and item.order == "series":
            item = item.parts[-1]
        shape = self._returned_shape(item)
        size = len(shape or ()) if self.tolerance else shape
        if item.is_block:
            kind = item.mechanism.title if item.mechanism else item.type
            return _list_of(item) if item in self.mixed else kind, size
        if item.is_step and self.tolerance < Tolerance.ANY:
            layers = [part.scope.module.facts for part in item.parts or [item] if part.scope]
            facts = tuple([layer.get(name) for layer in layers for name in _LABEL_FACTS])
            return item.structure, size, facts
        return item.structure, size

    def _returned_shape(self, item: Item) -> tuple[int, ...] | None:
        """The shape of an item's first result, even that of a last block which nothing reads."""
        if not item.results:
            return None
        if item.is_block and item.scope and item.scope.is_call and item.scope.call.outputs[1:]:
            returned = list(map(self.flow.outlet, item.scope.call.outputs))
            if item.results[0] in returned[1:]:
                return self.flow.result(returned[0]).shape
        return self.flow.result(item.results[0]).shape

    def _find_reapplied(self) -> set[Item]:
        """The items that have weights and run at several sizes, as a head does on each scale."""
        by_path: dict[str, list[Item]] = defaultdict(list)
        for item in self.items:
            if item.path:
                by_path[item.path].append(item)

        def shape(item: Item) -> tuple[int, ...]:
            return (self.flow.result(item.results[0]).shape or ()) if item.results else ()

        return {
            item
            for items in by_path.values()
            if len(items) > 1 and len(set(map(shape, items))) > 1
            for item in items
            if item.is_row or ((scope := (item.whole or item).scope) and scope.is_call)
            if any(map(self.flow.weights_used, item.ops))
        }

    def _count(self, start: int, period: int) -> int:
        """How often the `period` items at `start` come in a row; 1 if that is not worth a fold."""
        count = self._count_with_same_exits(start, period)
        if count == 1:
            return 1
        unit = self.items[start : start + period]
        if (
            period == 1
            and unit[0].is_op
            and count <= _MOST_SIDE_BY_SIDE
            and not self._is_fed(start + 1, 1)
        ):
            # A few pieces of one tensor, such as Q, K and V, say more side by side.
            return 1
        has_block = any(item.is_block or item.is_fold for item in unit)
        is_one_layer = period == 1 and unit[0].is_step
        return count if count > 2 or has_block or is_one_layer else 1

    def _count_with_same_exits(self, start: int, period: int) -> int:
        """The most repeats that all feed the same items outside, so that no skip is folded away.

        The last of a series may feed more. A reader that only some repeats have must be inside.
        """
        end = self.periods.end(start, period)
        if end < start + 2 * period or not self._repeats(start, period, 1):
            return 1
        is_series = self._is_fed(start + period, period)
        before = self._readers(start, period, is_series)
        count, furthest = 1, -1
        for number in range(1, (end - start) // period):
            if furthest >= end or (number > 1 and not self._repeats(start, period, number)):
                break
            here = start + number * period
            now = self._readers(here, period, is_series)
            lost, gained = (
                max((self.position.get(reader, end) for reader in odd), default=-1)
                for odd in (before - now, now - before)
            )
            if max(furthest, lost, -1 if is_series else gained) < here + period:
                count = number + 1
            before, furthest = now, max(furthest, lost, gained)
        return count

    def _readers(self, start: int, period: int, is_series: bool) -> set[Item | int]:
        """The items that the repetition at `start` feeds, and the operations beyond the level."""
        return {
            reader
            for item in self.items[start : start + period]
            for user in self.consumers[item]
            for reader in (self._behind(user, item) if is_series else [user])
        }

    def _repeats(self, start: int, period: int, number: int) -> bool:
        """Whether a repetition with the same keys is also wired and fed as the one before."""
        here = start + period * number
        if not self._alike(self.items[here - period], self.items[here]):
            return False
        unit = self.items[start : start + period]
        outside = self._sources_of(start, period)
        for offset, first in enumerate(unit):
            before, item = self.items[here - period + offset], self.items[here + offset]
            if not self._alike(before, item) or (period > 1 and before.count != item.count):
                return False
            if self._within(first, start, period) != self._within(item, here, period):
                return False
            for source in self.level.sources[item]:
                is_new = self.position.get(source, -1) < start and source not in outside
                if is_new and self.tolerance < Tolerance.ANY and not self._is_turn(source, item):
                    return False
        if number > 1:
            return self._is_fed(here, period) == self._is_fed(start + period, period)
        return self._is_fed(here, period) or self._are_twins(unit, self.items[here : here + period])

    def _is_turn(self, source: Item, item: Item) -> bool:
        """Whether `source` is an input that each repeat has of its own: its cache, or its scale."""
        if not source.is_pill:
            return False
        return item in self._reapplied or all(self._is_own(op, item) for op, _ in source.results)

    def _sources_of(self, start: int, period: int) -> set[Item]:
        if (start, period) not in self._outside:
            unit = self.items[start : start + period]
            self._outside = {(start, period): {s for i in unit for s in self.level.sources[i]}}
        return self._outside[start, period]

    def _within(self, item: Item, start: int, period: int) -> set[int]:
        offsets = (self.position.get(source, -1) - start for source in self.level.sources[item])
        return {offset for offset in offsets if 0 <= offset < period}

    def _is_fed(self, start: int, period: int) -> bool:
        """Whether the repetition at `start` takes something from the one before."""
        unit = self.items[start : start + period]
        return any(self._within(item, start - period, period) for item in unit)

    def _are_twins(self, one: list[Item], other: list[Item]) -> bool:
        """Whether two parallel branches are copies, like heads, and not merely similar."""

        def are_twins(a: Item, b: Item) -> bool:
            is_listed = a.path.rpartition(".")[2].isdigit() and a.structure == b.structure
            is_alike = self.tolerance > Tolerance.NONE or is_listed or a.exact == b.exact
            return a.path == b.path or (is_alike and stem_of(a.path) == stem_of(b.path))

        return all(map(are_twins, one, other))

    def _alike(self, before: Item, item: Item) -> bool:
        if before.path == item.path and item in self._reapplied:
            return True
        if self.tolerance and len(before.results) != len(item.results):
            return False
        # Only layers make a stage. Loose operations may work on crops of any size.
        is_stage = item.path or item.is_group or item.is_fold
        if self.tolerance == Tolerance.ONE_AXIS and is_stage and before.results and item.results:
            one, other = (self.flow.result(each.results[0]).shape or () for each in (before, item))
            if sum(a != b for a, b in zip(one, other, strict=False)) > 1:
                return False
        if self.tolerance:
            before, item = (i.parts[-1] if i.is_fold else i for i in (before, item))
        if stem_of(before.path) != stem_of(item.path):
            return item.is_block and before.exact == item.exact
        if not item.is_block or before.structure == item.structure:
            return True
        if item in self.mixed or (_list_of(item) and self._keeps_shape(before, item)):
            return True
        if len({any(p.family == "attention" for p in each.walk()) for each in (before, item)}) > 1:
            return False
        layers = [{p.type for p in each.walk() if p.is_layer} for each in (before, item)]
        are_lists = all(b.is_container and any(p.is_block for p in b.parts) for b in (before, item))
        if are_lists and item.path.rpartition(".")[2].isdigit():
            # The entries of a flat list have only numbers for names.
            return len(layers[0] & layers[1]) * 2 >= len(layers[0] | layers[1])
        names = [{_own_name(part, each) for part in each.unwrapped()} for each in (before, item)]
        return all(len(a & b) * 2 >= len(a | b) for a, b in (layers, names))

    def _keeps_shape(self, *blocks: Item) -> bool:
        """Whether each block returns the shape that it takes, as the layers of a stack do."""
        return all(
            self.flow.result(block.results[0]).shape
            in {self.flow.result(outlet).shape for outlet in block.entering}
            for block in blocks
            if block.results
        )

    def _behind(self, user: Item, item: Item) -> list[Item | int]:
        """Who reads `item` through `user`. One returned list may go to many different layers."""
        if user.kind != "output" or user.ops:
            return [user]
        taken = [outlet for outlet in user.results if self._of(outlet) is item]
        found = [op for op in readers(self.plumbing, taken) if op not in self._owner]
        found = [op for op in found if not self._is_own(op, item)]
        if len(user.results) == 1:
            return [user] * bool(found)
        return [op if self.flow.nodes[op].kind == "op" else user for op in found]

    def _is_own(self, op: int, item: Item) -> bool:
        """Whether an operation is in another call of an item's module, which keeps its cache."""
        return bool(item.path) and f"{self.flow.nodes[op].module}.".startswith(f"{item.path}.")

    def _of(self, outlet: Outlet) -> Item | None:
        """The item whose result reaches `outlet` through plumbing."""
        op = outlet[0]
        while op not in self._owner and self.flow.operands[op]:
            op = self.flow.operands[op][0][0]
        return self._owner.get(op)

    @cached_property
    def _owner(self) -> dict[int, Item]:
        return {op: item for item in self.items for op in item.ops}

    def _fold(self, run: list[Item], period: int) -> Item:
        start = self.position[run[0]]
        order: FoldOrder = "series" if self._is_fed(start + period, period) else "parallel"
        members = []
        if period > 1:
            members = [combined("group", run[i : i + period]) for i in range(0, len(run), period)]
        else:
            for item in run:
                is_stack = item.is_fold and item.order == order and not item.mechanism
                if is_stack and (self.tolerance or not item.whole):
                    members += item.parts
                else:
                    members.append(item.whole if item.is_fold and item.whole else item)
        named = run if period > 1 else members
        # A row goes by its first layer, but a range of rows must take in all of theirs.
        paths = [p.path for item in named for p in ([item] if item.whole else item.layers)]
        is_numbered = all(path.rpartition(".")[2].isdigit() for path in paths if path)
        path = siblings_path(paths if is_numbered else [i.path for i in named], self.flow.modules)
        fold = combined("fold", members, path, members[-1].family)
        fold.order = order
        if order == "series" and len(members) > 2:
            sources = {s for item in run[-period:] for s in self.level.sources[item]}
            feeding = {(self.position.get(s, -1) - start) // period for s in sources}
            if feeding.issuperset(range(len(run) // period - 1)) and len(run) > 2 * period:
                fold.order = "dense"
        return fold


def _own_name(part: Item, block: Item) -> str:
    name = part.path.removeprefix(f"{block.path}.")
    return f"{stem_of(name)} {part.type if name[:1].isdigit() else ''}"


def _list_of(item: Item) -> str:
    """The path of the list that a block is an entry of, or ""."""
    parent, _, name = item.path.rpartition(".")
    return f"{parent}." if item.is_block and name.isdigit() and not item.is_container else ""


def _mixed_stacks(items: Sequence[Item]) -> set[Item]:
    """The entries of lists in which classes take turns, as attention and Mamba layers do.

    Such a list is one stack of layers, so its count must be that of all its entries.
    """
    mixed: set[Item] = set()
    if len({item.type for item in items if item.is_block}) < 2:
        return mixed
    for name, group in groupby(items, _list_of):
        entries = list(group)
        turns = [kind for kind, _ in groupby(entry.type for entry in entries)]
        if name and len(turns) > len(set(turns)) and all(map(_is_residual, entries)):
            mixed.update(entries)
    return mixed


def _is_residual(block: Item) -> bool:
    return not block.mechanism and any(part.family == "junction" for part in block.walk())
