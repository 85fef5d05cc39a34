"""What a model is made of: its modules, their settings and their weights."""

import re
from collections import Counter
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import torch
from msgspec import Struct
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from sphinx_modelgraph.graph import Fact, Module, Symbol, Weight
from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.labels import stored_text
from sphinx_modelgraph.tracing.recording.symbols import class_of, class_symbol
from sphinx_modelgraph.tracing.recording.unregistered import kept_in_containers, packed_weights
from sphinx_modelgraph.tracing.running.wrappers import wrapped_tensors

_FACTS = frozenset(
    {"kernel_size", "stride", "dilation", "groups", "in_channels", "out_channels"}
    | {"in_features", "out_features", "num_embeddings", "embedding_dim", "input_size"}
    | {"hidden_size", "num_layers", "bidirectional", "p", "output_size", "scale_factor"}
    | {"batch_first"}
)
_HEADS = ("num_heads", "n_heads", "num_attention_heads", "n_head", "nhead", "heads", "num_head")
_WANTED = _FACTS.union(_HEADS)
_ATTENTION = re.compile(r"(Attention|Attn)\w{0,2}$")


class Holding(Struct, frozen=True, eq=False):
    """A parameter or buffer, under the first of its names."""

    tensor: Tensor
    kind: Literal["parameter", "buffer"]
    name: str
    module: str
    #: Whether torch lists it, which it does not for what a plain list holds.
    registered: bool = True


class Description(NamedTuple):
    """A model as a Graph records it."""

    modules: tuple[Module, ...]
    #: Elements in all parameters, and bytes in all parameters and buffers.
    parameters: int
    size: int


class Inventory:
    """The modules and weights that a model has now, including those in plain containers."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.modules: dict[str, nn.Module] = {}
        #: By the `id` of the tensor.
        self.holdings: dict[int, Holding] = {}
        #: The paths of the modules that torch does not list.
        self.unregistered: set[str] = set()
        #: The type of each plain container on the way to such a module, by path.
        self._containers: dict[str, str] = {}
        self._seen: set[nn.Module] = set()
        self._add("", model, registered=True)

    def _add(self, prefix: str, top: nn.Module, registered: bool) -> None:
        modules = dict(top.named_modules(self._seen, prefix))
        self.modules |= modules
        self.unregistered.update(() if registered else modules)
        for path, module in modules.items():
            self._hold("parameter", path, internals.own_parameters(module), registered)
            self._hold("buffer", path, internals.own_buffers(module), registered)
        for path, module in modules.items():
            for name, item in kept_in_containers(module):
                full_name = f"{path}.{name}" if path else name
                if isinstance(item, Tensor):
                    self._hold("parameter", path, {name: item}, registered=False)
                elif not isinstance(item, nn.Module):
                    self._containers[full_name] = type(item).__name__
                # A list is also the usual way to refer to an owner without adopting it.
                elif item not in self._seen and self.model not in item.modules():
                    self._add(full_name, item, registered=False)

    def _hold(
        self, kind: Literal["parameter", "buffer"], path: str, tensors: Any, registered: bool
    ) -> None:
        for name, tensor in tensors.items():
            if tensor is not None and id(tensor) not in self.holdings:
                full_name = (f"{path}." if path else "") + name
                self.holdings[id(tensor)] = Holding(tensor, kind, full_name, path, registered)

    def drop_idle(self, called: set[str], read: set[str]) -> None:
        """Forget the unregistered modules and weights that the run did not use.

        `called` holds the paths of the modules that ran, and `read` the names of the weights.
        """
        if not self.unregistered and all(held.registered for held in self.holdings.values()):
            return
        owners = {held.module for held in self.holdings.values() if held.name in read}
        used = {ancestor for path in called | owners for ancestor in _lineage(path)}
        for path in self.unregistered - used:
            del self.modules[path]
        self.unregistered &= used
        self.holdings = {
            key: held
            for key, held in self.holdings.items()
            if held.registered or held.name in read or held.module in self.unregistered
        }

    def parameters(self) -> list[Tensor]:
        """Each parameter once."""
        return [held.tensor for held in self.holdings.values() if held.kind == "parameter"]

    def size(self) -> int:
        """Bytes in all parameters and buffers."""
        tensors = (held.tensor for held in self.holdings.values())
        return sum(map(_bytes, tensors))

    def float_dtype(self) -> torch.dtype:
        """The dtype of most floating-point parameters, or else of the buffers."""
        elements: Counter[torch.dtype] = Counter()
        for tensor in self.parameters() or [held.tensor for held in self.holdings.values()]:
            # Nothing computes in 8 bits: such weights are widened first.
            if tensor.dtype.is_floating_point and tensor.dtype.itemsize > 1:
                elements[tensor.dtype] += _elements(tensor)
        return elements.most_common(1)[0][0] if elements else torch.get_default_dtype()

    def classes(self) -> set[type]:
        """The classes of the modules, ancestors included."""
        kinds: set[type] = {type(module) for module in self.modules.values()}
        return {base for kind in kinds for base in kind.__mro__}

    def describe(self, symbols: dict[str, Symbol]) -> Description:
        """The record of each module, and the totals. Their classes are added to `symbols`."""
        records: dict[str, Module] = {}
        loose: dict[str, list[Tensor]] = {}
        for held in self.holdings.values():
            if held.kind == "parameter" and not held.registered:
                loose.setdefault(held.module, []).append(held.tensor)
        size = self.size()
        for path, module in self.modules.items():
            registered = path not in self.unregistered
            for outer in () if registered else _lineage(path):
                if outer in self._containers and outer not in self.modules:
                    records[outer] = Module(outer, self._containers[outer], registered=False)
            symbol, symbols[symbol] = class_symbol(class_of(module))
            own = [tensor for _, tensor in internals.own_parameters(module).items()]
            tensors = {id(t): t for t in own + loose.get(path, []) if t is not None}
            holdings = [self.holdings[key] for key in tensors]
            weights = [
                Weight(h.name, _elements(h.tensor), h.tensor.requires_grad) for h in holdings
            ]
            unlisted = [held.name for held in holdings if not held.registered]
            for name, tensor in packed_weights(module).items():
                unlisted.append(f"{path}.{name}".lstrip("."))
                weights.append(Weight(unlisted[-1], tensor.numel(), trainable=False))
                size += _bytes(tensor)
            name = type_name(module)
            facts, text = _facts(module, name), settings(module)
            records[path] = Module(
                path, name, symbol, text, facts, tuple(weights), registered, tuple(unlisted)
            )
        sizes = {w.name: w.size for record in records.values() for w in record.weights}
        return Description(tuple(records.values()), sum(sizes.values()), size)


def _lineage(path: str) -> list[str]:
    """The paths that lead to `path`: "a", "a.b" and "a.b.c" for "a.b.c"."""
    return list(accumulate(path.split("."), "{}.{}".format))


def type_name(module: nn.Module) -> str:
    """The name of a module's class, or of the class that it was scripted from."""
    if isinstance(module, torch.jit.ScriptModule):
        return str(getattr(module, "original_name", type(module).__name__))
    return class_of(module).__name__


def settings(module: nn.Module) -> str:
    """What `extra_repr` says."""
    if isinstance(module, torch.jit.ScriptModule | nn.ParameterList | nn.ParameterDict):
        return ""
    try:
        return stored_text(str(module.extra_repr()))
    except Exception:  # It may print a weight, which has no values here.
        return ""


def _elements(tensor: Tensor) -> int:
    return tensor.numel() if type(tensor) in (Tensor, nn.Parameter) or not is_lazy(tensor) else 0


def _bytes(tensor: Tensor) -> int:
    if inner := wrapped_tensors(tensor):
        return sum(map(_bytes, inner))
    return _elements(tensor) * tensor.dtype.itemsize


def _facts(module: nn.Module, name: str) -> dict[str, Fact]:
    attributes = vars(module)
    present = _WANTED.intersection(attributes)
    found = {key: attributes[key] for key in sorted(present & _FACTS)}
    heads = [attributes[key] for key in _HEADS if key in present]
    if not heads and "config" in attributes and _ATTENTION.search(name):
        heads = [getattr(attributes["config"], key, None) for key in _HEADS]
    found["heads"] = next((count for count in heads if type(count) is int), None)
    return {key: fact for key, value in found.items() if (fact := _fact(value)) is not None}


def _fact(value: Any) -> Fact | None:
    if isinstance(value, tuple | list):
        items = tuple(map(_plain, value))
        return items if all(item is None or _is_number(item) for item in items) else None
    value = _plain(value)
    if type(value) is str:
        return stored_text(value)
    return value if _is_number(value) or type(value) is bool else None


def _plain(value: Any) -> Any:
    """Python's own number for one of NumPy's."""
    return value.item() if type(value).__module__ == "numpy" and not value.shape else value


def _is_number(value: Any) -> bool:
    # JSON has no infinity, which the norm `p` may be.
    return type(value) in (int, float) and abs(value) < 2**63
