"""Lines up the parts of a fold's members, so that one box can stand for that part of each."""

from collections.abc import Hashable, Sequence
from difflib import SequenceMatcher

from msgspec.structs import replace

from sphinx_modelgraph.view.simplify.items import Item, combined, commonest
from sphinx_modelgraph.view.simplify.paths import joint_path

#: For each member of a fold, its item at one place, or None if it has none there.
Twins = Sequence[Item | None]


def aligned_parts(blocks: Twins) -> list[Twins]:
    """The parts of `blocks`, place by place and in running order.

    Two layers that are [norm, MLP] and [norm, experts] give three places: the norm of both, the
    MLP of the first, and the experts of the second.
    """
    parts = [(block.parts or [block]) if block else () for block in blocks]
    # The repeats of a pattern lie in one module, so their parts cannot have the same names.
    by_name = not all(block.is_group for block in blocks if block)
    spellings = [tuple(_key(part, by_name) for part in each) for each in parts]
    places: list[tuple[Hashable, object]] = []
    places_of: dict[tuple[Hashable, ...], list[object]] = {}
    for keys in dict.fromkeys(spellings):
        merged: list[tuple[Hashable, object]] = []
        own: list[object] = []
        matcher = SequenceMatcher(None, [key for key, _ in places], keys, autojunk=False)
        for change, start, stop, first, last in matcher.get_opcodes():
            new = [] if change == "equal" else [(key, object()) for key in keys[first:last]]
            merged += places[start:stop] + new
            own += (place for _, place in (places[start:stop] if change == "equal" else new))
        places, places_of[keys] = merged, own
    members = [
        dict(zip(places_of[keys], each, strict=True))
        for keys, each in zip(spellings, parts, strict=True)
    ]
    return _with_stand_ins([[member.get(place) for member in members] for _, place in places])


def _with_stand_ins(places: list[Twins]) -> list[Twins]:
    """An MLP that a few layers have in place of experts goes into the experts' box, as a line."""
    merged: list[Twins] = []
    for twins in places:
        if merged and (_stands_in(twins, merged[-1]) or _stands_in(merged[-1], twins)):
            twins = [one or other for one, other in zip(merged.pop(), twins, strict=True)]
        merged.append(twins)
    return merged


def _stands_in(rare: Twins, usual: Twins) -> bool:
    if any((one is None) == (other is None) for one, other in zip(rare, usual, strict=True)):
        return False
    few, many = ([twin for twin in twins if twin] for twins in (rare, usual))
    is_mlp = few[0].mechanism and few[0].family == "linear" and not few[0].is_named
    return bool(is_mlp and many[0].mechanism and few[0].path) and len(few) * 4 <= len(many)


def without_first_step(places: list[Twins]) -> list[Twins]:
    """The places of a loop, with what only its first step has put into what the others have.

    The first step runs the same code, but on a constant state, so it is simplified differently.
    """
    merged: list[Twins] = []
    pending: list[Item] = []
    for twins in places:
        first, *rest = twins
        if first and not any(rest):
            pending.append(first)
            continue
        if pending and first is None and rest[0]:
            ops = combined("group", pending)
            twins = [replace(rest[0], ops=ops.ops, entering=ops.entering), *rest]
            pending = []
        merged += [*([item, *[None] * len(rest)] for item in pending), twins]
        pending = []
    return merged + [[item, *[None] * (len(places[0]) - 1)] for item in pending]


def _key(item: Item, by_name: bool) -> Hashable:
    """What must agree for two items to share a box."""
    if item.mechanism:
        return item.kind, item.mechanism.title, item.count, item.marks
    name = item.path.rpartition(".")[2]
    what = item.type if item.is_block else item.structure
    return item.kind, what, name if by_name and not name[:1].isdigit() else "", item.marks


def standing_for(twins: Twins, is_in_loop: bool = False) -> Item:
    """The one item that stands for `twins`. A loop's first step, on a blank state, never does."""
    present = [twin for twin in twins if twin]
    if len(twins) == 1:
        return present[0]
    first = commonest(present[1:] if is_in_loop and twins[0] and present[1:] else present)
    return replace(
        first,
        ops=[op for twin in present for op in twin.ops],
        entering=[outlet for twin in present for outlet in twin.entering],
        path=joint_path([twin.path for twin in present]),
        twins=present,
        first=first,
        presence=tuple(twin is not None for twin in twins) if None in twins else (),
    )
