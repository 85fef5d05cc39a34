"""Draws a U as papers do: the steps between its levels are words on arrows, and not boxes.

    [conv] → [max pool] → [conv]      becomes      [conv] ─max pool→ [conv]

A concat is left to the box that takes its result, and the skip into it is labelled "concat".
"""

from msgspec.structs import replace

from sphinx_modelgraph.typeset import joined
from sphinx_modelgraph.view.compose.panel import Draft
from sphinx_modelgraph.view.figure import Arrow, Box

_LONGEST_LABEL = 24


def with_steps_on_arrows(draft: Draft) -> Draft:
    """The draft without the boxes that an arrow can stand for."""
    boxes, arrows = list(draft.panel.boxes), list(draft.panel.arrows)
    gone = set()
    # Steps first, since the label of one must be on its arrow before that reaches a concat.
    for find in (_step, _join):
        for index, box in enumerate(boxes):
            entering = [arrow for arrow in arrows if arrow.target == index]
            leaving = [arrow for arrow in arrows if arrow.source == index]
            if len(leaving) != 1 or not _is_plain(box, [*entering, *leaving]) or leaving[0].label:
                continue
            after = leaving[0].target
            if boxes[after].frame != box.frame or not (new := find(boxes, entering, leaving[0])):
                continue
            kept = [arrow for arrow in arrows if index not in arrow[:2]]
            if find is _join and any(arrow.target == after for arrow in kept):
                continue
            if {arrow[:2] for arrow in kept}.isdisjoint(arrow[:2] for arrow in new):
                arrows = [*kept, *new]
                boxes[after] = replace(boxes[after], nodes=(*box.nodes, *boxes[after].nodes))
                gone.add(index)
    left = [index for index in range(len(boxes)) if index not in gone]
    arrows.sort(key=lambda arrow: arrow.target)
    panel = replace(draft.panel, boxes=tuple(boxes), arrows=tuple(arrows)).only(left)
    return replace(draft, items=[draft.items[index] for index in left], panel=panel)


def _is_plain(box: Box, arrows: list[Arrow]) -> bool:
    is_marked = box.note or box.emphasis or box.alert or box.remarks or box.details or box.results
    return not (is_marked or box.repeat > 1) and all(arrow.kind == "tensor" for arrow in arrows)


def _step(boxes: list[Box], entering: list[Arrow], leaving: Arrow) -> list[Arrow]:
    """The arrow for one layer that changes the resolution, if the box is that."""
    box = boxes[leaving.source]
    if len(entering) != 1 or entering[0].label or box.family not in ("resample", "conv"):
        return []
    before = boxes[entering[0].source]
    is_rescaling = before.resolution and box.resolution and before.resolution != box.resolution
    words = joined(" ", filter(None, [box.title[0].text, box.settings.partition(",")[0]]))
    if not is_rescaling or box.title[1:] or box.legend or len(words) > _LONGEST_LABEL:
        return []
    return [entering[0]._replace(target=leaving.target, label=words)]


def _join(boxes: list[Box], entering: list[Arrow], leaving: Arrow) -> list[Arrow]:
    """The arrows for a concat of a skip and the main flow, if the box is that."""
    box = boxes[leaving.source]
    is_concat = box.form == "junction" and box.heading == "concat" and not box.settings
    if not is_concat or len(entering) != 2 or boxes[leaving.target].form != "card":
        return []
    skip, main = sorted(arrow._replace(target=leaving.target) for arrow in entering)
    return [] if skip.label else [skip._replace(label="concat"), main]
