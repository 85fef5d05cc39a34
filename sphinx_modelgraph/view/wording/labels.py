"""What the box of an item says."""

from collections.abc import Collection, Sequence
from math import prod

from msgspec.structs import replace

from sphinx_modelgraph.analysis.axes import AxisRoles
from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.analysis.flow import Outlet
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.graph import Result
from sphinx_modelgraph.typeset import joined
from sphinx_modelgraph.view.figure import Box, Name
from sphinx_modelgraph.view.simplify.items import Item, commonest, typical
from sphinx_modelgraph.view.simplify.paths import siblings_path
from sphinx_modelgraph.view.simplify.wiring import readers
from sphinx_modelgraph.view.wording.basis import flops_line
from sphinx_modelgraph.view.wording.differences import Difference, difference
from sphinx_modelgraph.view.wording.formula_boxes import with_formula
from sphinx_modelgraph.view.wording.formula_words import FormulaWriter
from sphinx_modelgraph.view.wording.operands import Operands
from sphinx_modelgraph.view.wording.patterns import where_text
from sphinx_modelgraph.view.wording.settings import settings_of
from sphinx_modelgraph.view.wording.sharing import fold_sharing
from sphinx_modelgraph.view.wording.text import (
    listed,
    parameters_text,
    plural,
    result_text,
    shortened,
)
from sphinx_modelgraph.view.wording.titles import title_of
from sphinx_modelgraph.view.wording.tooltips import tooltip_of

_ALERTS = {
    "lost": "flow lost",
    "unreached": "no input reaches this",
    "branch": "branches on values",
    "shape": "size depends on values",
}
_ORDERS = {"series": (), "parallel": ("in parallel",), "dense": ("densely connected",)}


class Labeller:
    """Makes each item's box once. Paths are whole; a panel shortens them."""

    def __init__(
        self,
        plumbing: Plumbing,
        costs: Costs,
        details: Collection[str],
        symbols: Sequence[tuple[str, str]] = (),
    ) -> None:
        self.plumbing, self.flow, self.costs, self.details = plumbing, plumbing.flow, costs, details
        self.formulas = FormulaWriter(plumbing, symbols)
        self.axes, self.operands = AxisRoles(self.flow), Operands(self.formulas)
        self._boxes: dict[Item, Box] = {}
        self._differences: dict[Item, Difference] = {}

    def box(self, item: Item) -> Box:
        """The box for `item`, without what only the finished figure needs."""
        if item not in self._boxes:
            box = self._pill(item) if item.is_pill else self._card(item)
            if "formulas" in self.details:
                box = with_formula(box, item, self.formulas)
            if item.results:
                box = replace(box, resolution=self.axes.resolution(item.results[0]))
            box = self.marked(box, typical(item).scope)
            self._boxes[item] = self.alerted(box, item.ops)
        return self._boxes[item]

    def with_tooltip(self, box: Box, item: Item) -> Box:
        """`box` with the tooltip of its item. That of a pill is there from the start."""
        return box if box.tooltip else replace(box, tooltip=tooltip_of(item, self.costs))

    def marked(self, box: Box, scope: Scope | None) -> Box:
        """`box` with the note and the highlight that the author gave a scope."""
        if not (scope and (scope.note or scope.is_highlighted)):
            return box
        note = scope.note if "notes" in self.details else ""
        return replace(box, note=note, emphasis="highlight" if scope.is_highlighted else "")

    def alerted(self, box: Box, nodes: Sequence[int]) -> Box:
        """`box` with a few words for the gravest note on any of `nodes`."""
        notes = self.flow.notes
        found = [notes[node] for node in nodes if node in notes] if notes else []
        found = [note for note in found if note.kind in _ALERTS]
        if not found:
            return box
        note = min(found, key=lambda note: list(_ALERTS).index(note.kind))
        return replace(box, alert=_ALERTS[note.kind], is_alarming=note.warns)

    def difference(self, fold: Item) -> Difference:
        """How the members of a fold differ."""
        if fold not in self._differences:
            # The steps of a loop differ in their bookkeeping, which is no news.
            members = [part.core for part in (fold.parts[:1] if fold.mechanism else fold.parts)]
            is_parallel = fold.order == "parallel"
            self._differences[fold] = difference(members, self.costs, self.axes, is_parallel)
        return self._differences[fold]

    def results_text(self, outlets: Sequence[Outlet]) -> str:
        """The main result, and how many more there are."""
        return self._shapes_text([outlets])

    def item_results_text(self, item: Item) -> str:
        """The same for an item. Of results side by side, an axis in which they differ is "…"."""
        if item.mechanism and item.mechanism.facts is None and item.results[1:]:
            # A step such as a router says what it gives in its own words.
            return ""
        members = item.twins or [item]
        if item.is_fold and item.order == "parallel" and not item.mechanism:
            members = [member for twin in members for member in twin.parts]
        return self._shapes_text(list(map(self._results, members)))

    def _results(self, item: Item) -> Sequence[Outlet]:
        """What an item hands on. A group or a stack may give more than its last part does."""
        if item.is_group:
            outlets = [outlet for part in item.parts[::-1] for outlet in part.results]
        elif item.is_fold and item.order != "parallel" and not item.mechanism:
            outlets = [*item.results, *(o for m in item.parts[-2::-1] for o in m.results[:1])]
        else:
            return self._returned(item)
        inside = set(item.ops)
        return [o for o in outlets if readers(self.plumbing, [o]) - inside] or item.results

    def _returned(self, item: Item) -> Sequence[Outlet]:
        """An item's results, without the earlier writes to a tensor that it fills and returns."""
        flow = self.flow
        if len(item.results) < 2 or not item.scope:
            return item.results
        returned = set(map(flow.outlet, item.scope.call.outputs))
        kinds = {(flow.nodes[o[0]].op, flow.result(o)) for o in returned if o in item.results}
        return [
            outlet
            for outlet in item.results
            if outlet in returned or (flow.nodes[outlet[0]].op, flow.result(outlet)) not in kinds
        ]

    def _shapes_text(self, each: Sequence[Sequence[Outlet]]) -> str:
        results = [self.flow.result(outlets[0]) for outlets in each if outlets]
        if (
            len(each) == 1
            and len(shapes := {replace(self.flow.result(o), key="") for o in each[0]}) == 1
        ):
            text = shortened(result_text(shapes.pop(), self.details), 60)
            return f"{len(each[0])} of {text}" if text and each[0][1:] else text
        text = shortened(result_text(_common_result(results), self.details), 60) if results else ""
        more = len(each[0]) - 1
        return f"{text} and {more} more" if text and more > 0 else text

    def _pill(self, item: Item) -> Box:
        results = [self.flow.result(outlet) for outlet in item.results]
        details = set(self.details)
        if "shapes" in details and "float" not in (results[0].dtype or "float"):
            details.add("dtype")
        text = result_text(_common_result(results), details)
        facts = self.flow.nodes[item.ops[0]].facts if item.ops else {}
        kind = str(facts.get("type", "learned" if facts.get("learned") else ""))
        box = Box("pill", item.kind, (Name(item.path),), kind, len(results), results=(text,))
        return self.with_tooltip(box, item)

    def _card(self, item: Item) -> Box:
        where = (where_text(item.presence),) if item.presence else ()
        if item.is_op and item.family == "junction" and not self._rows(item):
            return self._junction(item, where)
        is_slice = item.is_op and self.flow.program.steps[item.ops[0]].kind == "slice"
        if is_slice and self.flow.nodes[item.ops[0]].outputs[1:]:
            return self._split(item, where)
        member, settings = typical(item), settings_of(item, self.operands)
        return Box(
            "card",
            self._family(item),
            title_of(item, self.plumbing),
            settings=settings.beside or self._rescaling(item),
            repeat=item.count,
            remarks=(*where, *self._remarks(item)),
            lines=(*settings.lines, *self._scales(item), *self._members(item)),
            path=item.path or self._stand_in_path(member.first or member),
            results=tuple(filter(None, [self.item_results_text(item)])),
            details=self._rows(item),
            has_inside=not member.is_row and bool(member.parts),
        )

    def _family(self, item: Item) -> str:
        """The colour of a card. A block has one only if it is known what it computes."""
        member = item if item.mechanism else typical(item)
        family = member.family.replace("junction", "")
        is_known = member.mechanism or family in ("attention", "recurrent")
        if (member.is_block or member.is_group) and not is_known:
            return "block"
        if item.is_op and self.flow.result(item.results[0]).shape is None:
            return "value"
        # To autograd, blue and orange mean parameters and saved tensors.
        return family if family and self.flow.graph.tracer != "autograd" else "op"

    def _junction(self, item: Item, where: tuple[str, ...]) -> Box:
        labels = {self.operands.junction(twin) for twin in _examples(item)}
        title, beside = self.operands.junction(item.first or item)
        # Twins each have their own weight, such as "layers.3.gamma" and "layers.4.gamma".
        beside = joined(
            " ", filter(None, [beside if len(labels) == 1 else "varying operand", *where])
        )
        results = (self.item_results_text(item),) if title in ("concat", "stack") else ()
        name = Name(title, self.flow.nodes[item.ops[0]].symbol)
        return Box("junction", "junction", (name,), beside, results=results)

    def _split(self, item: Item, where: tuple[str, ...]) -> Box:
        """A tensor cut into pieces, which is drawn as small as the concat that undoes it."""
        shapes = dict.fromkeys(self.results_text([outlet]) for outlet in item.results)
        node = self.flow.nodes[item.ops[0]]
        text = ", ".join(shapes) if len(shapes) <= 2 and len(_examples(item)) == 1 else ""
        beside = " ".join([f"in {len(node.outputs)}", *where])
        return Box("junction", "junction", (Name("split", node.symbol),), beside, results=(text,))

    def _stand_in_path(self, item: Item) -> str:
        if item.is_group:
            paths = [part.path for part in item.parts if part.path]
            if paths:
                # Loose operations after the last module make the result, not that module.
                return siblings_path(paths, self.flow.modules) + " …" * (not item.parts[-1].path)
            return plural(self.costs.work(item), "operation")
        return "" if item.scope else "".join(self.operands.weight_names(item)[:1])

    def _rescaling(self, item: Item) -> str:
        """How a block changes the resolution of its main input: "1/2 size" or "2× size"."""
        if not (item.is_block and len(item.results) == 1) or item.mechanism or item.twins:
            return ""
        given = self.axes.resolution(item.results[0])
        taken = self.axes.resolution(max(item.entering)) if item.entering else ()
        if len(taken) != len(given) or min((*given, *taken), default=0) < 2:
            return ""
        ratios = {max(a, b) / min(a, b) for a, b in zip(taken, given, strict=True)}
        if len(ratios) > 1 or (ratio := ratios.pop()) == 1 or not ratio.is_integer():
            return ""
        return f"{ratio:g}× size" if prod(given) > prod(taken) else f"1/{ratio:g} size"

    def _scales(self, item: Item) -> tuple[str, ...]:
        """The resolutions that a block gives, if they are several: "at 56×56, 28×28 and 14×14"."""
        if not item.results[1:] or item.twins or "shapes" not in self.details:
            return ()
        sizes: dict[str, None] = {}
        for outlet in item.results:
            if prod(self.axes.resolution(outlet)) == 1:
                continue
            result, axes = self.flow.result(outlet), self.axes.of(outlet)
            labels = result.labels
            sizes["×".join(labels[axis] for axis in (axes.space if axes else ()))] = None
        return (f"at {listed(sizes, 5)}",) if len(sizes) > 1 else ()

    def _members(self, item: Item) -> tuple[str, ...]:
        """Says that `vmap` runs all of an item for several members, whose axis no shape shows."""
        nodes, hidden = self.flow.nodes, self.plumbing.reasons
        drawn = (op for op in item.ops if op not in hidden)
        count = nodes[next(drawn, item.ops[0])].facts.get("members") if item.ops else None
        if not count or any(nodes[op].facts.get("members") != count for op in drawn):
            return ()
        is_batch = self.flow.graph.dims.get("B") == count and "B" not in self.item_results_text(
            item
        )
        return ("vmap over B" if is_batch else f"vmap over {count} members",)

    def _remarks(self, item: Item) -> tuple[str, ...]:
        if item.is_fold:
            fold = item.first or item
            order = _ORDERS[fold.order]
            return (*order, *fold_sharing(fold, self.costs), *self.difference(fold).remarks)
        if item.mechanism:
            return _ORDERS["parallel"] if item.mechanism.is_parallel and item.count > 1 else ()
        if not item.is_block or len({twin.structure for twin in item.twins}) > 1:
            return ()
        blocks = [m for p in item.parts for m in (p.parts if p.is_fold else [p]) if m.is_block]
        if any(part.is_fold and typical(part).is_block for part in item.parts):
            main = commonest(blocks or [typical(p) for p in item.parts])
            alike = [block for block in blocks if block.type == main.type]
            is_most = sum(len(block.ops) for block in alike) * 2 > len((item.first or item).ops)
            scopes = item.scope.walk() if item.scope else ()
            is_all = sum(scope.module.type == main.type for scope in scopes) == len(alike)
            if is_most and is_all and not main.is_container:
                return (f"{len(alike)} × {title_of(main, self.plumbing)[0].text}",)
        return ()

    def _rows(self, item: Item) -> tuple[tuple[str, str], ...]:
        """The costs that the options ask for. Twins that are all the same give those of one."""
        is_same = len(_examples(item)) == 1
        item, suffix = (item.first or item, "") if is_same else (item, " in all")
        rows = []
        is_autograd = self.flow.graph.tracer == "autograd"
        if (is_autograd or "params" in self.details) and (count := self.costs.parameters(item)):
            rows.append((parameters_text(count) + suffix, "parameter" if is_autograd else ""))
        if is_autograd:
            stored = {index for op in item.ops for index in self.flow.stored[op]}
            if saved := sum(self.flow.nodes[index].kind == "saved" for index in stored):
                rows.append((plural(saved, "saved tensor") + suffix, "saved"))
        if "flops" in self.details and (flops := flops_line(self.costs, item.ops)):
            rows.append((flops + suffix, ""))
        return tuple(rows)


def _examples(item: Item) -> list[Item]:
    """One of each kind among an item's twins, or else the item."""
    return list({twin.exact: twin for twin in item.twins}.values()) or [item]


def _common_result(results: Sequence[Result]) -> Result:
    """One result that is true of all: "…" stands for a size, or a whole shape, that varies."""
    first = results[0]
    labels = {result.labels for result in set(results)}
    if len(labels) == 1:
        return first
    if len(set(map(len, labels))) > 1:
        return replace(first, axes=("various shapes",))
    axes = (sizes[0] if len(set(sizes)) == 1 else "…" for sizes in zip(*labels, strict=True))
    return replace(first, axes=tuple(axes))
