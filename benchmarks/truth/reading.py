"""A panel as the checks read it: which nodes each box holds, and where data really flows."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from math import prod
from typing import Any

from benchmarks.truth.evidence import Evidence, Report
from sphinx_modelgraph.graph import Result


class PanelReading:
    """One panel beside the evidence. Boxes are known by their index."""

    def __init__(self, panel: Any, evidence: Evidence, report: Report) -> None:
        self.panel, self.boxes, self.evidence, self.report = panel, panel.boxes, evidence, report
        self.hidden = set(panel.hidden)
        self.held = [set(box.nodes) for box in panel.boxes]
        self.owner = {node: index for index, box in enumerate(panel.boxes) for node in box.nodes}
        self.incoming: dict[int, list[int]] = defaultdict(list)
        for arrow in panel.arrows:
            self.incoming[arrow.target].append(arrow.source)
        self._calls: dict[int, list[str]] = {}

    def expect(self, holds: object, kind: str, box: int | None, why: str) -> None:
        place = "" if box is None else f" > {self.boxes[box].path} [{self.words(box)}]"
        self.report.expect(holds, kind, self.panel.title.text + place, why)

    def words(self, index: int) -> str:
        """All that a box says of itself, apart from its path and its shape."""
        box = self.boxes[index]
        return " | ".join(filter(None, [box.heading, box.settings, *box.remarks, *box.lines]))

    def ops(self, index: int) -> list[str]:
        """A box's operations in running order."""
        nodes, order = self.evidence.nodes, self.evidence.order
        return sorted((n for n in self.held[index] if nodes[n].kind == "op"), key=order.get)

    def calls(self, index: int) -> list[str]:
        """The module calls that lie wholly in a box."""
        if index not in self._calls:
            self._calls[index] = self.evidence.calls_in(self.held[index], self.hidden)
        return self._calls[index]

    def kinds(self, index: int) -> list[str]:
        """The names in a box's title. "BN" is short for the class that it links to."""
        title = self.boxes[index].title
        linked = [name.symbol.rpartition(":")[2] for name in title]
        return [
            kind
            if name.symbol.startswith("torch.nn.modules") and title[1:] and name.text.isalnum()
            else name.text
            for name, kind in zip(title, linked, strict=True)
        ]

    def members(self, index: int, name: str) -> list[str]:
        """The calls of the class `name` that a box is about."""
        stated = self.boxes[index].repeat * self.times(index)
        return self.evidence.of_class(self.calls(index), name, stated)

    def frames(self, frame: int | None) -> list[int]:
        """A frame and those around it."""
        return [] if frame is None else [frame, *self.frames(self.panel.frames[frame].parent)]

    def copies(self, frame: int | None) -> int:
        """How many times the counted frames say that what lies in `frame` is there."""
        return prod(self.panel.frames[each].repeat for each in self.frames(frame))

    def is_occasional(self, index: int) -> bool:
        """Whether a box says that it is in only some repeats of its frame."""
        return self.times(index) < self.copies(self.boxes[index].frame)

    def times(self, index: int) -> float:
        """How many times its frames, and its own words on where it is, say that a box is there."""
        box, every = self.boxes[index], self.copies(self.boxes[index].frame)
        where = "".join(box.remarks[:1]).removeprefix("only ")
        if box.form == "junction":
            where = "".join(re.findall(r"\bin (?:the |\d+ of ).*", box.settings))
        if found := re.fullmatch(r"in (\d+) of every (\d+)", where):
            return every * int(found[1]) / int(found[2])
        found = re.fullmatch(r"in (?:the [a-z]+|the \w+ (\d+)|(\d+) of \d+)", where)
        return int(found[1] or found[2] or 1) if found else every

    def readers(self, nodes: set[str]) -> set[int]:
        """The boxes that read what `nodes` make, directly or through hidden operations."""
        todo, seen, found = list(nodes), set(nodes), set()
        for node in todo:
            for target, _ in self.evidence.feeds[node]:
                if target in seen:
                    continue
                if target in self.owner:
                    found.add(self.owner[target])
                elif target in self.hidden:
                    seen.add(target)
                    todo.append(target)
        return found

    def sends(self, source: int, target: int, counts: Callable[[Result], object]) -> bool:
        """Whether tensors that all count lead from one box into another, past no third box."""
        todo = list(self.held[source])
        for node in todo:
            for reader, number in self.evidence.feeds[node]:
                if not counts(self.evidence.result((node, number))):
                    continue
                if reader in self.held[target]:
                    return True
                if reader in self.hidden and reader not in todo:
                    todo.append(reader)
        return False

    @cached_property
    def flows(self) -> set[tuple[int, int]]:
        """The pairs of boxes between which a path passes no other box."""
        return {
            (box, other) for box, nodes in enumerate(self.held) for other in self.readers(nodes)
        }

    @cached_property
    def preparation(self) -> set[str]:
        """The hidden operations, and those outside the panel that only prepare a weight."""
        return self.hidden | (self.evidence.preparation - self.owner.keys())

    @cached_property
    def parameters(self) -> list[set[str]]:
        """For each box, the parameters that it reads, also through operations in no box."""
        return [self.evidence.read_by(nodes, self.preparation) for nodes in self.held]
