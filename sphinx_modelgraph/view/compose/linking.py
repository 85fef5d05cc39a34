"""Ties the boxes of the panels that are shown at first to the panels of their insides."""

from collections import Counter
from collections.abc import Sequence
from string import ascii_uppercase

from msgspec.structs import replace

from sphinx_modelgraph.view.compose.panel import Draft
from sphinx_modelgraph.view.compose.traits import has_cross_attention
from sphinx_modelgraph.view.figure import Box, Panel
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.stacks import by_structure, example_of, major_kinds


def linked_panels(drafts: Sequence[Draft]) -> list[Panel]:
    """The panels, with a letter on each further one and on the boxes that it explains."""
    subjects = [draft.subject for draft in drafts]
    showing = {item: _panel_of(item, subjects) for draft in drafts for item in draft.items}
    # No box on show opens to these panels, so the boxes that hold them further down say so.
    deeper = {s.structure: n for n, s in enumerate(subjects) if n and n not in showing.values()}

    def linked(box: Box, item: Item) -> Box:
        if number := showing[item]:
            return replace(box, opens=number, tag=_letter(number), has_inside=True)
        parts = item.walk() if deeper else ()
        held = Counter(deeper[part.structure] for part in parts if part.structure in deeper)
        lines = (
            # A run of layers has no class to count, and its title is long.
            f"contains panel {_letter(n)}, {count} times"
            if subjects[n].is_group and count > 1
            else f"contains {drafts[n].panel.title.text} (panel {_letter(n)})"
            for n, count in sorted(held.items())
        )
        return replace(box, lines=(*box.lines, *lines, *_cross_attention(box, item)))

    return [
        replace(d.panel, boxes=tuple(map(linked, d.panel.boxes, d.items)), tag=_letter(number))
        for number, d in enumerate(drafts)
    ]


def in_reading_order(drafts: Sequence[Draft]) -> list[Draft]:
    """The overview, and then the other panels in the order of the boxes that open to them."""
    subjects = [draft.subject for draft in drafts]
    opened = [_panel_of(item, subjects) for draft in drafts for item in draft.items]
    numbers = sorted(range(1, len(drafts)), key=lambda n: opened.index(n) if n in opened else 0)
    return [drafts[number] for number in (0, *numbers)]


def _cross_attention(box: Box, item: Item) -> tuple[str, ...]:
    """A line for a shut block in which one of its inputs attends to another."""
    block = example_of(item)
    if not block.can_open or block.mechanism or "cross" in box.heading.lower():
        return ()
    return ("with cross-attention",) if has_cross_attention(block) else ()


def _letter(number: int) -> str:
    return ascii_uppercase[number - 1] if number else ""


def _panel_of(item: Item, subjects: Sequence[Item]) -> int:
    """The number of the panel that shows all that a box stands for; 0 if none does."""
    if len(subjects) < 2 or not item.parts:
        return 0
    block = example_of(item)
    members = by_structure(item.parts).values() if item.is_fold and not item.mechanism else ()
    for number, subject in enumerate(subjects):
        if number and block.can_open and block.structure == subject.structure:
            has_all = all(major_kinds(member) <= major_kinds(subject) for member in members)
            if has_all and _traits(subject) <= _traits(block):
                return number
    return 0


def _traits(block: Item) -> set[str]:
    """What the mechanisms in a block say of themselves, such as "causal", without their sizes."""
    mechanisms = (part.mechanism for part in block.walk() if part.mechanism)
    phrases = (p for m in mechanisms for line in (m.settings, *m.lines) for p in line.split(", "))
    return {phrase for phrase in phrases if phrase and not any(map(str.isdigit, phrase))}
