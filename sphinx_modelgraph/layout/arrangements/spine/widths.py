"""The widths of cards: the same along a chain, as far as that leaves the diagram slim."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from sphinx_modelgraph.layout.arrangements.spine.across import Across, place_across
from sphinx_modelgraph.layout.arrangements.spine.arrivals import Arrival, Plan
from sphinx_modelgraph.layout.arrangements.spine.sizes import Sizes

# Cards that line up are worth this share of a diagram's width, and this many pixels more.
_SHARE, _PIXELS = 0.05, 22


def tidy_widths(
    plan: Plan, arrivals: Sequence[Arrival], sizes: Sizes, width: float
) -> tuple[list[int], Across]:
    """The width of each box, and the x of everything with those widths."""
    natural = [size.across for size in sizes.boxes]
    slimmest = place_across(plan, arrivals, sizes, natural, {})
    limit = max(slimmest.width, min(width, slimmest.width * (1 + _SHARE) + _PIXELS))
    tried = [natural]
    for groups in _groupings(plan):
        widths = list(natural)
        for group in groups:
            most = max((widths[box] for box in group), default=0)
            for box in group:
                widths[box] = most
        if widths not in tried:
            tried.append(widths)
            if (across := place_across(plan, arrivals, sizes, widths, {})).width <= limit:
                return widths, across
    return natural, slimmest


def _groupings(plan: Plan) -> Iterator[list[list[int]]]:
    """Sets of cards that could have one width, from the tidiest choice to the slimmest."""
    network, of_box = plan.network, plan.tracks.of_box
    cards = {box for box, each in enumerate(network.boxes) if each.form == "card"}
    branches = (branch for parallel in plan.chains.parallels for branch in parallel)
    branch_of = {box: number for number, branch in enumerate(branches) for box in branch}

    def by(*traits: Callable[[int], object]) -> list[list[int]]:
        groups: dict[object, list[int]] = defaultdict(list)
        for box in sorted(cards):
            key = of_box[box], branch_of.get(box), *(trait(box) for trait in traits)
            groups[key].append(box)
        return list(groups.values())

    def company(box: int) -> object:
        """The tracks that have a box in the same row."""
        return frozenset(of_box[other] for other in plan.boxes_in[plan.rows.of_box[box]])

    parallels = (chain.from_iterable(each) for each in reversed(plan.chains.parallels))
    yield [*([box for box in boxes if box in cards] for boxes in parallels), *by()]
    yield by()
    yield by(network.around.__getitem__)
    yield by(network.around.__getitem__, company)
