"""A figure in words, for screen readers and for formats without pictures."""

from collections import defaultdict

from sphinx_modelgraph.view import Box, Figure, Panel
from sphinx_modelgraph.view.wording.text import printable

_MOST_STEPS = 30
_SIGNS = {"+": "add", "−": "subtract", "×": "multiply", "÷": "divide", "concat": "concatenate"}
_SIDE_INPUTS = ("parameter", "buffer", "constant", "saved", "value")


def describe(figure: Figure) -> str:
    """The panels that are shown at first, box by box."""
    sentences = [_panel_text(panel, n) for n, panel in enumerate(figure.panels[: figure.shown])]
    return printable(" ".join([*sentences, *figure.notes]))


def _panel_text(panel: Panel, number: int) -> str:
    def names(family: str) -> str:
        pills = [box for box in panel.boxes if box.family == family][:6]
        return ", ".join(f"{box.heading} ({' '.join(box.results)})" for box in pills).replace(
            " ()", ""
        )

    sources = defaultdict(list)
    for source, target, kind, *_ in panel.arrows:
        if kind == "tensor" and panel.boxes[source].family not in _SIDE_INPUTS:
            sources[target].append(source)
    steps, previous = [], 0
    for index, box in enumerate(panel.boxes):
        if box.family in ("input", "output", *_SIDE_INPUTS):
            continue
        step = _box_text(box)
        if sources[index] and sources[index] != [previous]:
            feeding = [panel.boxes[source] for source in sources[index][:4]]
            step += f" from {' and '.join(b.path or _name(b) for b in feeding)}"
        steps.append(step)
        previous = index
    if len(steps) > _MOST_STEPS:
        steps[_MOST_STEPS - 3 : -3] = [f"{len(steps) - _MOST_STEPS} more steps"]
    opening = f"Inside {panel.title.text}" if number else f"Diagram of {panel.title.text}"
    parts = [
        ", ".join(filter(None, [opening, *panel.subtitle.split(" · ")])),
        f"Takes {names('input')}" if names("input") else "",
        f"In running order: {'; '.join(steps)}" if steps else "",
        f"Returns {names('output')}" if names("output") else "",
    ]
    return ". ".join(filter(None, parts)) + "."


def _name(box: Box) -> str:
    return ", ".join(_SIGNS.get(name.text, name.text) for name in box.title)


def _box_text(box: Box) -> str:
    text = f"{_name(box)} {box.settings if box.form != 'entry' else ''}".strip()
    if box.repeat > 1:
        text += f" ×{box.repeat}"
    facts = ", ".join(filter(None, [box.path, *box.remarks, *box.lines, box.alert, box.note]))
    return f"{text} ({facts})" if facts else text
