"""Gives each size of a trace its label, as far as the probes so far establish it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from sphinx_modelgraph.graph import UNKNOWN_SIZE, Graph, Node
from sphinx_modelgraph.tracing.axes.fitting import Doubts, FormulaFitter, SizeSource
from sphinx_modelgraph.tracing.axes.sightings import Probes, Sightings, changes

#: Nobody reads an expression of more characters than this.
_LONGEST_LABEL = 32


class Labels:
    """The labels of all results, and the doubts that remain."""

    def __init__(self, graph: Graph, probes: Probes) -> None:
        self._graph = graph
        self._fitter = FormulaFitter(probes.of_axes())
        self._settings = {module.path: module.facts for module in graph.modules}
        self._sources: dict[str, list[tuple[str, int]]] = defaultdict(list)
        for edge in graph.edges:
            self._sources[edge.target].append((edge.source, edge.output))
        self._seen: dict[tuple[str, int], tuple[Sightings, ...]] = {}
        self._labels: dict[tuple[str, int], tuple[str, ...]] = {}
        #: The labels of each shape that all probes saw, since most shapes recur.
        self._of_shape: dict[tuple[Sightings, ...], tuple[str, ...]] = {}
        for node in graph.nodes:
            for number, shape in enumerate(probes.of_results(node)):
                self._seen[node.id, number] = shape
                self._labels[node.id, number] = self._shape_labels(node, shape)

    @property
    def doubts(self) -> Doubts:
        """What further probes could settle."""
        return self._fitter.doubts

    def labelled_nodes(self) -> Iterator[Node]:
        """The nodes of the trace, with labels on the results that a named axis reaches."""
        for node in self._graph.nodes:
            found = [self._labels.get((node.id, n), ()) for n in range(len(node.outputs))]
            if any(found):
                pairs = zip(node.outputs, found, strict=True)
                yield replace(node, outputs=tuple([replace(r, axes=axes) for r, axes in pairs]))
            else:
                yield node

    def _shape_labels(self, node: Node, shape: tuple[Sightings, ...]) -> tuple[str, ...]:
        """One label for each size, or nothing if all of them are constant."""
        if shape in self._of_shape:
            return self._of_shape[shape]
        if shape and set(shape[0][1:]) == {None}:
            return self._unseen_labels(node, shape)
        labels = tuple(self._label(node, seen, shape) for seen in shape)
        return self._of_shape.setdefault(shape, labels if any(map(changes, shape)) else ())

    def _label(self, node: Node, seen: Sightings, shape: tuple[Sightings, ...]) -> str:
        if not changes(seen):
            return str(seen[0])
        if not self._fitter.has_met(seen):
            operands = [
                size for each in self._sources[node.id] for size in self._seen.get(each, ())
            ]
            consumed = [size for size in operands if size not in shape]
            arguments = node.args, node.kwargs, self._settings.get(node.module)
            self._fitter.explain(
                seen, SizeSource(operands, consumed, set(_whole_numbers(arguments)))
            )
        expression = self._fitter.expression(seen)
        if expression is None or len(str(expression)) > _LONGEST_LABEL:
            return UNKNOWN_SIZE
        return str(expression)

    def _unseen_labels(self, node: Node, shape: tuple[Sightings, ...]) -> tuple[str, ...]:
        """Labels for a result that no probe made. A size is taken to be the operand's equal one."""
        sources = [source for source in self._sources[node.id] if self._labels.get(source)]
        if not sources:
            return ()
        labels_of: dict[int | None, set[str]] = defaultdict(set)
        for source in sources:
            for seen, label in zip(self._seen[source], self._labels[source], strict=True):
                labels_of[seen[0]].add(label)
        # A size of 1 is a new axis, unless an operand has it.
        labels_of[1] = labels_of[1] or {"1"}
        choices = (labels_of[seen[0]] for seen in shape)
        return tuple(min(labels) if len(labels) == 1 else UNKNOWN_SIZE for labels in choices)


def _whole_numbers(value: Any) -> Iterator[int]:
    """The integers anywhere in an operation's arguments, among which is its stride."""
    if type(value) is int:
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _whole_numbers(item)
