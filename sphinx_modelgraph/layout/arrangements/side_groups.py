"""Places what computes a panel's conditions beside the rest, so that it bends nothing."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from sphinx_modelgraph.layout.arrangements.diagram import Diagram
from sphinx_modelgraph.layout.scene import Rect
from sphinx_modelgraph.layout.text.cards import Card
from sphinx_modelgraph.view.figure import Panel

_GAP = 16
# Width is scarcer than height, since other panels stand beside this one.
_COST_OF_WIDTH = 2.5

#: Whether the diagram becomes too wide, how much it grows, and how far right the group stands.
_Cost = tuple[bool, float, float]
Arrangement = Callable[[Panel, Sequence[Card], float], Diagram]


def main_part(panel: Panel) -> Panel:
    """The panel without the boxes that stand at the side."""
    if not any(box.is_at_side for box in panel.boxes):
        return panel
    return panel.only([at for at, box in enumerate(panel.boxes) if not box.is_at_side])


def arrange_with_side_groups(
    panel: Panel, cards: Sequence[Card], width: float, arrange: Arrangement
) -> Diagram:
    """The main part as `arrange` has it, and each side group where it costs the least room."""
    main = [at for at, box in enumerate(panel.boxes) if not box.is_at_side]
    if len(main) == len(panel.boxes):
        return arrange(panel, cards, width)
    diagram, order = arrange(panel.only(main), [cards[at] for at in main], width), main
    for group in _groups(panel):
        parts = (replace(panel.only(group), frames=(), direction=way) for way in ("TB", "LR"))
        own_cards = [cards[at] for at in group]
        options = (_placed(arrange(part, own_cards, width), diagram, width) for part in parts)
        _, side = min(options, key=lambda option: option[0])
        routes = (
            replace(route, source=route.source + len(order), target=route.target + len(order))
            for route in side.routes
        )
        diagram = replace(
            diagram,
            boxes=diagram.boxes + side.boxes,
            routes=(*diagram.routes, *routes),
            texts=diagram.texts + side.texts,
        )
        order = order + group
    return replace(
        diagram,
        boxes=tuple(rect for _, rect in sorted(zip(order, diagram.boxes, strict=True))),
        routes=tuple(
            replace(route, source=order[route.source], target=order[route.target])
            for route in diagram.routes
        ),
    )


def _groups(panel: Panel) -> list[list[int]]:
    """The boxes at the side that arrows hold together, the largest first."""
    group_of = {at: {at} for at, box in enumerate(panel.boxes) if box.is_at_side}
    for arrow in panel.arrows:
        if arrow.kind != "implied" and arrow.source in group_of:
            joined = group_of[arrow.source] | group_of[arrow.target]
            group_of.update(dict.fromkeys(joined, joined))
    groups = {min(group): sorted(group) for group in group_of.values()}
    return sorted(groups.values(), key=len, reverse=True)


def _placed(side: Diagram, diagram: Diagram, width: float) -> tuple[_Cost, Diagram]:
    """A side group near the inputs of `diagram`, where that grows least, and what that costs."""
    bounds, size = diagram.bounds(), side.bounds()
    taken = [*diagram.rects(), *(rect for route in diagram.routes for rect in route.stretches())]
    # What lies lower than the group could reach is never in its way.
    taken = [rect for rect in taken if rect.y < bounds.y + size.height + _GAP]
    xs = {bounds.x, bounds.right - size.width, *(rect.right + _GAP for rect in taken)}

    def lowest_free(x: float) -> Rect:
        """It sinks from above until it meets something, or is level with the top."""
        column = Rect(x - _GAP, bounds.y - 1, size.width + 2 * _GAP, bounds.height + 2)
        floor = min((rect.y - _GAP for rect in taken if column.overlaps(rect)), default=None)
        top = bounds.y if floor is None else min(bounds.y, floor - size.height)
        return Rect(x, top, size.width, size.height)

    def cost(place: Rect) -> _Cost:
        across = max(bounds.right, place.right) - min(bounds.x, place.x)
        is_too_wide = across > max(width, bounds.width)
        return is_too_wide, _COST_OF_WIDTH * across - place.y, place.x

    best = min(map(lowest_free, sorted(xs)), key=cost)
    return cost(best), side.moved(best.x // 1 - size.x, best.y // 1 - size.y)
