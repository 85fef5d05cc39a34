"""Keeps a step that only some repeats have in line with the others, with no way around it.

Its box says which repeats have it, as in "gelu, in the first 3", so the flow may pass through it.
"""

from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.view.figure import Arrow
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.wiring import Level, readers


def through_occasional_steps(level: Level, arrows: list[Arrow], plumbing: Plumbing) -> list[Arrow]:
    """The arrows, where each that is taken in place of such a step starts at the step."""
    items = list(level.sources)
    for step, item in enumerate(items):
        if not item.presence or len(level.sources[item]) != 1:
            continue
        (before,) = level.sources[item]
        if len(before.twins) != len(item.presence) or not _is_only_reader(item, before, plumbing):
            continue
        source = items.index(before)
        reached = {arrow.target for arrow in arrows if arrow.source == step}
        around = [arrow for arrow in arrows if arrow.source == source and arrow.target != step]
        if any(items[arrow.target].presence for arrow in around):
            # The other repeats have another step here, and both are drawn side by side.
            continue
        moved = [arrow._replace(source=step) for arrow in around if arrow.target not in reached]
        arrows = [arrow for arrow in arrows if arrow not in around] + moved
    return arrows


def _is_only_reader(step: Item, before: Item, plumbing: Plumbing) -> bool:
    """Whether a step takes all that the box before it gives, and gives back the same shape."""
    followed = (twin for twin, has in zip(before.twins, step.presence, strict=True) if has)
    own, flow = set(step.ops), plumbing.flow
    shapes = {flow.result(outlet).shape for each in (step, before) for outlet in each.results}
    return len(shapes) == 1 and all(readers(plumbing, twin.results) <= own for twin in followed)
