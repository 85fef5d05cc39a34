"""Which boxes use the same parameters, and how a figure says so."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.weight_reads import sharers, weight_reads
from sphinx_modelgraph.view.figure import Box
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.text import listed, short_path

_REMARK = "shared weights"
_MOST_NOTES = 3


def fold_sharing(fold: Item, costs: Costs) -> tuple[str, ...]:
    """The remark for a repeat whose members use the same parameters, if they do."""
    shared = _shared(fold.parts, costs)
    if not shared:
        return ()
    by_all = all(len(indices) == len(fold.parts) for _, indices in shared)
    if by_all and len(shared) == len(costs.weights(fold)):
        return ("same weights",)
    names = [name for name, _ in shared]
    return (f"{'all' if by_all else 'some'} share {_weights_text(names, costs.flow, 2)}",)


def mark_sharing(
    items: Sequence[Item], boxes: Sequence[Box], costs: Costs
) -> tuple[list[Box], list[str]]:
    """The boxes of a panel with a remark on those that share, and notes that name the weights."""
    # A learned tensor that has a box shows by its arrows who shares it.
    drawn = {item.path for item in items if item.family == "parameter"}
    # Two boxes that each share with a third need not share with each other.
    groups: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for name, indices in _shared(items, costs):
        if name not in drawn:
            groups[tuple(indices)].append(name)
    marked = list(boxes)
    for index in set().union(*groups):
        box = boxes[index]
        if box.form != "junction" and "same weights" not in box.remarks:
            marked[index] = replace(box, remarks=(*box.remarks, _REMARK))
    return marked, _notes(groups, items, boxes, costs.flow)


def _shared(items: Sequence[Item], costs: Costs) -> list[tuple[str, list[int]]]:
    """The parameters of which several items read the same elements, with those items' indices."""
    names = [name for item in items for name in costs.weights(item)]
    if len(uses := dict.fromkeys(names)) == len(names):
        return []
    order = {name: place for place, name in enumerate(uses)}
    found = sharers([weight_reads(costs.plumbing, item.ops) for item in items])
    return sorted((each for each in found if each[0] in order), key=lambda each: order[each[0]])


def _notes(
    groups: dict[tuple[int, ...], list[str]],
    items: Sequence[Item],
    boxes: Sequence[Box],
    flow: Flow,
) -> list[str]:
    repeated: list[str] = []
    notes: list[tuple[str, list[str]]] = []
    for indices, weights in groups.items():
        paths = [items[index].path for index in indices]
        names = [short_path(boxes[index].path or items[index].path, 30) for index in indices]
        text = _weights_text(weights, flow)
        if not all(_has_name(items[index]) for index in indices):
            verb = "is" if len(weights) == 1 else "are"
            notes.append((f"{text} {verb} used in {len(indices)} places.", weights))
        elif len(set(paths)) == 1:
            repeated.append(names[0])
        else:
            names = names if len(set(names)) == len(set(paths)) else paths
            notes.append((f"{listed(names)} share weights: {text}.", weights))
    texts = [text for text, _ in notes]
    if len(notes) > _MOST_NOTES:
        rest = [name for _, weights in notes[_MOST_NOTES - 1 :] for name in weights]
        texts[_MOST_NOTES - 1 :] = [f"Other boxes share {_weights_text(rest, flow)}."]
    if repeated:
        verb = "runs" if len(set(repeated)) == 1 else "each run"
        texts.append(f"{listed(repeated)} {verb} more than once, with the same weights.")
    return texts


def _has_name(item: Item) -> bool:
    """Whether an item has a path of its own. A mechanism has that of the module around it, and a
    repeat of several modules has only those of its ends."""
    return bool(item.path) and "…" not in item.path and (item.scope is None or item.scope.is_call)


def _weights_text(names: Collection[str], flow: Flow, most: int = 3) -> str:
    """Some parameters by name. "head.*" stands for all those of the module `head`."""
    given = set(names)
    is_whole: dict[str, bool] = {}

    def widest(name: str) -> str:
        parts = name.split(".")
        for path in (".".join(parts[:length]) for length in range(1, len(parts))):
            if path not in is_whole:
                held = flow.weights_under(flow.modules[path]) if path in flow.modules else []
                is_whole[path] = len(held) > 1 and all(weight.name in given for weight in held)
            if is_whole[path]:
                return f"{short_path(path, 30)}.*"
        return short_path(name, 36)

    return listed(map(widest, names), most)
