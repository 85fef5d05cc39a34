"""What a model is made of: its modules, their settings and their weights."""

import re
from collections import Counter
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from sphinx_modelgraph.graph import Fact, Module, Symbol, Weight
from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.labels import portable
from sphinx_modelgraph.tracing.recording.symbols import class_of, class_symbol

_FACTS = frozenset(
    {"kernel_size", "stride", "dilation", "groups", "in_channels", "out_channels"}
    | {"in_features", "out_features", "num_embeddings", "embedding_dim", "input_size"}
    | {"hidden_size", "num_layers", "bidirectional", "p", "output_size", "scale_factor"}
)
_HEADS = ("num_heads", "n_heads", "num_attention_heads", "n_head", "nhead", "heads", "num_head")
_WANTED = _FACTS.union(_HEADS)
_ATTENTION = re.compile(r"(Attention|Attn)\w{0,2}$")


class Holding(NamedTuple):
    """A parameter or buffer, under the first of its names."""

    tensor: Tensor
    kind: Literal["parameter", "buffer"]
    name: str
    module: str


class Inventory:
    """The modules and weights that a model has now."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.modules: dict[str, nn.Module] = dict(model.named_modules())
        #: By the `id` of the tensor.
        self.holdings: dict[int, Holding] = {}
        for path, module in self.modules.items():
            self._hold("parameter", path, internals.own_parameters(module))
            self._hold("buffer", path, internals.own_buffers(module))

    def _hold(self, kind: Literal["parameter", "buffer"], path: str, tensors: Any) -> None:
        for name, tensor in tensors.items():
            if tensor is not None and id(tensor) not in self.holdings:
                full_name = (f"{path}." if path else "") + name
                self.holdings[id(tensor)] = Holding(tensor, kind, full_name, path)

    def parameters(self) -> list[Tensor]:
        """Each parameter once."""
        return [held.tensor for held in self.holdings.values() if held.kind == "parameter"]

    def count(self) -> int:
        """Elements in all parameters."""
        return sum(map(_elements, self.parameters()))

    def size(self) -> int:
        """Bytes in all parameters and buffers."""
        tensors = (held.tensor for held in self.holdings.values())
        return sum(_elements(tensor) * tensor.dtype.itemsize for tensor in tensors)

    def float_dtype(self) -> torch.dtype:
        """The dtype of most floating-point parameters, or else of the buffers."""
        elements: Counter[torch.dtype] = Counter()
        for tensor in self.parameters() or [held.tensor for held in self.holdings.values()]:
            # Nothing computes in 8 bits: such weights are widened first.
            if tensor.dtype.is_floating_point and tensor.dtype.itemsize > 1:
                elements[tensor.dtype] += _elements(tensor)
        return elements.most_common(1)[0][0] if elements else torch.get_default_dtype()

    def python_modules(self) -> set[str]:
        """Where the classes of the modules and of their configs are defined, ancestors included."""
        kinds: set[type] = {type(module) for module in self.modules.values()}
        kinds |= {type(vars(module).get("config")) for module in self.modules.values()}
        return {base.__module__ for kind in kinds for base in kind.__mro__} - {"builtins"}

    def describe(self, symbols: dict[str, Symbol]) -> tuple[Module, ...]:
        """The record of each module. Their classes are added to `symbols`."""
        records = []
        for path, module in self.modules.items():
            kind = class_of(module)
            key, symbols[key] = class_symbol(kind)
            weights = {
                id(tensor): Weight(
                    self.holdings[id(tensor)].name, _elements(tensor), tensor.requires_grad
                )
                for _, tensor in internals.own_parameters(module).items()
                if tensor is not None
            }
            name = type_name(module)
            facts = _facts(module, name)
            records.append(Module(path, name, key, settings(module), facts, (*weights.values(),)))
        return tuple(records)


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
        return portable(str(module.extra_repr()))
    except Exception:  # It may print a weight, which has no values here.
        return ""


def _elements(tensor: Tensor) -> int:
    return 0 if is_lazy(tensor) else tensor.numel()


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
    return value if _is_number(value) or type(value) in (bool, str) else None


def _plain(value: Any) -> Any:
    """Python's own number for one of NumPy's."""
    return value.item() if type(value).__module__ == "numpy" and not value.shape else value


def _is_number(value: Any) -> bool:
    # JSON has no infinity, which the norm `p` may be.
    return type(value) in (int, float) and abs(value) < 2**63
