"""The settings, shapes and costs of a module call or of any other operations, from the Graph."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from msgspec.structs import replace

from sphinx_modelgraph.analysis.costs import Amount, Costs
from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.graph import Weight
from sphinx_modelgraph.request import format_bytes
from sphinx_modelgraph.view.compose.notes import hidden_text
from sphinx_modelgraph.view.explore.details import PartDetails
from sphinx_modelgraph.view.figure import Box, Panel
from sphinx_modelgraph.view.simplify.borders import entering, leaving
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.extents import field_text, stride_text, widest_extents
from sphinx_modelgraph.view.wording.text import flops_text, settings_text, shortened
from sphinx_modelgraph.view.wording.tooltips import module_text, tensor_texts


def call_details(found: Scope, costs: Costs, box: Box | None = None) -> PartDetails:
    """A module call. Its parameters are all that it holds, as in `module.parameters()`."""
    flow, call, module, ops = costs.flow, found.call, found.module, found.ops
    taken = list(map(flow.outlet, call.inputs))
    part = PartDetails(
        "module",
        module.type,
        module.symbol,
        settings_text(module.facts) if len(ops) == 1 else "",
        module_text(module),
        tensor_texts(taken or entering(flow, ops), costs),
        tensor_texts(_results(found, costs), costs),
    )
    return _worded(_costed(part, ops, flow.weights_under(module), costs), box)


def item_details(item: Item, costs: Costs, box: Box) -> PartDetails:
    """An item that is no module call. Its parameters are those that it reads."""
    taken, given = _border(item, costs)
    if item.twins:
        # The members of a frame mostly take and give the same, which needs saying only once.
        given = [outlet for twin in item.twins for outlet in _border(twin, costs)[1]]
        taken, given = (
            list({costs.flow.result(o): o for o in each}.values()) for each in (taken, given)
        )
    part = PartDetails(
        "repeat" if item.is_fold else "input" if item.kind == "input" else "other",
        box.heading,
        inputs=() if item.is_pill else tensor_texts(taken, costs),
        outputs=tensor_texts(given, costs),
    )
    if len(item.ops) == 1 and (node := costs.flow.nodes[item.ops[0]]).kind == "op":
        call = f"{node.op}({shortened(node.arguments, 200)})"
        # The symbol in its title may be that of the module around it, which is something else.
        part = replace(part, symbol=node.symbol, call=call, source=node.source)
    ops = [] if item.is_pill else item.ops
    return _worded(_costed(part, ops, costs.weights(item).values(), costs), box)


def _border(item: Item, costs: Costs) -> tuple[list[Outlet], list[Outlet]]:
    """What an item takes and gives. A group may give more than its last part does."""
    if not item.is_group or item.twins:
        return item.entering, item.results
    inside = costs.flow.between(item.ops, costs.plumbing.reasons.__contains__)
    taken = [outlet for outlet in item.entering if outlet[0] not in inside]
    return taken, leaving(costs.plumbing, sorted(inside), None) or item.results


def hidden_lines(panel: Panel) -> tuple[str, ...]:
    """The line on what a panel hides, if it hides anything."""
    return (panel.hidden_text,) if panel.hidden_text else ()


def _worded(part: PartDetails, box: Box | None) -> PartDetails:
    """`part` under the title of its box, which may be a mechanism's or the author's."""
    if box is None:
        return part
    lines = filter(None, (*box.lines, *box.remarks, box.alert, box.note, *part.lines))
    return replace(
        part, title=box.heading, settings=box.settings or part.settings, lines=tuple(lines)
    )


def _costed(
    part: PartDetails, ops: Sequence[int], weights: Iterable[Weight], costs: Costs
) -> PartDetails:
    weights, reasons = list(weights), costs.plumbing.reasons
    flops, hidden = costs.sample_flops(ops), [reasons[op] for op in ops if op in reasons]
    if costs.flow.graph.has_backward_costs:
        backward, kept = costs.sample_backward_flops(ops), costs.kept_bytes(ops)
        part = replace(part, backward_flops=_rounded(backward), activations=_bytes_text(kept))
    is_exact = flops.known >= 1000 and not flops.is_partial
    return replace(
        part,
        parameters=sum([weight.size for weight in weights]),
        frozen=sum([weight.size for weight in weights if not weight.trainable]),
        flops=f"{_rounded(flops)} ({flops.known:,})" if is_exact else _rounded(flops),
        macs=_rounded(flops.multiply_adds),
        lines=(hidden_text(hidden),) if hidden else (),
    )


@lru_cache(maxsize=1024)
def _rounded(amount: Amount) -> str:
    return flops_text(*amount) if any(amount) else ""


@lru_cache(maxsize=1024)
def _bytes_text(amount: Amount) -> str:
    parts = [format_bytes(amount.known) if amount.known else "", "?" if amount.is_partial else ""]
    return " + ".join(filter(None, parts))


def module_extents(calls: Iterable[Scope], costs: Costs) -> tuple[tuple[str, str, str], ...]:
    """What `FigureDetails.extents` holds. A module whose calls differ in them has none."""
    texts: dict[str, tuple[str, str]] = {}
    words = cache(lambda extents: (field_text(extents), stride_text(extents)))
    for found in calls:
        own = words(widest_extents(costs.receptive_fields, _results(found, costs)))
        texts[found.module.path] = own if texts.get(found.module.path, own) == own else ("", "")

    def inherited(path: str) -> tuple[str, str]:
        while path:
            if (path := path.rpartition(".")[0]) in texts:
                return texts[path]
        return "", ""

    return tuple((path, *own) for path, own in texts.items() if own != inherited(path))


def _results(found: Scope, costs: Costs) -> Sequence[Outlet]:
    flow, ops = costs.flow, found.ops
    if found.call.outputs:
        return list(map(flow.outlet, found.call.outputs))
    if len(ops) == 1:
        return [(ops[0], output) for output in range(len(flow.nodes[ops[0]].outputs))]
    return leaving(costs.plumbing, ops, None)
