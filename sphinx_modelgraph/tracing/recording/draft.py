"""A graph while a tracer fills it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any, Literal

import torch

from sphinx_modelgraph.graph import FORMAT, Call, Edge, Graph, Node, Note, Port, Result, Symbol
from sphinx_modelgraph.tracing.recording.calls import ModuleCall, Names
from sphinx_modelgraph.tracing.recording.containers import Leaf
from sphinx_modelgraph.tracing.recording.inventory import Holding, Inventory
from sphinx_modelgraph.tracing.recording.labels import result_of

Topic = Literal[
    "lost", "hidden", "unreached", "no gradient", "no output", "branch", "chance", "shape"
]
_MAX_LISTED = 3
_SENTENCES: dict[Topic, str] = {
    "lost": "Data leaves torch and comes back, so an edge may be missing: {}.",
    "hidden": "An operator runs the model's code out of sight, so an edge may be missing: {}.",
    "unreached": "No input reaches {}.",
    "no gradient": "There is no gradient path to {}, so autograd shows nothing behind it.",
    "no output": "{} returns no tensor, so the graph has no output.",
    "branch": "Python code reads the dummy values, so other inputs may take another path: {}.",
    "chance": "The model draws numbers from {}, so another run may take another path.",
    "shape": "Some sizes depend on the dummy values: {}.",
}
#: The kind of note for the topics that are not kinds themselves.
_KINDS: dict[str, Any] = {
    "hidden": "lost",
    "no gradient": "unreached",
    "no output": "unreached",
    "chance": "branch",
}


class GraphDraft:
    """Nodes in running order, with their edges and what there is to say about them."""

    def __init__(self, tracer: str) -> None:
        self.tracer = tracer
        self.nodes: list[Node] = []
        self.edges: list[Edge] = []
        self.symbols: dict[str, Symbol] = {}
        self.calls: list[Call] = [Call("", "")]
        #: Names of the Python modules whose code ran.
        self.code: set[str] = set()
        #: Python code was given a whole number or a list from the data, which may become a size.
        self.read_integers = False
        self._names = Names()
        self._remarks: dict[Topic, dict[str, list[str]]] = defaultdict(dict)
        self._results: list[Node] = []
        self._untraceable: set[str] = set()

    @property
    def has_data_sizes(self) -> bool:
        """Whether some sizes may depend on the values of the dummy inputs."""
        return self.read_integers or "shape" in self._remarks

    def add(self, label: str, kind: Any, op: str, module: str, outputs: Any, **more: Any) -> str:
        """Add a node, and return its id, which is `label` unless that is taken."""
        node = Node(self._names.take(label), kind, op, module, tuple(outputs), **more)
        self.nodes.append(node)
        return node.id

    def add_in(
        self, call: ModuleCall, label: str, kind: Any, op: str, outputs: Any, **more: Any
    ) -> str:
        """Add a node that belongs to `call`."""
        call_id = None if call.id == call.path else call.id
        return self.add(label, kind, op, call.path, outputs, call=call_id, **more)

    def add_op(self, call: ModuleCall, op: str, outputs: Iterable[Result], **more: Any) -> str:
        """Add an operation that ran directly in `call`."""
        call.steps += 1
        return self.add_in(call, f"{call.id}/{op}", "op", op, outputs, **more)

    def add_weight(self, held: Holding) -> str:
        """Add the node of a parameter or buffer."""
        tensor, kind, name, module = held
        return self.add(name, kind, kind, module, (result_of(tensor),), name=name)

    def add_input(self, leaf: Leaf) -> str:
        """Add the node of a tensor that the model is given."""
        label, result = f"input:{leaf.key}", result_of(leaf.tensor)
        return self.add(label, "input", "input", "", (result,), name=leaf.key)

    def add_output(self, leaf: Leaf, traceable: bool = True, **more: Any) -> str:
        """Add the node of a tensor that the model returns, and whose past may be unknown."""
        label, result = f"output:{leaf.key}".removesuffix(":"), result_of(leaf.tensor)
        node = self.add(label, "output", "output", "", (result,), name=leaf.key, **more)
        if not traceable:
            self._untraceable.add(node)
        if not leaf.internal:
            self._results.append(self.nodes[-1])
        return node

    def add_symbol(self, found: tuple[str, Symbol] | None) -> str:
        """Keep a symbol, and return its key."""
        if found is None:
            return ""
        self.symbols[found[0]] = found[1]
        return found[0]

    def set_calls(
        self, calls: Iterable[ModuleCall], resolve: Callable[[Port], list[Port]] | None = None
    ) -> None:
        """Keep the module calls of the run. `resolve` is for ports that were made before nodes."""

        def ports(found: list[Port]) -> tuple[Port, ...]:
            return tuple(chain.from_iterable(map(resolve, found)) if resolve else found)

        self.calls = [
            Call(c.id, c.path, c.parent.id if c.parent else None, ports(c.inputs), ports(c.outputs))
            for c in calls
        ]

    def remark(self, topic: Topic, place: str, *nodes: str) -> None:
        """Add a place, such as "item() in head", to the one note on its topic."""
        self._remarks[topic].setdefault(place, []).extend(nodes)

    def finish(self, inventory: Inventory | None, **facts: Any) -> Graph:
        """The graph, with the modules that the model has now."""
        self._remark_unreached()
        if inventory is not None:
            modules = inventory.describe(self.symbols)
            facts |= {"modules": modules, "model": modules[0].type}
            facts |= {"parameters": inventory.count(), "size": inventory.size()}
        return Graph(
            format=FORMAT,
            tracer=self.tracer,
            versions={"torch": str(torch.__version__).partition("+")[0]},
            notes=tuple(self._note(kind) for kind in _SENTENCES if self._remarks.get(kind)),
            symbols=self.symbols,
            calls=tuple(self.calls),
            nodes=tuple(self.nodes),
            edges=tuple(self.edges),
            **facts,
        )

    def _note(self, topic: Topic) -> Note:
        places = self._remarks[topic]
        listed = "; ".join(list(places)[:_MAX_LISTED])
        if len(places) > _MAX_LISTED:
            listed += f"; and {len(places) - _MAX_LISTED} more"
        nodes = dict.fromkeys(node for found in places.values() for node in found)
        return Note(_KINDS.get(topic, topic), _SENTENCES[topic].format(listed), tuple(nodes))

    def _remark_unreached(self) -> None:
        reached = {node.id for node in self.nodes if node.kind == "input"}
        has_inputs = bool(reached)
        outputs = [node for node in self.nodes if node.kind == "output"]
        if not outputs and "lost" not in self._remarks:
            self.remark("no output", "The model")
        # Edges are in the order of their targets, so one pass is enough.
        for edge in self.edges:
            if edge.kind == "tensor" and edge.source in reached:
                reached.add(edge.target)
        for node in self._results or outputs:
            place = f"the output {node.name!r}" if node.name else "the output"
            if node.id in self._untraceable:
                self.remark("no gradient", place, node.id)
            elif has_inputs and node.id not in reached:
                self.remark("unreached", place, node.id)
