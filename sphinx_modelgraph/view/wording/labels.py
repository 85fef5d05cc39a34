"""What the box of an item says."""

import re
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from sphinx_modelgraph.analysis.axes import AxisRoles
from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.analysis.families import JUNCTIONS, plain_name
from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.plumbing import Content, Plumbing
from sphinx_modelgraph.graph import Node
from sphinx_modelgraph.view.figure import Box, Name
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.differences import difference, typical
from sphinx_modelgraph.view.wording.text import (
    flops_text,
    listed,
    parameters_text,
    plural,
    result_text,
    settings_text,
    shape_text,
    shortened,
)
from sphinx_modelgraph.view.wording.titles import counted_title, title_of

_ALERTS = {
    "lost": "flow lost",
    "unreached": "no input reaches this",
    "branch": "branches on values",
    "shape": "size depends on values",
}
_ORDERS = {"series": (), "parallel": ("in parallel",), "dense": ("densely connected",)}


class Labeller:
    """Makes each item's box once. Paths are whole; a panel shortens them."""

    def __init__(self, plumbing: Plumbing, costs: Costs, details: Collection[str]) -> None:
        self.plumbing, self.flow, self.costs, self.details = plumbing, plumbing.flow, costs, details
        self.axes = AxisRoles(self.flow)
        self._boxes: dict[Item, Box] = {}

    def box(self, item: Item) -> Box:
        """The box for `item`, without what only the finished figure needs."""
        if item not in self._boxes:
            is_border = item.kind in ("input", "output")
            box = self._pill(item) if is_border else self._card(item)
            if item.results:
                box = replace(box, resolution=self.axes.resolution(item.results[0]))
            self._boxes[item] = self.alerted(box, item.ops)
        return self._boxes[item]

    def alerted(self, box: Box, nodes: Sequence[int]) -> Box:
        """`box` with a few words for the gravest note on any of `nodes`."""
        notes = self.flow.notes
        found = [notes[node] for node in nodes if node in notes] if notes else []
        if not found:
            return box
        note = min(found, key=lambda note: list(_ALERTS).index(note.kind))
        return replace(box, alert=_ALERTS[note.kind], is_alarming=note.warns)

    def _pill(self, item: Item) -> Box:
        results = [self.flow.result(outlet) for outlet in item.results]
        details = set(self.details)
        if "shapes" in details and "float" not in (results[0].dtype or "float"):
            details.add("dtype")
        texts = list(dict.fromkeys(result_text(result, details) for result in results))
        return Box(
            "pill",
            item.kind,
            (Name(item.path),),
            repeat=len(results),
            results=(f"{texts[0]}, …" if len(texts) > 1 else texts[0],),
        )

    def _card(self, item: Item) -> Box:
        if item.kind == "op" and item.family == "junction" and not self._rows(item):
            return self._junction(item)
        member = typical(item)
        is_block = member.kind in ("block", "group")
        family = member.family if member.family in ("attention", "recurrent") else ""
        family = (family or "block") if is_block else member.family.replace("junction", "")
        if self.flow.graph.tracer == "autograd" and family != "block":
            # Blue and orange mean parameters and saved tensors there.
            family = ""
        if item.kind == "op" and self.flow.result(item.results[0]).shape is None:
            family = "value"
        return Box(
            "card",
            family or "op",
            title_of(item, self.plumbing),
            settings=self._shared_settings(item),
            repeat=len(item.parts) if item.kind == "fold" else 1,
            remarks=self._remarks(item),
            path=item.path or self._stand_in_path(member.first or member),
            results=(self.results_text(item.results),),
            details=self._rows(item.first or item),
            has_inside=member.kind != "row" and bool(member.parts),
        )

    def _junction(self, item: Item) -> Box:
        op = item.ops[0]
        node, content = self.flow.nodes[op], self.plumbing.content
        sign = JUNCTIONS[plain_name(node.op)]
        others = self._stored_names(item)
        if not others:
            kinds = {content[source] for source, _ in item.entering}
            others = ["mask"] if Content.MASK in kinds else []
            others += ["constant"] if Content.CONSTANT in kinds else []
        if not others and len(sign) == 1 and len(item.entering) == 1:
            others = [_number(node)]
        text = listed(filter(None, others), 2)
        is_reflected = plain_name(node.op) == "rsub"
        title = (Name(f"{text} {sign}" if is_reflected else sign, node.symbol),)
        results = (self.results_text(item.results),) if len(sign) > 1 else ()
        return Box("junction", "junction", title, "" if is_reflected else text, results=results)

    def _stored_names(self, item: Item) -> list[str]:
        """The weights that loose operations read, named from the module that runs them."""
        nodes = self.flow.nodes
        names: dict[str, list[str]] = {"parameter": [], "buffer": []}
        for op in item.ops:
            for index in self.plumbing.stored[op]:
                node, here = nodes[index], nodes[op].module
                # Rotary positions, say, go by the name of the module that made them.
                is_made = node.kind == "buffer" and node.module != here
                name = (
                    node.module.rpartition(".")[2]
                    if is_made
                    else node.name.removeprefix(f"{here}.")
                )
                names.get(node.kind, []).append(shortened(name or node.name, 32))
        return list(filter(None, names["parameter"] or names["buffer"]))

    def _stand_in_path(self, item: Item) -> str:
        if item.kind == "group":
            paths = [part.path for part in item.parts if part.path]
            if paths:
                return paths[0] if len(paths) == 1 else f"{paths[0]} …"
            return plural(self.costs.work(item), "operation")
        return "".join(self._stored_names(item)[:1])

    def _shared_settings(self, item: Item) -> str:
        """A fold shows settings only if all of its members have them."""
        if item.kind != "fold":
            return self._settings(item)
        texts = {self._shared_settings(m) for m in {m.exact: m for m in item.parts}.values()}
        return texts.pop() if len(texts) == 1 else ""

    def _settings(self, item: Item) -> str:
        if item.kind == "row":
            return next(filter(None, map(self._settings, item.parts)), "")
        if item.kind == "op":
            node = self.flow.nodes[item.ops[0]]
            arguments = re.sub(r"(, )?inplace=\w+", "", "" if node.opcode else node.arguments)
            stored = (self.flow.nodes[index] for index in self.plumbing.stored[item.ops[0]])
            if weight := next((node for node in stored if node.kind == "parameter"), None):
                return " ".join(["weight", *map(shape_text, weight.outputs)])
            return arguments if len(arguments) <= 20 else ""
        if item.scope is None:
            return ""
        module = item.scope.module
        facts = dict(module.facts)
        axes = re.search(r"([23])d$", module.type)
        if axes and isinstance(kernel := facts.get("kernel_size"), int):
            facts["kernel_size"] = (kernel,) * int(axes[1])
        if item.family != "dropout":
            facts.pop("p", None)
        if item.kind == "block" and item.family != "attention":
            return ""
        return settings_text(facts, has_children=item.kind == "block")

    def _remarks(self, item: Item) -> tuple[str, ...]:
        if item.kind == "block":
            stacks = (p for p in item.parts if p.kind == "fold" and typical(p).kind == "block")
            main = next((p for p in stacks if len(p.ops) * 2 > len(item.ops)), None)
            if main:
                return (f"{len(main.parts)} × {typical(main).type}",)
            names = (
                name.text for part in item.parts for name in counted_title(part, self.plumbing)
            )
            return (f"of {listed(names, 3)}",) if item.is_container else ()
        if item.kind != "fold":
            return ()
        first, last = (self.costs.weights(item.parts[i]).keys() for i in (0, -1))
        shared = ["same weights" if first == last else "shared weights"] if first & last else []
        differs = difference(item, self.costs)
        return (*_ORDERS[item.order], *shared, *([differs.remark] if differs else ()))

    def results_text(self, outlets: Sequence[Outlet]) -> str:
        """The main result, and how many more there are."""
        text = result_text(self.flow.result(outlets[0]), self.details) if outlets else ""
        return shortened(text, 60) + (f" +{len(outlets) - 1}" if text and len(outlets) > 1 else "")

    def _rows(self, item: Item) -> tuple[tuple[str, str], ...]:
        rows = []
        is_autograd = self.flow.graph.tracer == "autograd"
        if (is_autograd or "params" in self.details) and (count := self.costs.parameters(item)):
            rows.append((parameters_text(count), "parameter" if is_autograd else ""))
        if is_autograd:
            stored = {index for op in item.ops for index in self.flow.stored[op]}
            if saved := sum(self.flow.nodes[index].kind == "saved" for index in stored):
                rows.append((plural(saved, "saved tensor"), "saved"))
        if "flops" in self.details and any(flops := self.costs.flops(item.ops)):
            rows.append((f"FLOPs: {flops_text(*flops)}", ""))
        return tuple(rows)


def _number(node: Node) -> str:
    """The scalar operand of an arithmetic operation, if it has one."""
    for word in node.arguments.split(", "):
        try:
            return f"{float(word):.4g}"
        except ValueError:
            continue
    return ""
