"""Conditions: values such as a timestep, which are computed at the side and feed many boxes.

Their arrows would hide the shape of the model, so each box that takes one is marked with a letter.
"""

from collections.abc import Sequence
from string import ascii_lowercase
from typing import NamedTuple

from msgspec.structs import replace

from sphinx_modelgraph.analysis.flow import reached
from sphinx_modelgraph.view.compose.contents import Contents, chain
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.figure import Arrow, Box
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.wiring import readers

# A condition feeds at least this many boxes, and this many layers with their repeats counted.
_LEAST_TAKERS, _LEAST_USES = 2, 3
# What takes more boxes or more of the model than this to compute is a tower.
_MOST_STEPS, _LARGEST_SHARE = 6, 0.2


class ConditionTag(NamedTuple):
    """`makers` holds `source` and all that it is computed from."""

    source: Item
    makers: frozenset[Item]
    takers: Sequence[Item]


def find_conditions(contents: Contents, context: ViewContext) -> list[ConditionTag]:
    """The conditions of a panel, the most used first."""
    level, consumers = contents.level, contents.level.consumers()
    place = {item: number for number, item in enumerate(level.sources)}
    found: dict[Item, ConditionTag] = {}

    def uses(item: Item) -> int:
        return sum(taker.count * taker.copies for taker in consumers[item])

    def joins_the_data(source: Item) -> bool:
        """Whether it meets other data before any layer takes it alone."""
        for taker in consumers[source]:
            others = (s for s in level.sources[taker] if s is not source and s not in found)
            if any(place[other] < place[taker] for other in others):
                return not _is_stream(source, taker, context)
            if context.costs.weights(taker) or _is_real(source, context):
                return False
        return False

    # Of two inputs that go to the same boxes, the first is the data.
    busy = [i for i in reversed(level.sources) if len(consumers[i]) >= _LEAST_TAKERS]
    for source in sorted(busy, key=uses, reverse=True):
        takers = consumers[source]
        if uses(source) < _LEAST_USES or any(t.is_pill or t.family == "junction" for t in takers):
            continue
        makers = frozenset(reached([source], level.sources.__getitem__))
        is_sealed = all(makers.issuperset(consumers[m]) for m in makers - {source, *found})
        if (
            is_sealed
            and joins_the_data(source)
            and _reaches_each_repeat(source, takers, context)
            and _is_small(makers, contents, context)
        ):
            found[source] = ConditionTag(source, makers, takers)
    return list(found.values())


def _reaches_each_repeat(source: Item, takers: Sequence[Item], context: ViewContext) -> bool:
    """Whether all repeats of a counted box read it. The data enters only the first of them."""
    repeats = [twin for taker in takers for twin in taker.twins]
    reading = readers(context.plumbing, source.results) if repeats else set()
    return all(not reading.isdisjoint(twin.ops) for twin in repeats)


def _is_real(source: Item, context: ViewContext) -> bool:
    return any(context.flow.result(outlet).is_real for outlet in source.results)


def _is_stream(source: Item, taker: Item, context: ViewContext) -> bool:
    """Whether a box gives back what it takes in the same shape, as a block does with its data."""
    ends = (*source.results[:1], *taker.results[:1])
    results = [context.flow.result(outlet) for outlet in ends]
    return len({(result.shape, result.dtype) for result in results}) == 1


def _is_small(makers: frozenset[Item], contents: Contents, context: ViewContext) -> bool:
    steps = [item for item in makers if not item.is_pill]
    if len(steps) > _MOST_STEPS or any(step.count > 1 for step in steps):
        return False
    regions = (region for step in steps for region in chain(contents.regions[step]))
    if any(region.count > 1 or region.block.is_named for region in regions):
        return False
    return sum(context.costs.share(step, contents.subject) for step in steps) <= _LARGEST_SHARE


def with_conditions(
    conditions: Sequence[ConditionTag], items: Sequence[Item], boxes: list[Box], arrows: list[Arrow]
) -> tuple[list[Box], list[Arrow]]:
    """The boxes with their letters, and the arrows with those of each condition left implied."""
    index = {item: number for number, item in enumerate(items)}
    boxes, letters = list(boxes), dict[int, str]()
    for condition in sorted(conditions, key=lambda condition: index[condition.source]):
        source = index[condition.source]
        letter = letters[source] = _letter(condition, list(letters.values()))
        boxes[source] = replace(boxes[source], gives=letter)
        for at in (index[maker] for maker in condition.makers):
            boxes[at] = replace(boxes[at], is_at_side=True)
        for at in (index[taker] for taker in condition.takers):
            boxes[at] = replace(boxes[at], takes=(*boxes[at].takes, letter))
    return boxes, [
        arrow._replace(kind="implied", label="") if arrow.source in letters else arrow
        for arrow in arrows
    ]


def _letter(condition: ConditionTag, taken: list[str]) -> str:
    """The initial of the one input that it comes from, or else "c", as papers have it."""
    inputs = [item for item in condition.makers if item.kind == "input"]
    name = (inputs[0] if len(inputs) == 1 else condition.source).path.rpartition(".")[2].lower()
    wishes = name if len(inputs) == 1 else f"c{name}"
    free = (c for c in wishes + ascii_lowercase if c in ascii_lowercase and c not in taken)
    return next(free, str(len(taken)))
