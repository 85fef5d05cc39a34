"""What the details need to know of an item: its path, its members, and which items are alike."""

from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from sphinx_modelgraph.analysis.flow import Flow, Outlet
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.view.compose.panel import Draft
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.explore.details import common_path, path_from
from sphinx_modelgraph.view.figure import Name
from sphinx_modelgraph.view.simplify.items import Item, combined
from sphinx_modelgraph.view.wording.text import short_path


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


def path_of(item: Item, flow: Flow, outer: str) -> str:
    """The path of the module that `item` is, or else of the innermost one that holds it.

    A module that the block at `outer` borrows, such as a shared activation, is left out of account.
    """
    if item.is_pill:
        return outer
    if item.scope and len(item.twins) < 2:
        return item.scope.module.path
    if inner := members_of(item) or item.parts:
        paths = {path_of(part, flow, outer) for part in inner}
    else:
        paths = {flow.nodes[op].module for op in item.ops}
    own = {path for path in paths if not path_from(path, outer).startswith(".")}
    return common_path(own or paths)


def with_own_inputs(draft: Draft, flow: Flow, path: str) -> Draft:
    """The panel of a group at `path`, with no input named after a layer outside that path."""
    items, boxes = list(draft.items), list(draft.panel.boxes)
    for at, item in enumerate(items):
        if item.kind == "input" and item.path.startswith("from "):
            name = _source_name(item.results[0], flow, path)
            items[at], boxes[at] = replace(item, path=name), replace(boxes[at], title=(Name(name),))
    return replace(draft, items=items, panel=replace(draft.panel, boxes=tuple(boxes)))


def _source_name(outlet: Outlet, flow: Flow, path: str) -> str:
    """A name for what a group at `path` takes. It says nothing of which of its like this is."""
    node = flow.nodes[outlet[0]]
    if node.kind == "input":
        return node.name
    inner = path_from(node.module, path)
    return f"from {short_path(inner, 24)}" if inner and not inner.startswith(".") else "input"


class Likeness:
    """Gives equal keys to items whose details and panels differ only in the path before them.

    `Item.exact` is not enough, for it ignores dtypes, frozen weights and the names of layers.
    """

    def __init__(self, context: ViewContext) -> None:
        self._context = context
        flow, reasons = context.flow, context.plumbing.reasons
        backward = context.costs.node_backward_flops
        self._of_node = [
            hash((n.op, n.outputs, n.source, reasons.get(at), at in flow.notes))
            ^ hash((n.flops, n.kept_bytes, backward[at]))
            for at, n in enumerate(flow.nodes)
        ]
        self._of_module = {
            path: hash((m.symbol, m.settings, *[(w.size, w.trainable) for w in m.weights]))
            for path, m in flow.modules.items()
        }

    def key(self, item: Item, path: str, calls: Sequence[Scope]) -> Hashable:
        """The key of the item at `path`, within which `calls` ran."""
        flow = self._context.flow
        # These have no operations or calls to tell them apart.
        title = self._context.labeller.box(item).heading if item.is_pill else ""
        paths = [*{flow.nodes[op].module: None for op in item.ops}, *(c.module.path for c in calls)]
        prefix, start = f"{path}.", len(path) + 1
        return (
            (item.kind, item.exact, item.presence, len(item.twins), title),
            tuple(map(flow.result, (*item.entering, *item.results))),
            tuple(_source_name(outlet, flow, path) for outlet in item.entering),
            tuple(map(self._of_node.__getitem__, item.ops)),
            tuple([self._of_module[call.module.path] for call in calls]),
            tuple([p[start:] if p.startswith(prefix) else path_from(p, path) for p in paths]),
        )
