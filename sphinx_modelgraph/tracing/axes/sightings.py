"""The probes of one model, and the values that each size of its trace took in them."""

from collections import Counter
from collections.abc import Callable

from sphinx_modelgraph.graph import Graph, Node
from sphinx_modelgraph.tracing.recording.measurement import Measurement

AxisSizes = dict[str, int]
#: Runs the model at these sizes. It returns None if the model refuses them.
Measure = Callable[[AxisSizes], Measurement | None]
#: A size for each axis, in the order of their names.
Point = tuple[int, ...]
#: One size in the trace and then in each accepted probe, with None where a probe did not have it.
Sightings = tuple[int | None, ...]


class Probes:
    """Runs probes, and keeps what they measured."""

    def __init__(self, graph: Graph, sizes: AxisSizes, measure: Measure) -> None:
        self.names, self.base = tuple(sizes), tuple(sizes.values())
        self._measure = measure
        self._first = Measurement()
        self._keys = self._first.add_graph(graph.nodes, graph.edges)
        operations = [node for node in graph.nodes if node.kind == "op" and node.id in self._keys]
        self._required = [self._keys[node.id] for node in operations]
        # A step of a loop over an axis reads something. A cache only makes a tensor for each layer.
        readers = {edge.target for edge in graph.edges}
        places = Counter((n.op, n.module, n.source) for n in operations if n.id in readers)
        self._repeats = set(places.values())
        self._accepted = {self.base: self._first}
        self._refused: set[Point] = set()

    def run(self, point: Point) -> bool:
        """Probe at `point`, and say whether the model accepted it."""
        if point not in self._accepted and point not in self._refused:
            if measurement := self._measure(dict(zip(self.names, point, strict=True))):
                self._accepted[point] = measurement
            else:
                self._refused.add(point)
        return point in self._accepted

    def has_run(self, point: Point) -> bool:
        """Whether the model has accepted a probe at `point`."""
        return point in self._accepted

    def takes_same_path(self, point: Point) -> bool:
        """Probe at `point`, and say whether it ran all operations of the trace, at equal ranks."""
        if not self.run(point):
            return False
        found = self._accepted[point].shapes
        for key in self._required:
            if key not in found:
                return False
            shapes, others = self._first.shapes[key], found[key]
            pairs = zip(shapes, others, strict=False) if shapes != others else ()
            if any(len(shape or ()) != len(other or ()) for shape, other in pairs):
                return False
        return True

    def loops_over(self, size: int) -> bool:
        """Whether some line ran as often as a Python loop over an axis of this size would."""
        steps = (max(2, size // 2), max(2, size - 1), size)
        return any(count % step == 0 for count in self._repeats for step in steps)

    def of_axes(self) -> dict[str, tuple[int, ...]]:
        """The sightings of the named axes themselves."""
        return dict(zip(self.names, zip(*self._accepted, strict=True), strict=True))

    def of_results(self, node: Node) -> list[tuple[Sightings, ...]]:
        """For each result of `node`, the sightings of each of its sizes. A weight has none."""
        if (key := self._keys.get(node.id)) is None:
            return []
        runs = [measurement.shapes.get(key, ()) for measurement in self._accepted.values()]
        results = []
        for number, first in enumerate(runs[0]):
            missing = (None,) * len(first or ())
            shapes = (run[number] or () if number < len(run) else () for run in runs)
            comparable = [shape if len(shape) == len(missing) else missing for shape in shapes]
            results.append(tuple(zip(*comparable, strict=True)))
        return results


def changes(seen: Sightings) -> bool:
    """Whether a size was not the same in all runs."""
    return len(set(seen) - {None}) > 1


def agree(first: Sightings, second: Sightings) -> bool:
    """Whether two sizes were equal in each run that had both."""
    return all(a == b or None in (a, b) for a, b in zip(first, second, strict=True))
