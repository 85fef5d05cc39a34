"""Passes that put neighbouring items of a level into one box."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import groupby, pairwise
from math import prod

from msgspec.structs import replace

from sphinx_modelgraph.analysis.families import junction_sign
from sphinx_modelgraph.analysis.flow import Flow, Outlet
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.view.simplify.items import Item, combined
from sphinx_modelgraph.view.simplify.wiring import Level

# The second is the order of pre-activation networks.
_ROWS = (
    ("conv", "norm", "activation"),
    ("norm", "activation", "conv"),
    ("conv", "activation", "norm"),
    ("linear", "norm", "activation"),
    ("conv", "norm"),
    ("conv", "activation"),
    ("linear", "activation"),
    ("norm", "activation"),
)
_LEADS = {row[0] for row in _ROWS}
_IN_ROWS = {family for row in _ROWS for family in row}
_SMALLEST_GROUP = 3
_MANY_JOINS = 5
# In operations.
_LONG_FUNCTION = 20


def fuse_rows(level: Level, flow: Flow, regions: Mapping[Item, object] | None = None) -> Level:
    """A convolution, norm and activation that feed nothing but each other become a row."""
    layers = {item: None for item in level.inner if item.family in _IN_ROWS and _may_fuse(item)}
    taken: set[Item] = set()
    merges = []
    for item in layers:
        if item.family not in _LEADS or item in taken:
            continue
        chain = [item]
        while len(chain) < 3 and len(users := level.consumers()[chain[-1]]) == 1:
            if users[0] not in layers or len(level.sources[users[0]]) != 1:
                break
            if users[0].layers[0].marks != item.layers[0].marks:
                break
            given, read = chain[-1].results, users[0].entering
            if given != read and _size(given, flow) != _size(read, flow):
                # A hidden slice lies between them.
                break
            if regions and (regions[item] != regions[users[0]] or item.twins):
                break
            chain.append(users[0])
        while len(chain) > 1:
            parts = [part for link in chain for part in link.layers]
            if tuple([part.family for part in parts]) in _ROWS:
                lead = next((link for link in chain if link.family in ("conv", "linear")), item)
                row = combined("row", chain, lead.path, lead.family)
                row.parts = parts
                merges.append((chain, row))
                taken.update(chain)
                break
            chain.pop()
    return level.merged(merges)


def _size(outlets: Sequence[Outlet], flow: Flow) -> int:
    """The number of elements in the largest of some tensors."""
    return max((prod(flow.result(outlet).shape or ()) for outlet in outlets), default=0)


def _may_fuse(item: Item) -> bool:
    needs_own_box = item.is_named or bool(item.mechanism and item.mechanism.lines)
    return item.kind in ("op", "layer", "row") and not needs_own_box


def fuse_sums(level: Level, plumbing: Plumbing) -> Level:
    """A running total is one junction with many terms, which leaves the terms free to fold."""

    def is_sum(item: Item) -> bool:
        is_add = plumbing.flow.program.steps[item.ops[0]].name == "add"
        return is_add and len(level.sources[item]) == len(item.entering) == 2

    sums = [item for item in level.sources if item.family == "junction" and is_sum(item)]
    if len(sums) < 2:
        return level
    consumers = level.consumers()
    totals: dict[Item, list[Item]] = {}
    for item in sums:
        partial = (s for s in level.sources[item] if s in totals and consumers[s] == [item])
        totals[item] = totals.pop(next(partial, item), [])
        totals[item].append(item)
    return level.merged(
        (adds, replace(combined("op", adds, family="junction"), parts=()))
        for adds in totals.values()
        if len(adds) > 1
    )


def fuse_joins(level: Level, flow: Flow, regions: Mapping[Item, object]) -> Level:
    """Where many blocks each begin by concatenating several results, the concat joins its block."""
    merges = []
    for item in level.inner:
        is_concat = item.is_op and junction_sign(flow.program.steps[item.ops[0]]) == "concat"
        if is_concat and len(level.consumers()[item]) == 1 and not (item.twins or item.scope):
            (block,) = level.consumers()[item]
            if block.is_block and regions[item] is regions[block]:
                merges.append((item, block))
    if len(merges) < _MANY_JOINS or len({block for _, block in merges}) < len(merges):
        return level

    def joined(concat: Item, block: Item) -> Item:
        both = combined("block", [concat, block])
        return replace(block, ops=both.ops, entering=both.entering, first=block, is_joined=True)

    return level.merged(([concat, block], joined(concat, block)) for concat, block in merges)


def group_by_result(level: Level) -> Level:
    """Where every result mixes several streams, all that serves just one result is a group.

    HRNet's modules then show one box for each branch and one for each fused resolution.
    """
    serves: dict[Item, set[Item]] = {item: set() for item in level.sources}
    for item, sources in reversed(level.sources.items()):
        for source in sources:
            serves[source] |= serves[item] or {item}
    own: dict[Item, list[Item]] = defaultdict(list)
    for item in level.inner:
        if len(serves[item]) == 1:
            own[next(iter(serves[item]))].append(item)
    ends = [item for item in level.sources if item.kind == "output"]
    mixed = [{s for part in own[end] for s in level.sources[part]} - {*own[end]} for end in ends]
    if len(ends) < 2 or not all(len(sources) > 1 for sources in mixed):
        return level
    return level.merged((parts, combined("group", parts)) for parts in own.values() if parts[1:])


def group_loose_ops(
    level: Level, flow: Flow, regions: Mapping[Item, object], only_long_functions: bool = False
) -> Level:
    """Each run of operations between two modules becomes a group, or one for each function."""
    merges: list[tuple[list[Item], Item]] = []
    inner = level.inner
    loose = set(filter(is_loose, inner))
    if len(loose) < 2:
        return level
    # A function that holds the whole level tells nothing apart.
    is_all_loose = len(loose) == len(inner)
    depth = len(flow.shared_via(op for item in inner for op in item.ops)) if is_all_loose else 0

    def place(item: Item) -> tuple[object, tuple[str, ...]] | None:
        if item not in loose or item.twins:
            return None
        return regions.get(item), flow.shared_via(item.ops)[depth : depth + 1]

    for key, group in groupby(inner, place):
        run = list(group)
        if key is None or not 1 < len(run) < len(inner):
            continue
        is_long = sum(len(item.ops) for item in run) >= _LONG_FUNCTION and not is_all_loose
        if (key[1] and is_long) if only_long_functions else (key[1] or len(run) >= _SMALLEST_GROUP):
            pieces = [run] if key[1] else _connected(run, level)
            merges += ((piece, combined("group", piece)) for piece in pieces if piece[1:])
    return level.merged(merges)


def _connected(run: list[Item], level: Level) -> list[list[Item]]:
    """The pieces of `run` that have nothing to do with each other."""
    piece_of: dict[Item, list[Item]] = {}
    for item in run:
        joined = {id(piece_of[s]): piece_of[s] for s in level.sources[item] if s in piece_of}
        first, *others = sorted(joined.values(), key=len, reverse=True) or [[]]
        for member in [*(member for other in others for member in other), item]:
            first.append(member)
            piece_of[member] = first
    pieces: dict[int, list[Item]] = defaultdict(list)
    for item in run:
        pieces[id(piece_of[item])].append(item)
    return list(pieces.values())


def is_loose(item: Item) -> bool:
    """Whether an item holds no module."""
    return item.scope is None and item.mechanism is None and all(map(is_loose, item.parts))


def group_evenly(level: Level, most: int, kept: Container[Item]) -> Level:
    """Cut a level into about `most` groups, near even places where few edges cross.

    Items that are `kept` stay out of the groups.
    """
    inner = level.inner
    position = {item: index for index, item in enumerate(inner)}
    change = [0] * (len(inner) + 1)
    for item, users in level.consumers().items():
        if item in position and users:
            change[position[item] + 1] += 1
            change[max(position.get(user, len(inner) - 1) for user in users) + 1] -= 1
    crossing = [0]
    for step in change[1:]:
        crossing.append(crossing[-1] + step)
    size = len(inner) / most
    cuts = {0, len(inner)}
    for number in range(1, most):
        ideal = number * size
        near = range(max(1, round(ideal - size / 2)), min(len(inner), round(ideal + size / 2) + 1))
        cuts.add(min(near, key=lambda cut: (crossing[cut], abs(cut - ideal)), default=0))
    cuts.update(at + side for item, at in position.items() if item in kept for side in (0, 1))
    edges = sorted(cuts)
    runs = [inner[start:stop] for start, stop in pairwise(edges)]
    return level.merged((run, combined("group", run)) for run in runs if 1 < len(run) < len(inner))
