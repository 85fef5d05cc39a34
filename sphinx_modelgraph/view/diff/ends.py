"""The inputs and outputs of a merged figure."""

from collections import defaultdict
from typing import NamedTuple

from sphinx_modelgraph.graph import Node
from sphinx_modelgraph.view.diff.findings import NEW, OLD, Findings
from sphinx_modelgraph.view.diff.lines import SIGNS
from sphinx_modelgraph.view.diff.wording import from_to
from sphinx_modelgraph.view.figure import Box, Emphasis, Name
from sphinx_modelgraph.view.wording.text import plural, result_text

_MOST_PILLS = 3
_Ends = tuple[Node | None, Node | None]


class End(NamedTuple):
    """A pill, and the ids of its nodes in the old graph and in the new one."""

    box: Box
    nodes: tuple[list[str], list[str]]


def model_ends(findings: Findings, kind: str) -> list[End]:
    """A pill for each "input" or "output". Where many fared alike, they share one."""
    comparison = findings.comparison
    old, new = ([n for n in g.nodes if n.kind == kind] for g in (comparison.old, comparison.new))
    earlier = {comparison.counterparts.get(node.id): node for node in old}
    pairs: list[_Ends] = [(earlier.get(node.id), node) for node in new]
    pairs += ((node, None) for node in old if node.id not in comparison.counterparts)
    rewired = {n for c in findings.marked if c.kind == "rewired" for n in c.new_nodes}
    alike: dict[Emphasis, list[End]] = defaultdict(list)
    for pair in pairs:
        if not all(
            n is None or n.id in hidden for n, hidden in zip(pair, findings.hidden, strict=True)
        ):
            end = _pill(findings, kind, pair, rewired)
            alike[end.box.emphasis].append(end)
    return [
        e for ends in alike.values() for e in (ends if len(ends) <= _MOST_PILLS else [_many(ends)])
    ]


def border_ends(findings: Findings, inside: list[list[str]]) -> tuple[End, End]:
    """The two pills of a focus on the nodes `inside`. All that ran before it feeds the first."""
    before: tuple[list[str], list[str]] = [], []
    after: tuple[list[str], list[str]] = [], []
    for side in (OLD, NEW):
        flow = findings.contexts[side].flow
        ops = {flow.position[node] for node in inside[side]}
        for op in ops:
            before[side].extend(flow.nodes[s].id for s, _ in flow.operands[op] if s not in ops)
            users = (flow.nodes[user] for user, _ in flow.users[op] if user not in ops)
            after[side].extend(user.id for user in users)
    return (
        End(Box("pill", "input", (Name("input"),), id="input"), before),
        End(Box("pill", "output", (Name("output"),), id="output"), after),
    )


def _pill(findings: Findings, kind: str, pair: _Ends, rewired: set[str]) -> End:
    was, now = pair
    dtypes = {result.dtype for node in pair if node for result in node.outputs[:1]}
    details = {"shapes", *findings.view.show, *["dtype"] * (len(dtypes) > 1)}
    names = [node.name or kind if node else "" for node in pair]
    results = [result_text(n.outputs[0], details) if n and n.outputs else "" for n in pair]
    is_rewired = now is not None and now.id in rewired
    is_same = len(set(names)) == len(set(results)) == 1 and not is_rewired
    emphasis: Emphasis = (
        "added" if not was else "removed" if not now else "" if is_same else "changed"
    )
    box = Box(
        "pill",
        kind,
        (Name(SIGNS.get(emphasis, "") + from_to(*names)),),
        settings="rewired" * is_rewired,
        results=() if "shapes" in findings.view.hide else (from_to(*results),),
        id=f"{kind}:{names[NEW] or names[OLD]}",
        nodes=(now.id,) if now else (),
        emphasis=emphasis,
    )
    return End(box, ([was.id] if was else [], [now.id] if now else []))


def _many(ends: list[End]) -> End:
    first = ends[0].box
    old, new = ([node for end in ends for node in end.nodes[side]] for side in (OLD, NEW))
    title = Name(SIGNS.get(first.emphasis, "") + plural(len(ends), first.family))
    details = tuple(f"{end.box.heading} {''.join(end.box.results)}" for end in ends[:12])
    box = Box(
        "pill",
        first.family,
        (title,),
        tooltip=details,
        id=first.id,
        nodes=tuple(new),
        emphasis=first.emphasis,
    )
    return End(box, (old, new))
