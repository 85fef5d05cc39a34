"""What a page for a given size is worth: how much of the model it shows, and how well it reads.

A page scores `ALL_SHOWN` for showing every layer. All other numbers here are on that scale.
"""

from collections.abc import Sequence
from itertools import pairwise

from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.layout.page.sheet import room_of, text_size
from sphinx_modelgraph.layout.scene import PlacedPanel, Room
from sphinx_modelgraph.request import Size
from sphinx_modelgraph.view.compose.panel import Draft
from sphinx_modelgraph.view.simplify.items import Item, typical
from sphinx_modelgraph.view.wording.shorter import Wording

ALL_SHOWN = 10
#: The cost of a panel that no band ties to its box, and of panels that run in different directions.
UNTIED, MIXED_DIRECTIONS = 0.6, 0.5
_WORDING_COSTS: dict[Wording, float] = {
    **{"roomy": 0, "tight": 0.05, "narrow": 0.2, "flat": 0.3, "brief": 0.5},
    **{"paper": 0, "paper-narrow": 0.1, "paper-flat": 0.2, "paper-slim": 0.25},
    **{"bare": 0.9, "bare-narrow": 1, "bare-flat": 1, "bare-slim": 1.05},
}
# How much of a mechanism its name tells.
_NAMED, _NAMED_MLP = 0.62, 0.96
# How much a part of a shut block counts, if a panel shows it and if none does.
_IN_A_PANEL, _SHUT_IN = 0.8, 0.3
# How much the panel of one block tells of another of its class that is built differently.
_SIMILAR = 0.85
# Gains: each box of the overview, a panel of the model's newest block, and one of a mechanism.
_PER_BOX, _MOST_BOXES, _NEWS, _TELLING = 0.08, 24, 1, 0.8
# The gain of the main block in full, which is worth many lines that wrap.
_MAIN_BLOCK = 4
# Costs: arbitrary groups, further panels (squared), each line that wraps, and reading across.
_SQUEEZED, _FURTHER_PANEL, _PER_RETURN, _SIDEWAYS = 4, 0.35, 0.6, 0.1
# Gains: the shape of a U, text above the least size, and reaching across a wide room.
_U_SHAPE, _LARGER_TEXT, _ACROSS = 3, 1.6, 2
# The cost of a figure as high as a page, and that height with the smallest text.
_PAGE_OF_HEIGHT, _PAGE_UNITS = 2.5, 960
# In points. Text of 7 pt is sharp on paper, but a screen has only 9 px for it.
_LEAST_ON_SCREENS = 8


def content_score(
    drafts: Sequence[Draft], novel: Sequence[Item], main: Sequence[Item], costs: Costs
) -> float:
    """How much an overview and its further panels show, less what those cost the reader."""
    overview, *others = drafts
    mechanisms = [draft.subject.mechanism for draft in others]
    return (
        ALL_SHOWN * _share_shown(overview, others, costs)
        + _PER_BOX * min(_MOST_BOXES, len(overview.items))
        + _TELLING * sum(m.is_telling and m.family != "linear" for m in mechanisms if m)
        + _NEWS * any(draft.subject in novel for draft in others)
        + _MAIN_BLOCK
        * any(is_like(d.subject, b) for d in others for b in main if not d.is_squeezed)
        - _SQUEEZED * sum(draft.is_squeezed for draft in drafts)
        - _FURTHER_PANEL * len(others) ** 2
    )


def layout_score(draft: Draft, placed: PlacedPanel, is_overview: bool) -> float:
    """What a panel's wording and arrangement are worth. A block's panel needs fewer words."""
    score = -_WORDING_COSTS[draft.wording] * (1 if is_overview else 0.4)
    if placed.arrangement == "levels":
        score += _U_SHAPE
    if placed.arrangement == "strips":
        steps = (step for route in placed.routes for step in pairwise(route.points))
        score -= _PER_RETURN * len({start.y for start, end in steps if end.x < start.x})
    return score - _SIDEWAYS * (draft.panel.direction == "LR")


def sheet_score(page: Room, size: Size, is_for_paper: bool) -> float:
    """How well a page of these measures uses its sheet."""
    text = text_size(size, *page)
    larger = text / size.text
    score = _LARGER_TEXT * min(0.3, larger - 1)
    if size.unit == "px" and text < _LEAST_ON_SCREENS:
        score -= _LARGER_TEXT
    if size.width > size.height > 0:
        score += _ACROSS * larger * page.width / room_of(size).width
    elif is_for_paper:
        # Height is what a paper has least of.
        score -= _PAGE_OF_HEIGHT * page.height / _PAGE_UNITS
    return score


def is_like(one: Item, other: Item) -> bool:
    """Whether the panel of one block gives the idea of another."""
    if one.mechanism and other.mechanism:
        return one.mechanism.kind == other.mechanism.kind
    is_same_class = bool(one.type) and one.type == other.type and not one.is_container
    return is_same_class or one.structure == other.structure


def _share_shown(draft: Draft, others: Sequence[Draft], costs: Costs) -> float:
    """How much of its subject a panel shows, with the help of `others`: from 0 to 1."""
    shares = {item: costs.share(item, draft.subject) for item in draft.items if not item.is_pill}
    seen = sum(share * _share_known(item, others, costs) for item, share in shares.items())
    return seen / (sum(shares.values()) or 1)


def _share_known(item: Item, panels: Sequence[Draft], costs: Costs) -> float:
    """How much of an item a reader learns from its box and from `panels`."""
    block = typical(item)
    if not block.can_open or (block.mechanism and not block.mechanism.is_telling):
        return 1
    by_name = 0.0
    if block.mechanism:
        by_name = _NAMED_MLP if block.family == "linear" else _NAMED
    for panel in panels:
        if is_like(panel.subject, block):
            rest = [other for other in panels if other is not panel]
            likeness = 1 if panel.subject.structure == block.structure else _SIMILAR
            return by_name + (1 - by_name) * likeness * _share_shown(panel, rest, costs)
    if by_name:
        return by_name
    held = 0.0
    for part in block.parts:
        is_shown = any(is_like(panel.subject, each) for panel in panels for each in part.walk())
        weight = _IN_A_PANEL if is_shown else _SHUT_IN
        held += weight * costs.share(part, block) * _share_known(part, panels, costs)
    return min(_IN_A_PANEL, held)
