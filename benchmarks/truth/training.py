"""Checks of what trains and what conditions: frozen boxes, stopped gradients and letters."""

import re

from benchmarks.truth.evidence import is_under, rounds_to
from benchmarks.truth.reading import PanelReading

_STATES = {
    "frozen": {False},
    "trained": {True},
    "partly frozen": {False, True},
    "partly trained": {False, True},
}


def check_training(reading: PanelReading) -> None:
    weights = {w.name: w for module in reading.evidence.graph.modules for w in module.weights}
    for index, box in enumerate(reading.boxes):
        frames = (reading.panel.frames[each] for each in reading.frames(box.frame))
        said = [remark for remark in box.remarks if remark in _STATES]
        said += ["frozen"] * (box.is_frozen or any("frozen" in frame.lines for frame in frames))
        states = {weights[name].trainable for name in reading.parameters[index]}
        for word in said if states else ():
            reading.expect(states == _STATES[word], "training", index, f"it is not {word}")
    for arrow in reading.panel.arrows:
        if "no gradient" in arrow.label and reading.held[arrow.source]:
            why = f"a gradient goes back to [{reading.words(arrow.source)}]"
            holds = not reading.sends(arrow.source, arrow.target, lambda r: r.requires_grad)
            reading.expect(holds, "training", arrow.target, why)


def check_conditions(reading: PanelReading) -> None:
    """A letter stands for an arrow, which `check_flow` holds to the graph like any other."""
    givers = {box.gives: index for index, box in enumerate(reading.boxes) if box.gives}
    for index, box in enumerate(reading.boxes):
        arriving = {reading.boxes[source].gives for source in reading.incoming[index]} - {""}
        if arriving or box.takes:
            reading.expect(arriving == set(box.takes), "condition", index, f"it takes {arriving}")
        if box.gives:
            reading.expect(givers[box.gives] == index, "condition", index, "two give its letter")


def check_shares(reading: PanelReading, notes: tuple[str, ...]) -> None:
    """The count of trained parameters in the heading, and the modules that did not run."""
    graph = reading.evidence.graph
    weights = {w.name: w for module in graph.modules for w in module.weights}.values()
    if stated := re.search(r"([\d.]+[kMBT]?) (trained|frozen)", reading.panel.subtitle):
        count = sum(w.size for w in weights if w.trainable == (stated[2] == "trained"))
        reading.expect(rounds_to(stated[1], count), "training", None, f"{count:,} are {stated[2]}")
    for names in re.findall(r"Not run: (.*), with", " ".join(notes)):
        for name in re.split(r", | and ", names):
            ran = [
                node.id for node in graph.nodes if node.kind == "op" and is_under(node.module, name)
            ]
            reading.expect(not ran, "not run", None, f"{ran[:1]} ran in {name}")
