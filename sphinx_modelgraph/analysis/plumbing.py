"""Which operations only move data about, and so are left out of a readable figure."""

import re
from enum import IntEnum

from sphinx_modelgraph.analysis.families import JUNCTIONS, plain_name
from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.graph import Node

_BY_NAME = {
    name: reason
    for reason, names in {
        "reshapes": "view view_as reshape reshape_as flatten unflatten permute transpose t m_t"
        " swapaxes swapdims movedim moveaxis squeeze unsqueeze expand expand_as broadcast_to"
        " contiguous repeat tile repeat_interleave unsafe_view reshape_alias rearrange ravel"
        " view_as_real view_as_complex broadcast_tensors atleast_1d atleast_2d",
        "slices": "getitem slice select narrow split split_with_sizes tensor_split chunk unbind"
        " unsafe_split unsafe_chunk",
        "casts": "to type type_as float half double bfloat16 long int bool cpu cuda to_copy"
        " as_subclass as_tensor",
        "copies": "clone detach data alias identity requires_grad",
        "padding": "pad constant_pad_nd",
    }.items()
    for name in names.split()
}
_NEUTRAL = {"add": "0", "mul": "1", "div": "1", "truediv": "1"}
_CACHE = re.compile(r"cache|past_key|presents?\b", re.IGNORECASE)
# Noise is made from no input, but is no constant either.
_NOISE = re.compile(r"rand|normal_?$|uniform|bernoulli|multinomial|poisson|exponential")
_LAYERS = ("embedding", "linear", "conv", "attention", "recurrent")


class Content(IntEnum):
    """What a tensor was made from. It takes the highest among its operands'."""

    CONSTANT = 0
    MASK = 1
    INDICES = 2
    DATA = 3


class Plumbing:
    """`reasons` maps each hidden operation, and each hidden output, to what it is."""

    def __init__(self, flow: Flow, hide: bool) -> None:
        self.flow = flow
        self.hides = hide
        self.reasons: dict[int, str] = {}
        self.content = [Content.DATA] * len(flow.nodes)
        self.needed = [True] * len(flow.nodes)
        #: For each operation, the stored tensors that it reads, also through hidden operations.
        self.stored = flow.stored
        if hide:
            self._find_content()
            self._find_reasons()

    def _find_content(self) -> None:
        flow, content = self.flow, self.content
        for index, node in enumerate(flow.nodes):
            if node.kind == "input":
                content[index] = _input_content(node)
            elif node.kind == "op" and not (flow.alarms(index) or _NOISE.match(node.op)):
                made_from = max(
                    (content[source] for source, _ in flow.operands[index]),
                    default=Content.CONSTANT,
                )
                if made_from == Content.DATA or self._is_layer(index, made_from):
                    continue
                is_mask = node.outputs and node.outputs[0].dtype == "bool"
                content[index] = min(made_from, Content.MASK) if is_mask else made_from

    def _is_layer(self, index: int, made_from: Content) -> bool:
        """Whether an operation applies weights, as a table of learned positions does."""
        flow = self.flow
        if not flow.weights_used(index):
            return False
        node = flow.nodes[index]
        if made_from > Content.CONSTANT or node.form == "module":
            return True
        family, module = flow.family(node), flow.modules.get(node.module)
        return family in _LAYERS or bool(family and module and flow.family(module) == family)

    def _find_reasons(self) -> None:
        flow, nodes, needed = self.flow, self.flow.nodes, self.needed
        outputs = [index for index, node in enumerate(nodes) if node.kind == "output"]
        caches = [index for index in outputs if _CACHE.search(nodes[index].name)]
        if len(caches) < len(outputs):
            self.reasons = dict.fromkeys(caches, "caches")
        serves_data = [False] * len(nodes)
        fills_cache = set(self.reasons)
        needed[:] = [node.kind == "output" for node in nodes]
        for index in reversed(range(len(nodes))):
            node = nodes[index]
            if not (flow.operands[index] or flow.values[index] or node.kind == "op"):
                continue
            if index in self.reasons:
                needed[index] = False
            elif not needed[index]:
                needed[index] = not outputs or flow.alarms(index) or self._runs_a_layer(index)
            serving = serves_data[index] or (
                node.kind == "op" and self.content[index] == Content.DATA
            )
            for source, _ in flow.operands[index]:
                needed[source] |= needed[index]
                serves_data[source] |= serving
                if index in fills_cache:
                    fills_cache.add(source)
            for source, _ in flow.values[index]:
                needed[source] |= needed[index] and reads_data(nodes[source])
        self.stored = list(flow.stored)
        for index in flow.steps:
            for source, _ in flow.operands[index]:
                if source in self.reasons and self.stored[source]:
                    self.stored[index] = sorted({*self.stored[index], *self.stored[source]})
            if flow.alarms(index):
                continue
            if reason := self._reason(index, serves_data[index], index in fills_cache):
                self.reasons[index] = reason

    def _runs_a_layer(self, index: int) -> bool:
        """Such an operation is drawn even if nothing uses its result."""
        return self.content[index] == Content.DATA and bool(self.flow.weights_used(index))

    def _reason(self, index: int, serves_data: bool, fills_cache: bool) -> str:
        flow, node = self.flow, self.flow.nodes[index]
        name, content = plain_name(node.op), self.content[index]
        if all(result.shape is None for result in node.outputs) and node.outputs:
            if not (reads_data(node) and content == Content.DATA and self.needed[index]):
                return "checks" if reads_data(node) else "size arithmetic"
            return ""
        if not self.needed[index]:
            return "caches" if fills_cache else "unused results"
        if content < Content.DATA and serves_data:
            if any(flow.nodes[stored].kind == "parameter" for stored in self.stored[index]):
                return "weight preparation"
            return ("positions and constants", "masks", "index arithmetic")[content]
        if node.inert and flow.family(node) == "dropout":
            return "inactive dropout"
        if node.arguments.removesuffix(".0") == _NEUTRAL.get(name):
            return "copies"
        if name not in _BY_NAME and JUNCTIONS.get(name) != "concat":
            return ""
        data = [o for o in flow.operands[index] if self.content[o[0]] == Content.DATA]
        if name in _BY_NAME and (len(data) <= 1 or name.endswith("_as")):
            return _BY_NAME[name]
        if JUNCTIONS.get(name) == "concat" and len(data) == 1:
            # Joining to an empty tensor is how a cache takes its first entry.
            unchanged = flow.result(data[0]).shape == flow.result((index, 0)).shape
            return ("caches" if len(flow.operands[index]) > 1 else "copies") if unchanged else ""
        return ""


def reads_data(node: Node) -> bool:
    """Whether an operation turns a tensor's contents, and not just its size, into a number."""
    name = plain_name(node.op)
    is_number = all(result.shape is None for result in node.outputs)
    return is_number and name in ("item", "tolist", "bool", "int", "float", "index", "numpy")


def _input_content(node: Node) -> Content:
    dtype = (node.outputs[0].dtype if node.outputs else None) or ""
    if dtype == "bool" or node.name.endswith("_mask"):
        return Content.MASK
    return Content.INDICES if dtype.startswith("int") else Content.DATA
