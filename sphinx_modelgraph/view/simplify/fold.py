"""The pass that turns repeats into one item."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from enum import IntEnum
from functools import cache

from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.view.simplify.items import Item, FoldOrder, combined
from sphinx_modelgraph.view.simplify.wiring import Level

_LONGEST_PERIOD = 200
_LABEL_FACTS = ("kernel_size", "stride", "in_features")


class Tolerance(IntEnum):
    """How far the output shapes of a fold's members may differ."""

    #: Not at all, so that each stage of a network keeps its box.
    NONE = 0
    ONE_AXIS = 1
    ANY = 2


def fold_repeats(
    level: Level,
    flow: Flow,
    tolerance: Tolerance = Tolerance.NONE,
    regions: Mapping[Item, object] | None = None,
) -> Level:
    """Fold single items first, then longer patterns. No fold crosses between `regions`."""
    # A long pattern that need not even keep its skips would be no pattern to a reader.
    for longest in (1, 2 if tolerance == Tolerance.ANY else _LONGEST_PERIOD):
        if len(level.sources) < 4:
            break
        folder = _Folder(level, flow, tolerance, regions or {})
        if not folder.has_repeats:
            break
        level = level.merged(folder.folds(longest))
    return level


class _Folder:
    """Finds runs in which a pattern of items comes again and again."""

    def __init__(
        self, level: Level, flow: Flow, tolerance: Tolerance, regions: Mapping[Item, object]
    ) -> None:
        self.level, self.flow, self.tolerance = level, flow, tolerance
        self.items = level.inner
        self.keys = [(self._key(item), regions.get(item)) for item in self.items]
        self.places: dict[Hashable, list[int]] = defaultdict(list)
        for index, key in enumerate(self.keys):
            self.places[key].append(index)
        self.has_repeats = len(self.places) < len(self.items)

    def folds(self, longest: int) -> list[tuple[Sequence[Item], Item]]:
        self.consumers = self.level.consumers()
        self.position = {item: index for index, item in enumerate(self.items)}
        merges: list[tuple[Sequence[Item], Item]] = []
        start = 0
        while start < len(self.items):
            period, count = 1, 1
            places = self.places[self.keys[start]]
            first = bisect_right(places, start)
            for again in places[first : bisect_right(places, start + longest)]:
                if count > 1 and again - start < period * count and (again - start) % period == 0:
                    continue
                found = self._count(start, again - start)
                if found > 1 and found * (again - start) > period * count:
                    period, count = again - start, found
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
        return min(starts, key=cut)

    def _key(self, item: Item) -> Hashable:
        """What must be equal in the members of a fold."""
        if item.opened:
            return item.exact
        if self.tolerance and item.kind == "fold" and item.order == "series":
            item = item.parts[-1]
        shape = self.flow.result(item.results[0]).shape if item.results else None
        size = len(shape or ()) if self.tolerance else shape
        if item.kind == "block":
            return item.type, size
        if item.kind in ("layer", "row") and self.tolerance < Tolerance.ANY:
            layers = [part.scope.module for part in item.parts or [item] if part.scope]
            facts = tuple(layer.facts.get(name) for layer in layers for name in _LABEL_FACTS)
            return item.structure, size, facts
        return item.structure, size

    def _count(self, start: int, period: int) -> int:
        """How often the `period` items at `start` come in a row; 1 if that is not worth a fold."""
        count = 1
        while self._repeats(start, period, count):
            count += 1
        if count == 1:
            return 1
        while count > 1 and not self._ends_alike(start, period, count):
            count = min(count - 1, _LONGEST_PERIOD // 4)
        unit = self.items[start : start + period]
        has_block = any(item.kind in ("block", "fold") for item in unit)
        is_one_layer = period == 1 and unit[0].kind in ("layer", "row")
        return count if count > 2 or has_block or is_one_layer else 1

    def _repeats(self, start: int, period: int, number: int) -> bool:
        """Whether the pattern comes once more, wired and fed as before."""
        here = start + period * number
        # The last key alone rules out most periods.
        if here + period > len(self.keys) or self.keys[here + period - 1] != self.keys[here - 1]:
            return False
        if self.keys[here : here + period] != self.keys[start : start + period]:
            return False
        unit = self.items[start : start + period]
        outside = {s for item in unit for s in self.level.sources[item]}
        for offset, first in enumerate(unit):
            before, item = self.items[here - period + offset], self.items[here + offset]
            if not self._alike(before, item):
                return False
            if self._within(first, start, period) != self._within(item, here, period):
                return False
            for source in self.level.sources[item]:
                is_new = self.position.get(source, -1) < start and source not in outside
                if is_new and self.tolerance < Tolerance.ANY:
                    return False
        if number > 1:
            return self._is_fed(here, period) == self._is_fed(start + period, period)
        return self._is_fed(here, period) or self._are_twins(unit, self.items[here : here + period])

    def _within(self, item: Item, start: int, period: int) -> set[int]:
        offsets = (self.position.get(source, -1) - start for source in self.level.sources[item])
        return {offset for offset in offsets if 0 <= offset < period}

    def _is_fed(self, start: int, period: int) -> bool:
        """Whether the repetition at `start` takes something from the one before."""
        unit = self.items[start : start + period]
        return any(self._within(item, start - period, period) for item in unit)

    def _are_twins(self, one: list[Item], other: list[Item]) -> bool:
        """Whether two parallel branches are copies, like heads, and not merely similar."""
        is_lax = self.tolerance > Tolerance.NONE
        return all(
            a.path == b.path or ((is_lax or a.exact == b.exact) and _stem(a.path) == _stem(b.path))
            for a, b in zip(one, other, strict=True)
        )

    def _alike(self, before: Item, item: Item) -> bool:
        if self.tolerance == Tolerance.ONE_AXIS and before.results and item.results:
            one, other = (self.flow.result(each.results[0]).shape or () for each in (before, item))
            if sum(a != b for a, b in zip(one, other, strict=False)) > 1:
                return False
        if self.tolerance:
            before, item = (i.parts[-1] if i.kind == "fold" else i for i in (before, item))
        if _stem(before.path) != _stem(item.path):
            return item.kind == "block" and before.exact == item.exact
        if item.kind != "block" or before.structure == item.structure:
            return True
        if len({any(p.family == "attention" for p in each.walk()) for each in (before, item)}) > 1:
            return False
        layers = [{p.type for p in each.walk() if p.kind == "layer"} for each in (before, item)]
        names = [{_own_name(part, each) for part in each.unwrapped()} for each in (before, item)]
        return all(len(a & b) * 2 >= len(a | b) for a, b in (layers, names))

    def _ends_alike(self, start: int, period: int, count: int) -> bool:
        """Whether every member feeds the same items outside, so that no skip is folded away."""
        if self.tolerance == Tolerance.ANY:
            return True
        stop = start + period * count
        exits = [
            {
                user
                for item in self.items[begin : begin + period]
                for user in self.consumers[item]
                if self.position.get(user, stop) >= stop
            }
            for begin in range(start, stop, period)
        ]
        if not self._is_fed(start + period, period):
            return all(each == exits[0] for each in exits)
        return all(each == exits[0] for each in exits[:-1]) and exits[0] <= exits[-1]

    def _fold(self, run: list[Item], period: int) -> Item:
        start = self.position[run[0]]
        order: FoldOrder = "series" if self._is_fed(start + period, period) else "parallel"
        members = []
        if period > 1:
            members = [combined("group", run[i : i + period]) for i in range(0, len(run), period)]
        else:
            for item in run:
                is_stack = item.kind == "fold" and item.order == order
                if is_stack and (self.tolerance or not item.whole):
                    members += item.parts
                else:
                    members.append(item.whole if item.kind == "fold" and item.whole else item)
        path = _joint_path(run if period > 1 else members, self.flow)
        fold = combined("fold", members, path, members[-1].family)
        fold.order = order
        if order == "series" and len(members) > 2:
            sources = {s for item in run[-period:] for s in self.level.sources[item]}
            feeding = {(self.position.get(s, -1) - start) // period for s in sources}
            if feeding.issuperset(range(len(run) // period - 1)) and len(run) > 2 * period:
                fold.order = "dense"
        return fold


@cache
def _stem(path: str) -> str:
    """A path without its numbering: "layer1.0" and "layer2.3" are siblings, as are 4a and 4b."""
    return re.sub(r"\d+(?:[a-z]\b)?(?:–\d+)?", "#", path)


def _own_name(part: Item, block: Item) -> str:
    name = part.path.removeprefix(f"{block.path}.")
    return f"{_stem(name)} {part.type if name[:1].isdigit() else ''}"


def _joint_path(run: Sequence[Item], flow: Flow) -> str:
    """A short name for several siblings: "layers", "features.2–5" or "conv1–3"."""
    paths = list(dict.fromkeys(item.path for item in run if item.path))
    if len(paths) <= 1:
        return "".join(paths)
    (parent, _, first), (other, _, last) = paths[0].rpartition("."), paths[-1].rpartition(".")
    prefix = f"{parent}." if parent else ""
    if parent != other:
        pattern = r"((?:[^.]+\.)*?)(\d+)\.\S* \1(?!\2\.)(\d+)\.\S*"
        if entries := re.fullmatch(pattern, f"{paths[0]} {paths[-1]}"):
            # Parts of several entries of one list.
            return f"{entries[1]}{entries[2]}–{entries[3]}"
        return f"{paths[0]} … {paths[-1]}"
    if first[:1].isdigit() and last[:1].isdigit():
        is_last = last.isdigit() and f"{prefix}{int(last) + 1}" not in flow.modules
        if parent and first == "0" and is_last:
            return parent
        return f"{prefix}{first.partition('–')[0]}–{last.rpartition('–')[2]}"
    if _stem(first) == _stem(last) and (number := re.search(r"\d+[a-z]?$", last)):
        stem = last[: number.start()]
        if first.startswith(stem):
            return f"{prefix}{first.partition('–')[0]}–{number[0]}"
    return f"{prefix}{first}{', ' if len(paths) == 2 else ' … '}{last}"
