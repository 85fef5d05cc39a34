"""What hovering over an item's box tells."""

from collections.abc import Sequence

from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.graph import Module
from sphinx_modelgraph.view.simplify.items import Item, typical
from sphinx_modelgraph.view.wording.basis import flops_line
from sphinx_modelgraph.view.wording.text import plural, shape_text, shortened


def tooltip_of(item: Item, costs: Costs) -> tuple[str, ...]:
    """Everything about an item that its box has no room for."""
    item = item.first or item
    member = typical(item)
    lines = [_full_name(part, costs) for part in member.layers]
    if not item.is_pill:
        lines.append(item.path)
        lines.append(_tensors("in", item.entering, costs))
    lines.append(_tensors("out" if item.kind != "input" else "in", item.results, costs))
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


def _tensors(label: str, outlets: Sequence[Outlet], costs: Costs) -> str:
    results = [costs.flow.result(outlet) for outlet in dict.fromkeys(outlets)]
    texts = [f"{shape_text(r)} {r.dtype or ''}".strip() for r in results[:4]]
    more = f" and {len(results) - 4} more" if len(results) > 4 else ""
    return f"{label}: {', '.join(texts)}{more}" if texts else ""


def module_text(module: Module) -> str:
    """A module as it prints itself, without its children."""
    return f"{module.type}({shortened(module.settings, 400)})" if module.settings else module.type
