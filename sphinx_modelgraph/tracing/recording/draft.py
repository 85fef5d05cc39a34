"""The graph that a tracer is filling, and the notes on what its run could not establish."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any, Literal

import torch
from msgspec.structs import replace

from sphinx_modelgraph.graph import (
    FORMAT,
    REVISION,
    Call,
    Edge,
    Graph,
    Node,
    Note,
    Port,
    Result,
    Symbol,
)
from sphinx_modelgraph.tracing.recording.calls import ModuleCall, Names
from sphinx_modelgraph.tracing.recording.containers import Leaf
from sphinx_modelgraph.tracing.recording.foreign import ForeignValue
from sphinx_modelgraph.tracing.recording.inventory import Holding, Inventory
from sphinx_modelgraph.tracing.recording.labels import result_of
from sphinx_modelgraph.tracing.recording.measurement import CONVERSION
from sphinx_modelgraph.tracing.recording.summed_products import with_summed_products
from sphinx_modelgraph.tracing.recording.unregistered import hides_weights

Topic = Literal[
    "lost",
    "hidden",
    "guessed",
    "untested",
    "unreached",
    "no gradient",
    "no output",
    "branch",
    "chance",
    "guarded",
    "shape",
    "packed",
    "outside",
]
_MAX_LISTED = 3
#: What a learned tensor may be combined with: positions, and the zeros that queries start from.
_NEUTRAL = frozenset({"arange", "linspace", "eye", "zeros", "zeros_like", "new_zeros"})
_SENTENCES: dict[Topic, str] = {
    "lost": "Data leaves torch and comes back, so an edge may be missing: {}.",
    "hidden": "An operator runs the model's code out of sight, so an edge may be missing: {}.",
    "guessed": "Several tensors leave torch, so an arrow into {} may be wrong.",
    "untested": "The model takes no other value for {}, so an arrow from it may be wrong.",
    "unreached": "No input reaches {}.",
    "no gradient": "There is no gradient path to {}, so autograd shows nothing behind it.",
    "no output": "{} returns no tensor, so the graph has no output.",
    "branch": "Python code reads the dummy values, so other inputs may take another path: {}.",
    "chance": "The model draws numbers from {}, so another run may take another path.",
    "guarded": "The model catches errors from {}, so other inputs may take another path.",
    "shape": "Some sizes depend on the dummy values: {}.",
    "packed": "The parameter count misses weights that are stored in packed form: {}.",
    "outside": "The parameter count leaves out unregistered weights that are used in {}.",
}
#: The kind of note for the topics that are not kinds themselves.
_KINDS: dict[str, Any] = {
    "hidden": "lost",
    "no gradient": "unreached",
    "no output": "unreached",
    "chance": "branch",
    "guarded": "branch",
    "guessed": "lost",
    "untested": "lost",
    "packed": "uncounted",
    "outside": "uncounted",
}


class GraphDraft:
    """Nodes in running order, with their edges and what there is to say about them."""

    def __init__(self, tracer: str) -> None:
        self.tracer = tracer
        self.nodes: list[Node] = []
        #: The nodes whose values are left to chance.
        self.random: set[str] = set()
        self.edges: list[Edge] = []
        self.symbols: dict[str, Symbol] = {}
        self.calls: list[Call] = [Call("", "")]
        #: Python code was given a whole number or a list from the data, which may become a size.
        self.read_integers = False
        #: The arguments that are arrays, images or texts.
        self.foreign_arguments: list[ForeignValue] = []
        #: If there are any, a fingerprint for each node through which outside data enters torch.
        self.imports: dict[str, int | None] = {}
        #: The nodes say what a backward pass would cost.
        self.has_backward_costs = False
        self._model: dict[str, Any] = {}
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
        return self.add(label, kind, op, call.path, outputs, call=call.repeat_id, **more)

    def add_op(self, call: ModuleCall, op: str, outputs: Iterable[Result], **more: Any) -> str:
        """Add an operation that ran directly in `call`."""
        call.steps += 1
        name = self._names.take(f"{call.id}/{op}")
        self.nodes.append(Node(name, "op", op, call.path, tuple(outputs), call.repeat_id, **more))
        return name

    def add_weight(self, held: Holding, **more: Any) -> str:
        """Add the node of a parameter or buffer."""
        kind, name = held.kind, held.name
        return self.add(name, kind, kind, held.module, (result_of(held.tensor),), name=name, **more)

    def add_input(self, leaf: Leaf) -> str:
        """Add the node of a tensor that the model is given."""
        label, result = f"input:{leaf.key}", result_of(leaf.tensor)
        return self.add(label, "input", "input", "", (result,), name=leaf.key, form=_form(leaf))

    def add_output(self, leaf: Leaf, traceable: bool = True, **more: Any) -> str:
        """Add the node of a returned tensor. It is not `traceable` if it has no gradient path."""
        label, result = f"output:{leaf.key}".removesuffix(":"), result_of(leaf.tensor)
        node = self.add(
            label, "output", "output", "", (result,), name=leaf.key, form=_form(leaf), **more
        )
        if not traceable:
            self._untraceable.add(node)
        if not leaf.internal:
            self._results.append(self.nodes[-1])
        return node

    def add_foreign_input(self, item: ForeignValue, fed: list[str]) -> str:
        """Add an input that is no tensor, after the other inputs, with edges to the nodes `fed`."""
        self._add_foreign("input", item)
        start = sum(node.kind == "input" for node in self.nodes) - 1
        self.nodes.insert(start, added := self.nodes.pop())
        positions = {node.id: number for number, node in enumerate(self.nodes)}
        operands = {edge.target: edge.input + 1 for edge in self.edges}
        for name in fed:
            self.edges.append(Edge(added.id, 0, name, operands.get(name, 0), "tensor"))
            if (node := self.nodes[positions[name]]).kind == "constant":
                self.nodes[positions[name]] = replace(node, kind="op", op=CONVERSION)
        self.edges.sort(key=lambda edge: positions[edge.target])
        root = self.calls[0]
        self.calls[0] = replace(root, inputs=(*root.inputs, Port(item.key, added.id)))
        return added.id

    def add_foreign_output(self, item: ForeignValue, exports: list[str]) -> str:
        """Add an output that is no tensor, whose data left torch at the nodes `exports`."""
        node = self._add_foreign("output", item)
        self._results.append(self.nodes[-1])
        self.edges += [Edge(export, 0, node, 0, "tensor") for export in exports]
        return node

    def _add_foreign(self, kind: str, item: ForeignValue) -> str:
        label, facts = f"{kind}:{item.key}".removesuffix(":"), {"type": item.type_name}
        return self.add(label, kind, kind, "", (item.result(),), name=item.key, facts=facts)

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
            Call(
                call.id,
                call.path,
                call.parent.id if call.parent else None,
                ports(call.inputs),
                ports(call.outputs),
                tuple(call.variables),
            )
            for call in calls
        ]

    def remark(self, topic: Topic, place: str, *nodes: str) -> None:
        """Add a place, such as "item() in head", to the one note on its topic."""
        self._remarks[topic].setdefault(place, []).extend(nodes)

    def describe(self, inventory: Inventory) -> None:
        """Keep the modules and weights that the model has now, after its run."""
        called = {call.module for call in self.calls}
        read = {node.name for node in self.nodes if node.kind in ("parameter", "buffer")}
        inventory.drop_idle(called, read)
        described = inventory.describe(self.symbols)
        name = described.modules[0].type
        self._model = described._asdict() | {"model": name}
        for path, module in inventory.modules.items():
            if hides_weights(module):
                self.remark("packed", path.partition("._packed_params")[0] or name)

    def finish(self, **facts: Any) -> Graph:
        """The graph. `facts` are further fields of it."""
        self._remark_unreached()
        return Graph(
            format=FORMAT,
            revision=REVISION,
            tracer=self.tracer,
            versions={"torch": str(torch.__version__).partition("+")[0]},
            notes=tuple(self._note(kind) for kind in _SENTENCES if self._remarks.get(kind)),
            symbols=self.symbols,
            calls=tuple(self.calls),
            has_backward_costs=self.has_backward_costs,
            nodes=tuple(with_summed_products(self.nodes, self.edges)),
            edges=tuple(self.edges),
            **self._model,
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
                has_reached_output = any(other.id in reached for other in outputs)
                if self._is_learned(node, has_reached_output):
                    learned = replace(node, facts=node.facts | {"learned": True})
                    self.nodes[self.nodes.index(node)] = learned
                elif not (has_reached_output and self._is_drawn_at_random(node)):
                    self.remark("unreached", place, node.id)

    def _is_drawn_at_random(self, output: Node) -> bool:
        """Whether `output` comes from noise by design, as the mask of a masked autoencoder does."""
        sources = {edge.source for edge in self.edges if edge.target == output.id}
        return "lost" not in self._remarks and not self.random.isdisjoint(sources)

    def _is_learned(self, output: Node, has_reached_output: bool) -> bool:
        """Whether `output` comes from weights by design, as the queries of a detector do.

        Flow that was lost would start at a tensor that no known operation filled.
        """
        behind, fed = {output.id}, set()
        for edge in reversed(self.edges):
            if edge.kind == "tensor" and edge.target in behind:
                behind.add(edge.source)
                fed.add(edge.target)
        starts = [node for node in self.nodes if node.id in behind and node.id not in fed]
        others = [node for node in starts if node.kind not in ("parameter", "buffer")]
        if "lost" in self._remarks or not any(node.kind == "parameter" for node in starts):
            return False
        is_unknown = [not (node.name or node.op in _NEUTRAL) for node in others]
        return not others or (has_reached_output and not any(is_unknown))


def _form(leaf: Leaf) -> Literal["attribute", "function"]:
    return "attribute" if leaf.internal else "function"
