"""Marks what trains in a panel: frozen boxes and frames, and the arrows that carry no gradient."""

from collections.abc import Sequence

from msgspec.structs import replace

from sphinx_modelgraph.typeset import joined
from sphinx_modelgraph.view.compose.arrow_labels import Makers
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.figure import NO_GRADIENT, Arrow, Box, Frame, frames_around
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.wiring import Level

# A model is mostly frozen if so many weights are frozen for each that trains.
_MOSTLY = 4


def with_frozen(
    items: Sequence[Item], boxes: list[Box], frames: Sequence[Frame], context: ViewContext
) -> tuple[list[Box], tuple[Frame, ...]]:
    """Where only part of a model trains, a frozen box says so, unless its frame does."""
    training = context.costs.training
    if not training.is_partial:
        return boxes, tuple(frames)
    states = [_states(item, context) for item in items]
    around = [frames_around(frames, box.frame) for box in boxes]
    in_frame = [set[bool]() for _ in frames]
    for state, numbers in zip(states, around, strict=True):
        for number in numbers:
            in_frame[number] |= state
    frozen = {number for number, state in enumerate(in_frame) if state == {False}}
    # Where most is frozen, what trains is the news.
    is_mostly_frozen = training.frozen_parameters > _MOSTLY * training.trained_parameters

    def marked(box: Box, state: set[bool], numbers: Sequence[int]) -> Box:
        if len(state) == 2:
            word = "partly trained" if is_mostly_frozen else "partly frozen"
        elif state == {False}:
            word = "frozen" if frozen.isdisjoint(numbers) else ""
        else:
            word = "trained" if state and is_mostly_frozen and box.family != "parameter" else ""
        box = replace(box, is_frozen=state == {False})
        if word and box.form == "card":
            return replace(box, remarks=(*box.remarks, word))
        return replace(box, settings=f"{box.settings} {word}".strip()) if len(state) == 1 else box

    return list(map(marked, boxes, states, around)), tuple(
        frame._replace(lines=(*frame.lines, "frozen"))
        if number in frozen and frame.parent not in frozen
        else frame
        for number, frame in enumerate(frames)
    )


def _states(item: Item, context: ViewContext) -> set[bool]:
    """Whether an item's weights train: both answers if only some do, and none if it has none."""
    if item.family == "parameter":
        return {context.flow.weights[item.path].trainable}
    return {weight.trainable for weight in context.costs.weights(item).values()}


def with_stopped_gradients(level: Level, arrows: list[Arrow], context: ViewContext) -> list[Arrow]:
    """Label each arrow by which a tensor that was cut off enters a box that does learn."""
    training, items = context.costs.training, list(level.sources)
    makers = Makers(level, context.labeller)
    stopped: set[tuple[int, int]] = set()
    for target, item in enumerate(items):
        if not any(map(training.is_cut, item.entering)) or training.learning.isdisjoint(item.ops):
            continue
        cut, whole = set[Item](), set[Item]()
        for outlet in item.entering:
            if training.is_cut(outlet):
                cut.update(makers.of(outlet))
            elif outlet[0] in training.learning:
                whole.update(makers.of(outlet))
        stopped.update((items.index(source), target) for source in cut - whole)
    return [
        arrow._replace(label=joined(", ", filter(None, [arrow.label, NO_GRADIENT])))
        if arrow[:2] in stopped and arrow.kind != "implied"
        else arrow
        for arrow in arrows
    ]
