"""A figure in words, for screen readers and for formats without pictures."""

from collections import defaultdict
from collections.abc import Iterator

from sphinx_modelgraph.view import Box, Figure, Frame, Panel
from sphinx_modelgraph.view.figure import CHANGES, frames_around
from sphinx_modelgraph.view.wording.text import at_most, printable

_MOST_STEPS = 30
_MOST_ENDS = 6
_MOST_SOURCES = 4
_SIGNS = {"+": "add", "−": "subtract", "×": "multiply", "÷": "divide", "concat": "concatenate"}
_SIDE_INPUTS = ("parameter", "buffer", "constant", "saved", "value")


def describe(figure: Figure) -> str:
    """The panels that are shown at first, box by box."""
    panels = figure.panels[: figure.shown]
    opened = {box.opens for panel in panels for box in panel.boxes}
    sentences = [_panel_text(panel, number in opened) for number, panel in enumerate(panels)]
    return printable(" ".join([*sentences, *figure.notes, *figure.asides]))


def _panel_text(panel: Panel, is_inside: bool) -> str:
    def ends(family: str) -> str:
        pills = [
            _with_facts(_name(box), *box.results, box.gives and f"the condition {box.gives}")
            for box in panel.boxes
            if box.family == family
        ]
        return ", ".join(at_most(pills, _MOST_ENDS))

    steps = list(_steps(panel))
    if len(steps) > _MOST_STEPS:
        steps[_MOST_STEPS - 3 : -3] = [f"{len(steps) - _MOST_STEPS} more steps"]
    opening = f"{'Inside' if is_inside else 'Diagram of'} {panel.title.text}"
    parts = [
        ", ".join(filter(None, [opening, *panel.subtitle.split(" · ")])),
        f"Takes {ends('input')}" if ends("input") else "",
        f"In running order: {'; '.join(steps)}" if steps else "",
        f"Returns {ends('output')}" if ends("output") else "",
    ]
    return " ".join([". ".join(filter(None, parts)) + ".", *panel.notes, panel.hidden_text]).strip()


def _steps(panel: Panel) -> Iterator[str]:
    """Each box, with the frames that start at it, and its sources unless that is the one before."""
    sources = defaultdict(list)
    for arrow in panel.arrows:
        is_flow = arrow.kind == "tensor" and panel.boxes[arrow.source].family not in _SIDE_INPUTS
        if is_flow and (
            arrow.emphasis != "removed" or panel.boxes[arrow.target].emphasis == "removed"
        ):
            sources[arrow.target].append(arrow)
    previous, entered = 0, tuple[int, ...]()
    for index, box in enumerate(panel.boxes):
        if box.family in ("input", "output", *_SIDE_INPUTS):
            continue
        frames = frames_around(panel.frames, box.frame)
        step = "".join(f"in {_frame_text(panel.frames[n])}: " for n in frames if n not in entered)
        if left := [number for number in entered if number not in frames]:
            step = f"after {panel.frames[left[0]].title or 'these'}, {step}"
        step += _box_text(box)
        if sources[index] and [arrow.source for arrow in sources[index]] != [previous]:
            givers = ((panel.boxes[arrow.source], arrow.label) for arrow in sources[index])
            names = [_with_facts(giver.path or _name(giver), label) for giver, label in givers]
            step += " from " + " and ".join(at_most(names, _MOST_SOURCES, lead=""))
        yield step
        previous, entered = index, frames


def _frame_text(frame: Frame) -> str:
    count = f"each of {frame.repeat} " * (frame.repeat > 1)
    return _with_facts(count + (frame.title or "repeats"), frame.path, *frame.lines, frame.note)


def _name(box: Box) -> str:
    name = ", ".join(_SIGNS.get(name.text, name.text) for name in box.title)
    return f"{box.emphasis} {name.lstrip('+−~ ')}" if box.emphasis in CHANGES else name


def _box_text(box: Box) -> str:
    text = f"{_name(box)} {box.settings if box.form != 'entry' else ''}".strip()
    text += f" ×{box.repeat}" * (box.repeat > 1)
    conditions = [f"takes the condition {letter}" for letter in box.takes]
    conditions += [f"gives the condition {box.gives}"] if box.gives else []
    facts = (box.path, *box.remarks, *box.lines, *conditions, box.alert, box.note)
    return _with_facts(text, *facts)


def _with_facts(text: str, *facts: str) -> str:
    return f"{text} ({', '.join(filter(None, facts))})" if any(facts) else text
