"""Collects the parts of a figure, each distinct one once."""

from collections.abc import Iterable, Sequence

from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.analysis.scopes import CallTree, Scope
from sphinx_modelgraph.view.explore.details import (
    FigureDetails,
    PanelDetails,
    PartDetails,
    PartRef,
    path_from,
)
from sphinx_modelgraph.view.explore.numbers import call_details, module_extents
from sphinx_modelgraph.view.explore.origins import input_origins
from sphinx_modelgraph.view.wording.basis import sizes_text


class PartCollector:
    """Numbers the parts, and sees to it that every module call is one."""

    def __init__(self, costs: Costs, calls: CallTree) -> None:
        self.costs, self.calls = costs, calls
        self.parts: list[PartDetails] = []
        self._numbers: dict[PartDetails, int] = {}

    def add(self, part: PartDetails) -> int:
        """The index of `part`, which it shares with any equal one."""
        number = self._numbers.setdefault(part, len(self.parts))
        if number == len(self.parts):
            self.parts.append(part)
        return number

    def call_refs(self, calls: Iterable[Scope], outer: str) -> tuple[PartRef, ...]:
        """Parts for calls that have no box, as seen from the path `outer`."""
        return tuple(
            PartRef(path_from(call.module.path, outer), self.add(call_details(call, self.costs)))
            for call in calls
        )

    def unboxed(
        self, calls: Sequence[Scope], boxes: Sequence[Iterable[int]], outer: str
    ) -> tuple[tuple[PartRef, tuple[int, ...]], ...]:
        """Each of `calls` with the indices of those `boxes` that hold some of its operations."""
        box_of = {op: index for index, ops in enumerate(boxes) for op in ops}
        holders = (tuple(sorted({box_of[op] for op in c.ops if op in box_of})) for c in calls)
        return tuple(zip(self.call_refs(calls, outer), holders, strict=True))

    def finish(self, panels: Iterable[PanelDetails]) -> FigureDetails:
        """All that was collected."""
        costs = self.costs
        sizes = sizes_text(costs.flow.graph)
        extents = module_extents(self.calls.scopes.values(), costs)
        parts, origins = tuple(self.parts), input_origins(self.calls, costs.plumbing)
        return FigureDetails(parts, tuple(panels), costs.has_batch, sizes, extents, origins)
