"""Keeps the entries of a list in one stack when a loose step comes between some of them."""

from collections.abc import Hashable
from itertools import groupby

from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.view.simplify.items import Item, combined
from sphinx_modelgraph.view.simplify.paths import stem_of
from sphinx_modelgraph.view.simplify.wiring import Level

_SHORTEST_STACK = 4


def group_interleaved(level: Level, flow: Flow) -> Level:
    """Make each such entry a group with the step after it, so that the groups can fold.

    RWKV halves its state after every sixth block. Its 32 blocks must still be counted as 32.
    """
    entries: list[list[Item]] = []
    for item in level.inner:
        last = entries[-1][-1] if entries else item
        if level.sources[item] == [last] and item.is_op and entries[-1][0].is_block:
            entries[-1].append(item)
        else:
            entries.append([item])
    merges = []
    for key, group in groupby(entries, lambda entry: _list_key(entry[0], flow)):
        run = list(group)
        lengths = {len(entry) > 1 for entry in run[:-1]}
        if key and len(run) >= _SHORTEST_STACK and len(lengths) > 1:
            merges += [(entry, _entry(entry, key)) for entry in run]
    return level.merged(merges)


def _list_key(item: Item, flow: Flow) -> Hashable:
    is_entry = item.is_block and item.path.rpartition(".")[2].isdigit()
    shapes = tuple(flow.result(outlet).shape for outlet in item.results)
    return (stem_of(item.path), item.type, shapes) if is_entry else None


def _entry(parts: list[Item], key: Hashable) -> Item:
    group = combined("group", parts, parts[0].path)
    # The same structure lets entries fold, whether or not a step follows them.
    group.structure = hash(key)
    return group
