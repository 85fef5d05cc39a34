"""Turns any released trace into today's Graph, so that later steps need not know its age.

Up to revision 1 of the tracer, an operation's arguments were text alone, such as "2, dim=-1".
They are typed here. What the text left out becomes UNKNOWN, and a figure then says less.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import count
from typing import Any

from msgspec.structs import replace

from sphinx_modelgraph.graph.arguments import UNKNOWN, Operand, encoded
from sphinx_modelgraph.graph.model import ATTENDING, Call, Graph, Mask, Module, Node, Result

_FIRST_TYPED_REVISION = 2
_TOKEN = re.compile(r"'[^']*'|\w+=|\.\.\.|[-+\w.]+|<\w+>|\S")
_NUMBER = re.compile(r"-?(inf|nan|\d+\.\d*(e[-+]?\d+)?|\d+e[-+]?\d+)")
_CONSTANTS = {"None": None, "True": True, "False": False, "...": ...}
#: These take their tensors as one list.
_JOINING = frozenset({"cat", "concat", "concatenate", "stack", "hstack", "vstack"})
#: These take one other argument between their first tensor and their second.
_INTERRUPTED = frozenset(
    {"gather", "index_select", "index_add", "index_copy", "index_fill", "layer_norm", "rms_norm"}
    | {"group_norm", "scatter", "scatter_add", "scatter_reduce"}
)
#: The text does not tell which place a number had among the tensors of these.
_AMBIGUOUS = frozenset({"where", "clamp", "clip"})
_ORDERED = frozenset({"sub", "div", "true_divide", "floor_divide", "remainder", "pow"})


class _Tensor:
    """Stands for a tensor until all of a call's tensors can be numbered."""


def upgraded(graph: Graph) -> Graph:
    """`graph` with all that today's tracer would have recorded, as far as the file tells it."""
    graph = _with_calls(graph)
    if graph.revision >= _FIRST_TYPED_REVISION:
        return graph
    modules = {module.path: module for module in graph.modules}
    nodes = {node.id: node for node in graph.nodes}
    # The operands of each node. One that is a size or a tuple, and no tensor, is None.
    operands: dict[str, dict[int, Result | None]] = {node.id: {} for node in graph.nodes}
    for edge in graph.edges:
        made = next(iter(nodes[edge.source].outputs[edge.output :]), Result())
        if graph.tracer == "fx":
            operands[edge.target][edge.input] = None if made.shape is None or made.key else made
        elif made.shape is not None:
            operands[edge.target][edge.input] = made

    def typed(node: Node) -> Node:
        if node.kind != "op" or node.form == "backward":
            return node
        module, given = modules[node.module], operands[node.id]
        if node.form == "module" or (not node.arguments and _is_torch_layer(module)):
            args, kwargs = _layer_arguments(node, module, len(given))
        elif graph.tracer == "fx":
            args, kwargs = _fx_arguments(node, given)
        else:
            args, kwargs = _eager_arguments(node, len(given), knows_order=graph.revision > 0)
        if not kwargs and tuple(args) == tuple(map(Operand, range(len(given)))):
            return node
        stored = {name: encoded(value) for name, value in kwargs.items()}
        return replace(node, args=tuple(encoded(args)), kwargs=stored)

    def with_masks(node: Node) -> Node:
        if graph.revision == 0 and node.op in ATTENDING:
            # It did not look for a declared window, so there may have been one.
            return replace(node, facts={"window": 0})
        return (
            replace(node, masks=_masks(node, operands[node.id])) if "mask" in node.facts else node
        )

    return replace(graph, nodes=tuple(with_masks(typed(node)) for node in graph.nodes))


def _masks(node: Node, operands: dict[int, Result | None]) -> tuple[Mask, ...]:
    """The mask that revision 1 summed up in a word, such as "causal", and a number of "keys".

    It looked at one head only, and did not note which of two flags shows a key. So the word
    tells the whole mask only if that holds numbers and is the same for all heads.
    """
    squares = [
        (number, result.shape, result.dtype)
        for number, result in operands.items()
        if result and result.shape and result.shape[-2:] == result.shape[-1:] * 2
        if not result.requires_grad
    ]
    if not squares or node.op == "getitem" or node.facts["mask"] == "other":
        return ()
    number, shape, dtype = squares[-1]
    if dtype == "bool" or (len(shape) > 2 and shape[-3] > 1):
        return ()
    side, keys = shape[-1], node.facts.get("keys")
    before = after = side
    if node.facts["mask"] == "causal":
        before, after = min(keys, side) if isinstance(keys, int) else side, 1
    elif isinstance(keys, int):
        before = after = min((keys + 1) // 2, side)
    runs = side - before, before + after - 1, side - after
    return (Mask(number, (side, side), (-1e30, 0.0), runs, is_by_diagonal=True),)


def as_stored(graph: Graph) -> Graph:
    """`graph` without what `upgraded` worked out, so that an older trace is saved as it came."""
    if graph.revision >= _FIRST_TYPED_REVISION:
        return graph
    # Revision 0 recorded no facts about its nodes.
    facts: dict[str, Any] = {"facts": {}} if graph.revision == 0 else {}
    nodes = (replace(node, args=(), kwargs={}, masks=(), **facts) for node in graph.nodes)
    return replace(graph, nodes=tuple(nodes))


def _with_calls(graph: Graph) -> Graph:
    """Add the calls and modules that a file with only the format's required fields leaves out."""
    calls = {call.id: call for call in graph.calls} or {"": Call("", "")}

    def add_call(call_id: str, path: str) -> None:
        if call_id not in calls:
            parent = path.rpartition(".")[0]
            add_call(parent, parent)
            calls[call_id] = Call(call_id, path, parent)

    paths = []
    for node in graph.nodes:
        if node.kind == "op":
            add_call(node.call_id, node.module)
            paths.append(node.module)
    modules = {module.path: module for module in graph.modules}
    for path in (*(call.module for call in calls.values()), *paths):
        if path not in modules:
            modules[path] = Module(path, "Module")
    return replace(graph, calls=tuple(calls.values()), modules=tuple(modules.values()))


def _is_torch_layer(module: Module) -> bool:
    return module.symbol.startswith("torch.nn.")


def _layer_arguments(node: Node, module: Module, tensors: int) -> tuple[Any, dict[str, Any]]:
    """The operation of one of torch's layers had no text, but the layer's settings tell most."""
    positional, keywords = _parsed(module.settings)
    operands: list[Any] = [Operand(number) for number in range(tensors)]
    if "Norm" in module.type and node.op in _INTERRUPTED:
        operands.insert(1, positional[0] if positional else UNKNOWN)
    elif node.op in ("batch_norm", "instance_norm", "pad"):
        operands[1:] = [UNKNOWN]
    elif (module.type, node.op) == ("ReLU6", "hardtanh"):
        operands += [0, 6]
    # The settings say only whether there is a bias, which is among the operands if there is.
    return operands, {name: value for name, value in keywords.items() if name != "bias"}


def _fx_arguments(node: Node, given: dict[int, Result | None]) -> tuple[Any, dict[str, Any]]:
    """fx's text names each earlier node that it uses, whether that gave a tensor or a size."""
    if node.op == "getitem" and not given.get(0):
        return (), {}  # It only picks one of several results.
    numbers = count()

    def next_operand() -> Any:
        number = next(numbers)
        return Operand(number) if given.get(number) else UNKNOWN

    positional, keywords = _parsed(node.arguments, has_names=True)
    args = list(_numbered(positional, next_operand))
    if node.op == "rsub":
        args[:2] = reversed(args[:2])
    return args, {name: _numbered(value, next_operand) for name, value in keywords.items()}


def _eager_arguments(node: Node, tensors: int, knows_order: bool) -> tuple[Any, dict[str, Any]]:
    """Eager's text leaves out each argument that is a tensor, or a list of nothing else."""
    others, keywords = _parsed(node.arguments)
    name = node.op.rstrip("_")
    unplaced = [_Tensor] * (tensors - node.arguments.count("·"))
    if name in _INTERRUPTED and not others and "dim" in keywords:
        keywords = dict(keywords)
        others = (keywords.pop("dim"),)
    if name in _JOINING:
        args = [unplaced, *others]
    elif name == "einsum" or (name == "rsub" and others) or node.facts.get("reflected"):
        args = [*others[:1], *unplaced, *others[1:]]
    elif name in _INTERRUPTED or (name == "setitem" and others and len(unplaced) < 3):
        if name == "setitem" and len(others) < 2 and not isinstance(others[0], tuple | slice):
            others = (UNKNOWN,)  # One number may be the index or the value.
        args = [*unplaced[:1], *others[:1], *unplaced[1:], *others[1:]]
    elif name == "getitem" and not others:
        args = [_Tensor, unplaced[1:]]
    elif name == "setitem":
        args = [_Tensor, UNKNOWN, UNKNOWN]
    elif name == "multi_head_attention_forward":
        args = [*unplaced[:3], *others[:2]]
        keywords = keywords | {"attn_mask": UNKNOWN}
    elif name in _AMBIGUOUS and tensors == 2:
        args = [_Tensor, UNKNOWN, UNKNOWN]
    elif name in _ORDERED and others and not knows_order and node.op == name:
        args = [UNKNOWN, UNKNOWN]  # Revision 0 wrote `1 - x` just as it wrote `x - 1`.
    else:
        args = [*unplaced, *others]
    numbers = count()

    def next_operand() -> Any:
        number = next(numbers)
        # A number that was read from a tensor was written with the same sign as a tensor.
        return Operand(number) if number < tensors else UNKNOWN

    args = _numbered(args, next_operand)
    return args, {name: _numbered(value, next_operand) for name, value in keywords.items()}


def _numbered(value: Any, next_operand: Any) -> Any:
    if value is _Tensor:
        return next_operand()
    if isinstance(value, slice):
        return slice(*_numbered((value.start, value.stop, value.step), next_operand))
    if isinstance(value, tuple | list):
        return tuple(_numbered(item, next_operand) for item in value)
    return value


@lru_cache(maxsize=4096)
def _parsed(text: str, has_names: bool = False) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The positional and the keyword arguments in a text such as "(:, 0), dim=-1"."""
    return _sequence(iter(_TOKEN.findall(text)), has_names)


def _sequence(tokens: Iterator[str], has_names: bool) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Read items up to the closing bracket. The parts of a slice are joined by colons."""
    items: list[Any] = []
    keywords: dict[str, Any] = {}
    keyword, parts = "", list[Any]()
    while True:
        token = next(tokens, ")")
        if token in (",", ")", "]"):
            if parts and keyword:
                keywords[keyword] = parts[0] if len(parts) == 1 else UNKNOWN
            elif parts:
                items.append(parts[0] if len(parts) == 1 else slice(*parts[:3]))
            if token != ",":
                return tuple(items), keywords
            keyword, parts = "", []
        elif token.endswith("="):
            keyword = token[:-1]
        elif token == ":":
            parts = [*(parts or [None]), None]
        elif token in ("(", "["):
            inner = _sequence(tokens, has_names)[0]
            parts[-1:] = [UNKNOWN if UNKNOWN in inner[-1:] else inner]
        else:
            parts[-1:] = [_value(token, has_names)]


def _value(token: str, has_names: bool) -> Any:
    if token in _CONSTANTS:
        return _CONSTANTS[token]
    if token.removeprefix("-").isdecimal():
        return int(token)
    if _NUMBER.fullmatch(token):
        return float(token)
    if token == "·" or (has_names and token.isidentifier()):
        return _Tensor
    if token.startswith(("'", "torch.")) or token.isidentifier():
        return token.strip("'")
    return UNKNOWN
