"""Making the tensors that an input describes, with values that a model will accept."""

import inspect
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from sphinx_modelgraph.errors import RequestError
from sphinx_modelgraph.request import Inputs, TensorSpec, format_bytes
from sphinx_modelgraph.tracing.recording.calls import positional_names
from sphinx_modelgraph.tracing.recording.runs import signed_method, unwrapped_model
from sphinx_modelgraph.tracing.running.devices import CPU, META

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
#: In a weightless run, an input with more elements than this gets no values.
_MAX_FILLED = 2**20
_EXAMPLES = ("example_input_array", "example_inputs", "dummy_inputs")
#: Masks that hide where they are set, as those of torch.nn do. Others hide where they are not.
_HIDING_MASK = re.compile(r"pad\w*mask|mask\w*pad|masked|^(src|tgt|memory|attn)_mask$|ignore")
_EDGES = re.compile(r"edge(_label)?_index$")
_LENGTHS = re.compile(r"(^|_)(lengths?|lens?)$")


class Dummies:
    """Makes arguments for one run."""

    def __init__(
        self, sizes: Mapping[str, int], dtype: torch.dtype, max_memory: int | None, index: int = 1
    ) -> None:
        self._sizes, self._dtype = sizes, dtype
        #: None in a weightless run, where a large tensor gets no values.
        self._max_memory = max_memory
        #: The value of plain integers. 1 is rarely padding, and 0 is always a valid index.
        self._index = index
        self._generator = torch.Generator().manual_seed(0)
        self._made: list[Tensor] = []
        self._torch_masks = False

    def make(self, inputs: Inputs, function: Any) -> Arguments:
        """Arguments for `function`."""
        self._torch_masks = str(getattr(function, "__module__", "")).startswith("torch.nn.")
        names = positional_names(function, len(inputs.args))
        args = tuple(map(self._value, names, inputs.args))
        return args, {name: self._value(name, value) for name, value in inputs.kwargs.items()}

    def _value(self, name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._value(str(key), item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(self._value(name, item) for item in value)
        if isinstance(value, TensorSpec):
            self._made.append(self._tensor(name.lower(), value))
            return self._made[-1]
        return value

    def _tensor(self, name: str, spec: TensorSpec) -> Tensor:
        shape = [self._sizes[size] if isinstance(size, str) else size for size in spec.shape]
        dtype = self._dtype if spec.dtype == "float" else getattr(torch, spec.dtype)
        size = math.prod(shape) * dtype.itemsize
        if size >= 2**62 or (self._max_memory is not None and size > self._max_memory):
            raise RequestError(
                f"The input {spec!r} would take {format_bytes(size)}, which is past the memory "
                "limit. Use smaller sizes."
            )
        if self._max_memory is None and math.prod(shape) > _MAX_FILLED:
            return torch.empty(shape, dtype=dtype, device=META)
        tensor = torch.empty(shape, dtype=dtype, device=CPU)
        continuous = dtype.is_floating_point or dtype.is_complex
        if spec.bounds is not None:
            return self._within(tensor, spec, continuous)
        if "mask" in name or dtype == torch.bool:
            hiding = _HIDING_MASK.search(name) or (self._torch_masks and "mask" in name)
            return tensor.fill_(0 if hiding else 1)
        if continuous:
            return tensor.uniform_(generator=self._generator)
        if _EDGES.search(name) and len(shape) == 2 and shape[0] == 2:
            return tensor.copy_(self._edges(shape[1]))
        if "position" in name and shape:
            return tensor.copy_(torch.arange(shape[-1], device=CPU) * self._index)
        if name.endswith("grid_thw") and shape[1:] == [3] and (side := self._grid_side(shape[0])):
            return tensor.copy_(torch.tensor([1, side, side], device=CPU))
        if _LENGTHS.search(name) and len(shape) == 1:
            return tensor.fill_(self._full_length(shape[0]) if self._index else 1)
        return tensor.fill_(0 if "type_id" in name or "segment" in name else self._index)

    def _within(self, tensor: Tensor, spec: TensorSpec, continuous: bool) -> Tensor:
        fill: Any = tensor.uniform_ if continuous else tensor.random_
        try:
            return fill(*spec.bounds or (), generator=self._generator)
        except RuntimeError:
            raise RequestError(f"The range of the input {spec!r} does not fit its dtype.") from None

    def _edges(self, count: int) -> Tensor:
        """Edges from each node to the next few. Equal ends would be dropped as self-loops."""
        features = (len(t) for t in self._made if t.is_floating_point() and t.dim() == 2)
        nodes, numbers = max(next(features, 2), 1), torch.arange(count, device=CPU)
        return torch.stack([numbers, numbers + 1 + numbers // nodes % max(nodes - 1, 1)]) % nodes

    def _grid_side(self, images: int) -> int:
        """The side of square images that hold all the patches that came before."""
        patches = (t.shape[0] for t in reversed(self._made) if t.is_floating_point() and t.dim())
        return math.isqrt(next(patches, 0) // max(images, 1))

    def _full_length(self, batch: int) -> int:
        """The length of the sequences that came before, so that lengths cut nothing off."""
        for tensor in reversed(self._made):
            if tensor.dim() > 1 and batch in tensor.shape[:2]:
                return tensor.shape[1 if tensor.shape[0] == batch else 0]
        return 1


def example_arguments(model: nn.Module, method: str) -> Arguments:
    """The model's own example inputs, or no arguments if it has none."""
    example = own_example(model, method)
    return example.arguments if example else ((), {})


class OwnExample(NamedTuple):
    """Arguments that a model offers for itself, and the attribute that holds them."""

    attribute: str
    arguments: Arguments


def own_example(model: nn.Module, method: str) -> OwnExample | None:
    """The first example that fits the method, an empty one if it needs no input, or else None."""
    function, inner = signed_method(model, method), unwrapped_model(model)
    for name in _EXAMPLES:
        try:
            example = getattr(inner, name, None)
            example = example() if inspect.isroutine(example) else example
        except (TypeError, NotImplementedError):
            continue
        # Hugging Face's name always stands for keywords.
        for args, kwargs in _readings(example)[: 1 if name == "dummy_inputs" else None]:
            if _accepts(function, args, kwargs):
                return OwnExample(name, (args, kwargs))
    return OwnExample("", ((), {})) if _needs_nothing(function) else None


def _readings(example: Any) -> list[Arguments]:
    if example is None:
        return []
    if isinstance(example, Mapping):
        return [((), dict(example)), ((example,), {})]
    if not isinstance(example, tuple | list):
        return [((example,), {})]
    readings: list[Arguments] = [(tuple(example), {}), ((example,), {})]
    if len(example) == 2 and isinstance(example[0], tuple) and isinstance(example[1], dict):
        readings.insert(0, (example[0], example[1]))
    return readings


def _signature(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return None


def _accepts(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if (signature := _signature(function)) is None:
        return True
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    # Hugging Face's vision and speech models inherit text inputs, which **kwargs would swallow.
    names = [p.name for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    if args and isinstance(args[0], Mapping):
        return not any(name in args[0] for name in names) and len(names) == 1
    return not names or bool(args) or all(name in names for name in kwargs)


def _needs_nothing(function: Any) -> bool:
    signature = _signature(function)
    if signature is None:
        return False
    # A default of None usually means "give this or another".
    return all(
        p.default is not p.empty and p.default is not None for p in signature.parameters.values()
    )
