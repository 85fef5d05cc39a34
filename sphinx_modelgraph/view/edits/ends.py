"""An author's edits of a figure's inputs and outputs, which have no place in the tree of calls."""

from collections import defaultdict
from dataclasses import dataclass

from msgspec.structs import replace

from sphinx_modelgraph.view.figure import Box, Frame, Name, Panel


@dataclass
class EndEdit:
    """What the options say of one input or output."""

    label: str = ""
    note: str = ""
    is_highlighted: bool = False
    #: The group whose frame holds it, with that frame's note and emphasis.
    frame: Frame | None = None
    #: Ends with the same title here are one box.
    merged: str = ""


#: By the kind of an end, "input" or "output", and its name.
EndEdits = defaultdict[tuple[str, str], EndEdit]


def with_edited_ends(panel: Panel, edits: EndEdits) -> tuple[Panel, list[int]]:
    """The overview with `edits`, and the former index of each box that is left."""
    boxes, frames = list(panel.boxes), list(panel.frames)
    stands_for = list(range(len(boxes)))
    firsts: dict[tuple[str, str], int] = {}
    for index, box in enumerate(panel.boxes):
        if not (edit := edits.get((box.family, box.heading))):
            continue
        boxes[index] = _edited(box, edit)
        if edit.frame and not edit.merged:
            if all(frame.title != edit.frame.title for frame in frames):
                frames.append(edit.frame)
            number = [frame.title for frame in frames].index(edit.frame.title)
            boxes[index] = replace(boxes[index], frame=number)
        if edit.merged and (first := firsts.setdefault((box.family, edit.merged), index)) != index:
            stands_for[index] = first
            boxes[first] = _merged(boxes[first], box)
    kept = sorted(set(stands_for))
    number_of = {index: kept.index(first) for index, first in enumerate(stands_for)}
    arrows = {
        (number_of[arrow.source], number_of[arrow.target], arrow.kind): arrow
        for arrow in reversed(panel.arrows)
    }
    moved = (arrow._replace(source=ends[0], target=ends[1]) for ends, arrow in arrows.items())
    left = tuple(boxes[index] for index in kept)
    return replace(panel, boxes=left, arrows=tuple(moved)[::-1], frames=tuple(frames)), kept


def _edited(box: Box, edit: EndEdit) -> Box:
    title = edit.merged or edit.label
    return replace(
        box,
        title=(Name(title),) if title else box.title,
        note=edit.note or box.note,
        emphasis="highlight" if edit.is_highlighted else box.emphasis,
    )


def _merged(first: Box, other: Box) -> Box:
    """One box for both, which keeps a shape only if they agree in it."""
    return replace(
        first,
        nodes=first.nodes + other.nodes,
        repeat=first.repeat + other.repeat,
        results=first.results if first.results == other.results else (),
        settings=first.settings if first.settings == other.settings else "",
        tooltip=first.tooltip + other.tooltip,
    )
