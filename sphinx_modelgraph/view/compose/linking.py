"""Ties the boxes of the panels that are shown at first to the panels of their insides."""

from collections.abc import Sequence
from string import ascii_uppercase

from msgspec.structs import replace

from sphinx_modelgraph.view.compose.panel import Draft
from sphinx_modelgraph.view.figure import Box, Panel
from sphinx_modelgraph.view.simplify.items import Item, typical


def linked_panels(drafts: Sequence[Draft]) -> list[Panel]:
    """The panels, with a letter on each further one and on the boxes that it explains."""
    numbers = {draft.subject.structure: number for number, draft in enumerate(drafts) if number}
    at_hand = {_inside(item) for draft in drafts for item in draft.items}
    # No box on show opens to these panels, so the boxes that hold them further down say so.
    deeper = {structure: numbers[structure] for structure in numbers.keys() - at_hand}

    def linked(box: Box, item: Item) -> Box:
        if number := numbers.get(_inside(item)):
            return replace(box, opens=number, tag=_letter(number), has_inside=True)
        held = {deeper.get(part.structure, 0) for part in item.walk()} - {0} if deeper else ()
        lines = (
            f"contains {drafts[n].panel.title.text} (panel {_letter(n)})" for n in sorted(held)
        )
        return replace(box, lines=(*box.lines, *lines))

    return [
        replace(d.panel, boxes=tuple(map(linked, d.panel.boxes, d.items)), tag=_letter(number))
        for number, d in enumerate(drafts)
    ]


def in_reading_order(drafts: Sequence[Draft]) -> list[Draft]:
    """The overview, and then the other panels in the order of the boxes that open to them."""
    insides = [_inside(item) for draft in drafts for item in draft.items]

    def place(draft: Draft) -> int:
        structure = draft.subject.structure
        return insides.index(structure) if structure in insides else 0

    return [drafts[0], *sorted(drafts[1:], key=place)]


def _letter(number: int) -> str:
    return ascii_uppercase[number - 1] if number else ""


def _inside(item: Item) -> int:
    """The structure of the block that a box opens to, or 0."""
    block = typical(item)
    return block.structure if block.can_open else 0
