"""Gives a figure the panels that open on request, and the details behind every box.

Blocks that differ only in their paths are described and composed once, so the cost grows with the
number of distinct blocks and not with the depth of the model.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cached_property

from msgspec.structs import replace

from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.graph import Symbol
from sphinx_modelgraph.layout.fitting.first_page import opened_panel
from sphinx_modelgraph.layout.fitting.fitter import Fitter
from sphinx_modelgraph.view.compose.panel import Draft
from sphinx_modelgraph.view.explore.collector import PartCollector
from sphinx_modelgraph.view.explore.details import (
    PanelDetails,
    PartDetails,
    PartRef,
    path_from,
)
from sphinx_modelgraph.view.explore.flat import flat_panel
from sphinx_modelgraph.view.explore.items import (
    Likeness,
    has_inside,
    members_of,
    path_of,
    with_own_inputs,
)
from sphinx_modelgraph.view.explore.mathematics import variables_of, with_mathematics
from sphinx_modelgraph.view.explore.numbers import call_details, hidden_lines, item_details
from sphinx_modelgraph.view.figure import Figure, Panel
from sphinx_modelgraph.view.simplify.fuse import is_loose
from sphinx_modelgraph.view.simplify.items import Item

#: Past this many, a block does not open. Its modules are then listed in its details.
MOST_PANELS = 600
# Where a module runs the same loose operations at ever other sizes, only so many of them open.
_MOST_TURNS = 6


def add_insides(figure: Figure, drafts: Sequence[Draft], fitter: Fitter) -> Figure:
    """`figure`, which holds the panels of `drafts`, with every other panel and its details."""
    walk = _Walk(fitter, figure.panels)
    for number, draft in enumerate(drafts):
        # The overview leads to every module, so the panels beside it need not.
        calls = [] if number else walk.collector.calls.within(draft.subject.ops)
        walk.fill(number, draft, calls, "")
    return _with_walk(figure, walk, fitter)


def add_block_insides(figure: Figure, fitter: Fitter) -> Figure:
    """Maps or a diff, in which each block opens to the panel that it has in the style boxes."""
    walk = _Walk(fitter, figure.panels[: figure.shown])
    for number in range(figure.shown):
        walk.details[number] = flat_panel(figure.panels[number], walk.collector, walk.block)
    return _with_walk(figure, walk, fitter)


def _with_walk(figure: Figure, walk: "_Walk", fitter: Fitter) -> Figure:
    details = walk.collector.finish(walk.details[n] for n in range(len(walk.panels)))
    panels = walk.panels
    keys = [name.symbol for panel in panels for box in panel.boxes for name in box.title]
    keys += (frame.symbol for panel in panels for frame in panel.frames)
    keys += (part.symbol for part in details.parts)
    known = fitter.context.graph.symbols
    notes = [f"Only the first {MOST_PANELS} distinct blocks have a panel."] * walk.is_cut
    return replace(
        figure,
        panels=tuple(panels),
        notes=(*figure.notes, *notes),
        symbols=figure.symbols | {key: known.get(key, Symbol()) for key in keys if key},
        details=details,
    )


class _Walk:
    """Goes down from the boxes of each panel to their members, layers and insides."""

    def __init__(self, fitter: Fitter, shown: Sequence[Panel]) -> None:
        self._fitter, self._context = fitter, fitter.context
        self.collector = PartCollector(fitter.context.costs, fitter.context.calls)
        self.panels = list(shown)
        self.details: dict[int, PanelDetails] = {}
        self.is_cut = False
        self._likeness = Likeness(fitter.context)
        self._known: dict[Hashable, tuple[int, int | None]] = {}
        self._turns: Counter[tuple[str, int]] = Counter()
        self._unfinished: set[Hashable] = set()

    def fill(self, number: int, draft: Draft, calls: list[Scope], outer: str) -> None:
        """Describe panel `number`, in which each of `calls` must get a place."""
        flow, panel = self._context.flow, self.panels[number]
        left = dict.fromkeys(calls)
        refs, boxes = [], []
        for item, box in zip(draft.items, panel.boxes, strict=True):
            ref, inside = self._describe(item, outer, left)
            opens = inside if box.opens is None else box.opens
            refs.append(ref)
            boxes.append(replace(box, opens=opens, has_inside=opens is not None))
        frames = tuple(self._frame(item, outer, left) for item in draft.framed)
        unboxed = self.collector.unboxed(list(left), [item.ops for item in draft.items], outer)
        self.panels[number] = replace(panel, boxes=tuple(boxes))
        whole = self._numbers(draft.subject, self._own_call(draft.subject))
        whole = replace(whole, title=panel.title.text, lines=hidden_lines(panel))
        path = path_from(path_of(draft.subject, flow, outer), outer)
        heading = PartRef(path, self.collector.add(whole))
        self.details[number] = PanelDetails(heading, tuple(refs), frames, unboxed)

    def block(self, call: Scope, outer: str, left: dict[Scope, None]) -> PartRef | None:
        """The part for a call, if it opens. The calls within it are then taken from `left`."""
        item = self._blocks.get(call)
        return self._describe(item, outer, left)[0] if item else None

    @cached_property
    def _blocks(self) -> dict[Scope | None, Item]:
        items = self._context.outline.root.walk()
        return {self._own_call(i): i for i in items if has_inside(i) and not i.is_row}

    def _frame(self, item: Item, outer: str, left: dict[Scope, None]) -> PartRef:
        """A counted frame leads to each of its members. Any other is open already."""
        if members_of(item):
            return self._describe(item, outer, left)[0]
        own = self._own_call(item)
        if own:
            left.pop(own, None)
        path = path_of(item, self._context.flow, outer)
        return PartRef(path_from(path, outer), self.collector.add(self._numbers(item, own)))

    def _describe(
        self, item: Item, outer: str, left: dict[Scope, None]
    ) -> tuple[PartRef, int | None]:
        """The part for `item` and the panel that it opens to. Its calls are taken from `left`."""
        path = path_of(item, self._context.flow, outer)
        calls = self.collector.calls.within(item.ops)
        for call in calls:
            left.pop(call, None)
        key = self._likeness.key(item, path, calls), variables_of(item, self._context)
        if key not in self._known:
            # A group may turn out to hold only itself again.
            may_open = key not in self._unfinished
            self._unfinished.add(key)
            self._known[key] = self._new_part(item, path, calls, may_open)
        part, opens = self._known[key]
        return PartRef(path_from(path, outer), part), opens

    def _new_part(
        self, item: Item, path: str, calls: list[Scope], may_open: bool
    ) -> tuple[int, int | None]:
        own = self._own_call(item)
        part, opens = with_mathematics(self._numbers(item, own), item, self._context), None
        left = dict.fromkeys(call for call in calls if call is not own)
        if members := members_of(item):
            found = [self._describe(member, path, left) for member in members]
            part = replace(part, members=tuple(ref for ref, _ in found))
            opens = next((inside for _, inside in found if inside is not None), None)
        elif item.kind == "row":
            part = replace(part, layers=tuple(self._describe(p, path, left)[0] for p in item.parts))
        elif may_open and has_inside(item) and self._has_room(item, path):
            # A `Sequential` with one child lies around that block, and not in its panel.
            whole = [call for call in left if len(call.ops) == len(item.ops)]
            around = self._context.calls.lineages[own.call.id] if own else whole
            opens = self._open(item, path, [call for call in left if call not in around])
            left = dict.fromkeys(call for call in left if call in around)
            part = replace(part, inside=opens)
        part = replace(part, layers=part.layers + self.collector.call_refs(left, path))
        return self.collector.add(part), opens

    def _has_room(self, item: Item, path: str) -> bool:
        if is_loose(item):
            self._turns[path, item.structure] += 1
            if self._turns[path, item.structure] > _MOST_TURNS:
                return False
        self.is_cut = len(self.panels) > MOST_PANELS
        return not self.is_cut

    def _open(self, block: Item, path: str, calls: list[Scope]) -> int:
        # Paths in the panel start at the block, so that it holds for the block's like as well.
        draft = opened_panel(self._fitter, replace(block, path=path))
        if not self._own_call(block):
            draft = with_own_inputs(draft, self._context.flow, path)
        number = len(self.panels)
        self.panels.append(replace(draft.panel, subtitle=""))
        self.fill(number, draft, calls, path)
        return number

    def _own_call(self, item: Item) -> Scope | None:
        if item.scope and item.scope.is_call and not members_of(item):
            return self.collector.calls.scopes.get(item.scope.call.id)
        return None

    def _numbers(self, item: Item, own: Scope | None) -> PartDetails:
        box, costs = self._context.labeller.box(item), self._context.costs
        if own:
            return call_details(own, costs, box)
        part = item_details(item, costs, box)
        return replace(part, kind="repeat") if members_of(item) else part
