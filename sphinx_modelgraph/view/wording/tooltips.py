"""What hovering over an item's box tells."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.graph import Module, Result
from sphinx_modelgraph.view.simplify.items import Item, typical
from sphinx_modelgraph.view.wording.basis import flops_line
from sphinx_modelgraph.view.wording.text import at_most, plural, shape_text, shortened

_MOST_TENSORS = 6


def tooltip_of(item: Item, costs: Costs) -> tuple[str, ...]:
    """Everything about an item that its box has no room for."""
    item = item.first or item
    member = typical(item)
    lines = [_full_name(part, costs) for part in member.layers]
    ends = {"in" if item.kind == "input" else "out": item.results}
    if not item.is_pill:
        lines.append(item.path)
        ends = {"in": item.entering} | ends
    lines += (f"{end}: {', '.join(tensor_texts(o, costs))}" for end, o in ends.items() if o)
    weights = costs.weights(item).values()
    if count := sum(weight.size for weight in weights):
        frozen = sum(weight.size for weight in weights if not weight.trainable)
        lines.append(plural(count, "parameter") + (f", {frozen:,} frozen" if frozen else ""))
    lines.append(flops_line(costs, item.ops))
    return tuple(filter(None, lines))


def _full_name(item: Item, costs: Costs) -> str:
    if item.scope and not item.scope.is_call:
        around = costs.flow.modules.get(item.path)
        return f"{item.type}, in {around.type}" if around else item.type
    if item.scope:
        return module_text(item.scope.module)
    if item.is_op:
        node = costs.flow.nodes[item.ops[0]]
        return f"{node.op}({shortened(node.arguments, 200)})"
    return item.path if not item.is_group else plural(costs.work(item), "operation")


def tensor_texts(outlets: Iterable[Outlet], costs: Costs) -> tuple[str, ...]:
    """The shape and dtype of each of some tensors. Equal neighbours are counted."""
    return _texts(*map(costs.flow.result, dict.fromkeys(outlets)))


@lru_cache(maxsize=1024)
def _texts(*results: Result) -> tuple[str, ...]:
    texts = [shortened(f"{shape_text(r)} {r.dtype or ''}".strip(), 80) for r in results]
    runs = ((text, len(list(run))) for text, run in groupby(filter(None, texts)))
    return at_most([f"{text} ({n} tensors)" if n > 1 else text for text, n in runs], _MOST_TENSORS)


def module_text(module: Module) -> str:
    """A module as it prints itself, without its children."""
    return f"{module.type}({shortened(module.settings, 400)})" if module.settings else module.type
