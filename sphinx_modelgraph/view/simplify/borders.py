"""The named inputs and outputs of the model, a block or a group."""

import re
from collections.abc import Sequence
from itertools import takewhile

from sphinx_modelgraph.analysis.flow import Flow, Outlet
from sphinx_modelgraph.analysis.formulas.names import VariableNames, is_telling
from sphinx_modelgraph.analysis.plumbing import Content, Plumbing
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.graph import Port
from sphinx_modelgraph.view.simplify.items import Item

# A list of more tensors than this is one pill.
_MOST_APART = 3
_INDEX = re.compile(r"(^|\.)\d+(?=\.|$)|\[\d+\]")
_LAST_INDEX = re.compile(r"(^|\.)\d+$|\[\d+\]$")
_ONLY_ENTRY = re.compile(r"^(0\.)+(?=\D)")
_UNNAMED = re.compile(r"(input|output)(\[\d+\])*|from .*")
_Named = tuple[str, Outlet]
Border = tuple[list[Item], list[Item]]


def entering(flow: Flow, ops: Sequence[int]) -> list[Outlet]:
    """What `ops` take from other nodes."""
    inside = set(ops)
    operands = flow.operands
    return list({o: None for op in ops for o in operands[op] if o[0] not in inside})


def leaving(plumbing: Plumbing, ops: Sequence[int], scope: Scope | None) -> list[Outlet]:
    """The results of `ops` that matter to other nodes, in the order in which they are returned."""
    flow, needed, inside = plumbing.flow, plumbing.needed, set(ops)
    used = {
        (op, output): None
        for op in ops
        for user, output in flow.users[op]
        if user not in inside and needed[user]
    }
    if len(used) == 1:
        return list(used)
    returned = _names(flow, scope.call.outputs) if scope else {}
    outlets = list(dict.fromkeys([*(o for o in returned if o in used), *used]))
    return [o for o in outlets if plumbing.content[o[0]] > Content.MASK] or outlets


def model_border(plumbing: Plumbing) -> Border:
    """The model's own inputs and outputs."""
    flow = plumbing.flow
    inputs, outputs = [], []
    for index, node in enumerate(flow.nodes):
        if node.kind == "input":
            inputs.append((node.name, (index, 0)))
        elif node.kind == "output" and index not in plumbing.reasons:
            outputs.append((node.name, (index, 0)))
    ends = _pills(inputs, "input"), _pills(outputs, "output")
    for pill in ends[0] + ends[1]:
        pill.ops = [index for index, _ in pill.results]
        pill.entering = entering(flow, pill.ops)
    return ends


def bare_border(plumbing: Plumbing, block: Item) -> Border:
    """A block's border for the passes, which need its names only to tell lists of tensors."""
    if len(block.entering) > 1 or len(block.results) > 1:
        return item_border(plumbing, block)
    inputs = [Item("input", [], [], [outlet]) for outlet in block.entering]
    return inputs, [Item("output", [], [outlet], [outlet]) for outlet in block.results]


def item_border(plumbing: Plumbing, item: Item) -> Border:
    """What enters and leaves a block or group, without masks and positions."""
    flow, scope = plumbing.flow, item.scope
    ops = ops_inside(plumbing, item)
    taken, given = entering(flow, ops), leaving(plumbing, ops, scope)
    taken = [o for o in taken if plumbing.content[o[0]] > Content.MASK] or taken
    arguments = (
        _names(flow, scope.call.inputs)
        if scope
        else {o: _origin(flow, o, item.ops[0]) for o in taken}
    )
    keys = _names(flow, scope.call.outputs) if scope else {}
    taken = list(dict.fromkeys([*(o for o in arguments if o in taken), *taken]))
    if len(given) == 1 and keys.get(given[0], "").isdigit():
        keys = {}
    inputs = _pills([(arguments.get(outlet, ""), outlet) for outlet in taken], "input")
    outputs = _pills([(keys.get(outlet, ""), outlet) for outlet in given], "output")
    for pill in outputs:
        pill.entering = pill.results
    return inputs, outputs


def with_variable_names(border: Border, subject: Item, names: VariableNames) -> Border:
    """A border whose unnamed pills are called as the code calls them: `return action, value`."""
    nodes, scope = names.program.nodes, subject.scope
    call = nodes[subject.ops[-1]].call_id if subject.ops else ""
    if scope and scope.is_call:
        call = scope.call.id
    pills = [*border[0], *border[1]]
    taken = {pill.path for pill in pills}
    for pill in pills:
        tensors = pill.entering if pill.kind == "output" else pill.results
        is_unnamed = _UNNAMED.fullmatch(pill.path) and (pill.kind == "output" or not pill.ops)
        if is_unnamed and len(tensors) == 1 == len(pill.results):
            name = names.in_call(call).get(names.value(tensors[0]), "")
            is_one_of_several = len(border[pill.kind == "output"]) > 1
            if is_telling(name) or (is_one_of_several and len(name) == 1):
                name += "′" if name in taken else ""
                pill.path = pill.path if name in taken else name
                taken.add(name)
    return border


def ops_inside(plumbing: Plumbing, subject: Item) -> list[int]:
    """The operations of the panel that shows `subject`, with the plumbing among a group's parts."""
    if subject.scope:
        return subject.scope.ops
    flow, hidden = plumbing.flow, plumbing.reasons
    own, first = set(subject.ops), min(subject.ops)
    calls = {flow.nodes[op].call_id for op in own}

    # With the plumbing that leads up to it, a group's inputs are the same as those of its box.
    def is_inside(op: int) -> bool:
        return op in own or (op in hidden and (op > first or flow.nodes[op].call_id in calls))

    return sorted(filter(is_inside, flow.before(own, is_inside)))


def _origin(flow: Flow, outlet: Outlet, first_op: int) -> str:
    """A name for what a group takes: that of the input or the layer that it comes from."""
    node = flow.nodes[outlet[0]]
    if node.kind == "input":
        return node.name
    theirs, ours = node.module.split("."), flow.nodes[first_op].module.split(".")
    while theirs and theirs[:1] == ours[:1] and not "".join(theirs[1:2]).isdigit():
        theirs, ours = theirs[1:], ours[1:]
    name = ".".join([*theirs[:1], *takewhile(str.isdigit, theirs[1:])])
    return name and f"from {name}"


def _names(flow: Flow, ports: Sequence[Port]) -> dict[Outlet, str]:
    names: dict[Outlet, str] = {}
    for port in ports:
        names.setdefault(flow.outlet(port), port.name)
    return names


def _pills(named: list[_Named], kind: str) -> list[Item]:
    if all(_ONLY_ENTRY.match(name) for name, _ in named):
        # The only entry of a list, such as a detector's result for its one image.
        named = [(_ONLY_ENTRY.sub("", name), outlet) for name, outlet in named]
    lists = _lists(named, _LAST_INDEX)
    if not all(len(members) > _MOST_APART for members in lists.values()):
        lists = _lists(named, _INDEX)

    def pill(name: str, outlets: list[Outlet]) -> Item:
        if not name or name[0].isdigit():
            name = f"{kind}.{name}".rstrip(".")
        name = re.sub(r"\.(\d+)(?=\.|$)", r"[\1]", name)
        return Item("input" if kind == "input" else "output", [], [], outlets, path=name)

    pills = []
    for stem, members in lists.items():
        if len(members) > _MOST_APART:
            pills.append(pill(stem, [outlet for _, outlet in members]))
        else:
            pills += (pill(name, [outlet]) for name, outlet in members)
    return pills


def _lists(named: list[_Named], index: re.Pattern[str]) -> dict[str, list[_Named]]:
    """The tensors whose names are the same without `index`."""
    lists: dict[str, list[_Named]] = {}
    for name, outlet in named:
        lists.setdefault(index.sub("", name).lstrip("."), []).append((name, outlet))
    return lists
