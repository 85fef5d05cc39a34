"""What the details need to know of an item: its path, its members, and which items are alike."""

from collections.abc import Hashable, Sequence

from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.explore.calls import CallOps
from sphinx_modelgraph.view.explore.collector import common_path
from sphinx_modelgraph.view.explore.details import path_from
from sphinx_modelgraph.view.simplify.items import Item, combined


def members_of(item: Item) -> Sequence[Item]:
    """The items that a counted box stands for, in running order; none for any other box."""
    if len(item.twins) > 1:
        return item.twins
    if item.is_fold:
        return item.parts
    if item.scope is None and len(counts := {len(part.twins) for part in item.parts}) == 1:
        # Boxes in a counted frame that were fused after the frame was opened.
        each = zip(*(part.twins for part in item.parts), strict=True) if max(counts) > 1 else ()
        return [combined(item.kind, parts, parts[0].path, item.family) for parts in each]
    return ()


def has_inside(item: Item) -> bool:
    """Whether an item that is no fold or row opens to a panel."""
    return bool(item.parts) and not (item.scope and item.scope.collapsed)


def path_of(item: Item, flow: Flow) -> str:
    """The path of the module that `item` is, or else of the innermost one that holds it."""
    if item.is_pill:
        return ""
    if item.scope and len(item.twins) < 2:
        return item.scope.module.path
    if inner := members_of(item) or item.parts:
        return common_path(path_of(part, flow) for part in inner)
    return common_path(flow.nodes[op].module for op in item.ops)


class Likeness:
    """Gives equal keys to items whose details and panels differ only in the path before them.

    `Item.exact` is not enough, for it ignores dtypes, frozen weights and the names of layers.
    """

    def __init__(self, context: ViewContext) -> None:
        self._context = context
        flow, reasons = context.flow, context.plumbing.reasons
        self._of_node = [
            hash((n.op, n.outputs, n.flops, n.source, reasons.get(at), at in flow.notes))
            for at, n in enumerate(flow.nodes)
        ]
        self._of_module = {
            path: hash((m.symbol, m.settings, *((w.size, w.trainable) for w in m.weights)))
            for path, m in flow.modules.items()
        }

    def key(self, item: Item, path: str, calls: Sequence[CallOps]) -> Hashable:
        """The key of the item at `path`, within which `calls` ran."""
        flow = self._context.flow
        is_call = item.scope is not None and item.scope.is_call
        # These boxes, and the pills of these panels, are named after what lies outside them.
        if item.kind in ("input", "output", "op"):
            words: Hashable = self._context.labeller.box(item).heading, item.path
        elif is_call or item.kind in ("fold", "row"):
            words = ()
        else:
            words = tuple(pill.path for pill in self._context.outline.border(item)[0])
        return (
            (item.kind, item.exact, words),
            tuple(map(flow.result, (*item.entering, *item.results))),
            tuple(self._of_node[op] for op in item.ops),
            tuple((path_from(c.module.path, path), self._of_module[c.module.path]) for c in calls),
        )
