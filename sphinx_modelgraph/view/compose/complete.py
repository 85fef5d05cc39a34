"""The complete graph: a box for every node, with its full label."""

from collections.abc import Collection

from msgspec.structs import replace

from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.graph import Graph, Node
from sphinx_modelgraph.view.compose.notes import hidden_text
from sphinx_modelgraph.view.figure import Arrow, Box, Frame, Name, Panel
from sphinx_modelgraph.view.wording.basis import flops_line
from sphinx_modelgraph.view.wording.headings import model_heading
from sphinx_modelgraph.view.wording.labels import Labeller
from sphinx_modelgraph.view.wording.text import (
    at_most,
    parameters_text,
    plural,
    result_text,
    short_path,
    shortened,
)
from sphinx_modelgraph.view.wording.tooltips import module_text

#: An edge between the positions of two nodes, and its kind.
_Link = tuple[int, int, str]
_MOST_RESULTS = 6
_SPELLINGS = {"function": "{}()", "method": ".{}()", "attribute": ".{}"}


def complete_panel(root: Scope, labeller: Labeller, direction: str) -> Panel:
    """Every node of `root`. Only `collapse` and `hide: plumbing` take any away."""
    flow, reasons = labeller.flow, labeller.plumbing.reasons
    frames: list[Frame] = []
    frame_of: dict[int, int | None] = {}
    head_of: dict[int, Scope] = {}
    shut: dict[int, Scope] = {}

    def visit(scope: Scope, frame: int | None) -> None:
        if scope.collapsed:
            shut.update(dict.fromkeys(scope.ops, scope))
            frame_of.update(dict.fromkeys(scope.ops, frame))
            return
        if len(scope.members) == 1 and isinstance(scope.members[0], int) and not scope.is_group:
            head_of[scope.members[0]] = scope
        elif scope is not root and any(op not in reasons for op in scope.ops):
            frames.append(_frame(scope, frame, labeller))
            frame = len(frames) - 1
        for member in scope.members:
            if isinstance(member, Scope):
                visit(member, frame)
            else:
                frame_of[member] = frame

    visit(root, None)
    links: list[_Link] = [
        (flow.position[edge.source], flow.position[edge.target], edge.kind)
        for edge in flow.graph.edges
    ]
    border = _attach(links, frame_of, shut, flow.nodes, is_model=root.call.parent is None)
    hidden = (frame_of.keys() & reasons.keys()) - shut.keys() - border.keys()
    boxes: list[Box] = []
    box_of: dict[int, int] = {}
    stacks = _stacks(links, flow.graph)
    together: dict[object, list[int]] = {}
    for index in sorted(frame_of.keys() - hidden):
        together.setdefault(shut.get(index) or stacks.get(index, index), []).append(index)
    for key, (first, *rest) in together.items():
        if isinstance(key, Scope):
            box = _shut_box(key, labeller, [first, *rest])
        elif rest:
            box = _stack_box([flow.nodes[index] for index in (first, *rest)], labeller)
        else:
            box = _node_box(first, head_of.get(first), labeller, border.get(first, ""))
        box = _edited(box, key if isinstance(key, Scope) else head_of.get(first), labeller)
        box_of.update(dict.fromkeys([first, *rest], len(boxes)))
        boxes.append(replace(box, id=flow.nodes[first].id, frame=frame_of[first]))
    hidden_ops = [node for node in sorted(hidden) if flow.nodes[node].kind == "op"]
    return Panel(
        *model_heading(root, flow),
        boxes=tuple(boxes),
        arrows=_arrows(links, box_of, hidden),
        frames=tuple(frames),
        hidden_text=hidden_text(reasons[op] for op in hidden_ops),
        hidden=tuple(flow.nodes[op].id for op in hidden_ops),
        direction=direction,
    )


def _frame(scope: Scope, parent: int | None, labeller: Labeller) -> Frame:
    module, details = scope.module, labeller.details
    return Frame(
        scope.label or module.type,
        short_path(module.path, 56) if scope.is_call and "paths" in details else "",
        parent,
        module.symbol if scope.is_call else "",
        id=scope.call.id if scope.is_call else scope.label,
        note=scope.note if "notes" in details else "",
        emphasis="highlight" if scope.is_highlighted else "",
    )


def _edited(box: Box, scope: Scope | None, labeller: Labeller) -> Box:
    """A box with what the author says of the scope that it stands for."""
    if "paths" not in labeller.details:
        box = replace(box, path="")
    if scope and scope.label:
        box = replace(box, title=(box.title[0]._replace(text=scope.label),))
    return labeller.marked(box, scope)


def _attach(
    links: list[_Link],
    frame_of: dict[int, int | None],
    shut: dict[int, Scope],
    nodes: tuple[Node, ...],
    is_model: bool,
) -> dict[int, str]:
    """Give the nodes that are not operations a place; returns those that are a focus's inputs."""
    ops = set(frame_of)
    users: dict[int, list[int]] = {}
    for source, target, _ in links:
        if target in ops and source not in ops:
            users.setdefault(source, []).append(target)
    border = {}
    for node, ops_around in users.items():
        places = {frame_of[op] for op in ops_around}
        is_input = nodes[node].kind in ("input", "op")
        frame_of[node] = places.pop() if len(places) == 1 and not is_input else None
        holders = {shut.get(op) for op in ops_around}
        if is_input and not is_model:
            border[node] = "input"
        elif not is_input and len(holders) == 1 and (holder := holders.pop()):
            shut[node] = holder
    if is_model:
        for node in range(len(nodes)):
            frame_of.setdefault(node, None)
    return border


def _stacks(links: list[_Link], graph: Graph) -> dict[int, object]:
    """What one operation saves shares a table, as do its weights. Each tensor has a row."""
    # To autograd a parameter is a node like any other: its gradient is accumulated there.
    kinds = ("saved", "buffer") if graph.tracer == "autograd" else ("parameter", "buffer")
    users: dict[int, set[int]] = {}
    for source, target, _ in links:
        if graph.nodes[source].kind in kinds and not graph.nodes[source].opcode:
            users.setdefault(source, set()).add(target)
    return {
        node: (graph.nodes[node].kind == "saved", frozenset(ops)) for node, ops in users.items()
    }


def _arrows(links: list[_Link], box_of: dict[int, int], hidden: set[int]) -> tuple[Arrow, ...]:
    arrows: dict[tuple[int, int], Arrow] = {}
    bridged: dict[int, dict[int, None]] = {node: {} for node in hidden}
    for source, target, kind in sorted(links, key=lambda link: link[1]):
        if kind == "value" and (source in hidden or target in hidden):
            continue
        origins = [box_of[source]] if source in box_of else bridged.get(source, {})
        if target in hidden:
            bridged[target].update(dict.fromkeys(origins))
        elif target in box_of:
            for origin in origins:
                ends = origin, box_of[target]
                if origin != box_of[target] and (kind == "tensor" or ends not in arrows):
                    arrows[ends] = Arrow(*ends, "value" if kind == "value" else "tensor")
    return tuple(arrows.values())


def _node_box(index: int, scope: Scope | None, labeller: Labeller, role: str) -> Box:
    flow, node = labeller.flow, labeller.flow.nodes[index]
    results = _results(node, labeller.details)
    module = flow.modules.get(node.module)
    settings, path, details = "", node.module, []
    if role or node.kind != "op":
        family = role or node.kind
        name = node.name if node.kind != "op" else ""
        title, path = Name(name or family), family if name and name != family else ""
        if family in ("parameter", "saved"):
            path = ""
    elif node.form == "backward":
        family, title = "op", Name(node.op)
    else:
        is_value = bool(node.outputs) and all(result.shape is None for result in node.outputs)
        family = "value" if is_value else flow.family(node) or "op"
        is_whole = node.form == "module" or (
            scope and scope.call.parent is not None and not node.opcode
        )
        if module and is_whole:
            title, settings = (
                Name(module.type, module.symbol),
                f"({shortened(module.settings, 400)})",
            )
        else:
            title = Name(_SPELLINGS.get(node.form, "{}").format(node.op), node.symbol)
            if not node.opcode and node.arguments:
                title = title._replace(text=title.text.removesuffix("()"))
                settings = f"({node.arguments})"
    count = sum(weight.size for weight in flow.weights_used(index))
    if "params" in labeller.details and count:
        details.append((parameters_text(count), ""))
    if "flops" in labeller.details and (flops := flops_line(labeller.costs, [index])):
        details.append((flops, ""))
    tooltip = [title.text + settings, node.module, *_results(node, ("shapes", "dtype"))]
    tooltip += [plural(count, "parameter")] * bool(count)
    box = Box(
        "entry",
        family,
        (title,),
        settings,
        path=path,
        results=results,
        details=tuple(details),
        tooltip=tuple(filter(None, tooltip)),
        nodes=(node.id,),
    )
    return labeller.alerted(box, [index])


def _results(node: Node, details: Collection[str]) -> tuple[str, ...]:
    texts = [result_text(result, details) for result in node.outputs]
    if len(texts) > 1:
        keys = [result.key or str(number) for number, result in enumerate(node.outputs)]
        texts = [f"{key}: {text}" for key, text in zip(keys, texts, strict=True) if text]
    return at_most(texts, _MOST_RESULTS)


def _stack_box(nodes: list[Node], labeller: Labeller) -> Box:
    kind = nodes[0].kind if len({node.kind for node in nodes}) == 1 else "parameter"
    rows = tuple((" ".join([n.name, *_results(n, labeller.details)]), n.kind) for n in nodes)
    return Box(
        "entry",
        kind,
        (Name("saved" if kind == "saved" else "weights"),),
        details=rows,
        tooltip=tuple(f"{kind} {text}" for text, kind in rows),
        nodes=tuple(node.id for node in nodes),
    )


def _shut_box(scope: Scope, labeller: Labeller, nodes: list[int]) -> Box:
    module, flow = scope.module, labeller.flow
    ports = list(map(flow.outlet, scope.call.outputs))
    box = Box(
        "entry",
        "block",
        (Name(module.type, module.symbol),),
        path=module.path,
        results=(labeller.results_text(ports or [(scope.ops[-1], 0)]),),
        tooltip=(module_text(module), module.path),
        nodes=tuple(flow.nodes[node].id for node in nodes),
    )
    return labeller.alerted(box, nodes)
