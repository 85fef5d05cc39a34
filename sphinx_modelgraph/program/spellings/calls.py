"""One name for each operation, and the table that finds its reader."""

import inspect
import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from sphinx_modelgraph.graph.arguments import Operand
from sphinx_modelgraph.program.steps import Kind, Number, Opaque, Shape, Step

_SYNONYMS = {
    spelling: name
    for name, spellings in {
        "add": "radd iadd",
        "sub": "subtract rsub isub",
        "mul": "multiply rmul imul",
        "div": "truediv true_divide divide itruediv idiv",
        "floor_divide": "floordiv",
        "remainder": "mod",
        "neg": "negative",
        "pow": "ipow float_power",
        "abs": "absolute",
        "clamp": "clip",
        "sigmoid": "expit",
        "logsigmoid": "log_sigmoid",
        "gt": "greater",
        "lt": "less",
        "ge": "greater_equal",
        "le": "less_equal",
        "ne": "not_equal",
        "bitwise_and": "and",
        "bitwise_or": "or",
        "bitwise_xor": "xor",
        "bitwise_not": "invert",
        "matmul": "mm bmm mv dot rmatmul linalg_matmul",
        "cat": "concat concatenate",
        "transpose": "swapaxes swapdims",
        "movedim": "moveaxis",
        "softmax": "safe_softmax",
        "norm": "linalg_norm linalg_vector_norm vector_norm",
        "dropout": "dropout1d dropout2d dropout3d alpha_dropout feature_alpha_dropout"
        " native_dropout",
        "batch_norm": "batch_norm1d batch_norm2d batch_norm3d sync_batch_norm",
        "instance_norm": "instance_norm1d instance_norm2d instance_norm3d",
        "interpolate": "upsample upsampling_nearest2d upsampling_bilinear2d",
        # fx names a layer by its class.
        "linear": "lazy_linear non_dynamically_quantizable_linear",
        "multi_head_attention_forward": "multihead_attention",
        "rms_norm": "rmsnorm",
        "relu": "re_lu",
        "relu6": "re_lu6",
        "prelu": "pre_lu",
        "rrelu": "rre_lu",
        "leaky_relu": "leaky_re_lu",
        "silu": "si_lu",
    }.items()
    for spelling in spellings.split()
}
_KEYWORDS = {"axis": "dim", "keepdims": "keepdim", "input": "x", "self": "x"}
_KEYWORDS |= {"batch1": "mat1", "batch2": "mat2"}
#: These say where a result goes or how it is stored, and not what it is.
_IGNORED_KEYWORDS = frozenset(
    {"out", "inplace", "dtype", "device", "layout", "memory_format", "requires_grad", "generator"}
    | {"pin_memory", "non_blocking"}
)
#: The kinds of the many operations that have no reader, such as kernels and quantized layers.
_KINDS_BY_PATTERN: dict[Kind, str] = {
    "attention": r".*attention.*",
    "recurrent": r"(mkldnn_)?(lstm|gru|rnn).*",
    "conv": r"(\w+_)?conv(olution|[123]d|_transpose[123]d)?",
    "norm": r"(native_)?(batch|layer|group|instance|rms|local_response)_norm.*",
    "resample": r".*pool.*|upsample.*|pixel_(un)?shuffle|grid_sample.*|roi_align",
    "dropout": r".*dropout.*|stochastic_depth",
    "gather": r"embedding.*",
    "noise": r"rand\w*|normal|uniform|bernoulli|multinomial|poisson|exponential|gumbel_softmax",
}


class Unreadable(Exception):
    """The arguments of an operation are not known, or are not of a form that its reader takes."""


class CallFacts(NamedTuple):
    """What a reader knows of an operation beside its arguments."""

    #: Its name as the tracer recorded it.
    spelling: str
    #: The shape and dtype of each operand, and of each result.
    shapes: tuple[Shape | None, ...]
    dtypes: tuple[str | None, ...]
    results: tuple[Shape | None, ...]
    dtype: str
    #: One of torch's layers ran it, so its keywords may be that layer's settings.
    is_layer: bool = False
    #: It was written as `x.f()`, for which torch may take the arguments in another order.
    is_method: bool = False

    @property
    def name(self) -> str:
        """The name that all spellings of the operation share."""
        return canonical_name(self.spelling)

    def number_of(self, tensor: Any) -> int:
        """Which operand an argument is."""
        if not isinstance(tensor, Operand) or tensor.number >= len(self.shapes):
            raise Unreadable
        return tensor.number

    def optional(self, tensor: Any) -> int | None:
        """Which operand an argument is, if it was given."""
        return None if tensor is None else self.number_of(tensor)

    def shape(self, tensor: Any) -> Shape:
        """The shape of a tensor among the arguments."""
        shape = self.shapes[self.number_of(tensor)]
        if shape is None:
            raise Unreadable
        return shape

    @property
    def result(self) -> Shape:
        """The shape of the first result."""
        if not self.results or self.results[0] is None:
            raise Unreadable
        return self.results[0]


def axis_of(dim: Any, rank: int) -> int:
    """An axis that may be counted from the end, as counted from 0."""
    if type(dim) is not int or not -max(rank, 1) <= dim < max(rank, 1):
        raise Unreadable
    return dim % max(rank, 1)


def axes_of(dims: Any, rank: int) -> tuple[int, ...]:
    """One axis or several. Where none is given, all are meant."""
    if dims is None or dims == () or rank == 0:
        return tuple(range(rank))
    return tuple(axis_of(dim, rank) for dim in (dims if isinstance(dims, tuple) else (dims,)))


def sizes_of(value: Any, count: int | None = None) -> Shape:
    """Whole numbers. With `count`, a single one stands for that many."""
    sizes = value if isinstance(value, tuple) else (value,)
    if count is not None and len(sizes) == 1:
        sizes *= count
    if any(type(size) is not int for size in sizes) or count not in (None, len(sizes)):
        raise Unreadable
    return sizes


def number(value: Any) -> Any:
    """An argument that has to be a plain number."""
    if not isinstance(value, Number):
        raise Unreadable
    return value


Reader = Callable[..., Step]
_READERS: dict[str, tuple[Kind, Reader | None]] = {}


def reads(names: str, kind: Kind) -> Callable[[Reader], Reader]:
    """Make the decorated function the reader of the operations with these names."""

    def register(reader: Reader) -> Reader:
        _READERS.update(dict.fromkeys(names.split(), (kind, reader)))
        return reader

    return register


def always(names: str, kind: Kind, step: Step) -> None:
    """Give a step to operations of which the shapes tell all, whatever their arguments are."""
    reads(names, kind)(lambda call, *args, **kwargs: step)


def name_only(names: str, kind: Kind) -> None:
    """Give a kind to operations that stay Opaque."""
    _READERS.update(dict.fromkeys(names.split(), (kind, None)))


@cache
def canonical_name(op: str) -> str:
    """One name for an operation in all three tracers: "add_", "iadd" and "Add" are "add"."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", op).lower().strip("_")
    name = name.removeprefix("special_")
    return _SYNONYMS.get(name, name)


def is_in_place(op: str) -> bool:
    """Whether an operation writes into its first operand."""
    return op == "setitem" or (op.endswith("_") and op not in ("and_", "or_"))


@cache
def kind_of(op: str) -> Kind:
    """What an operation is for, as far as its name tells."""
    name = canonical_name(op)
    if name in _READERS:
        return _READERS[name][0]
    return next(
        (kind for kind, names in _KINDS_BY_PATTERN.items() if re.fullmatch(names, name)), ""
    )


def read_call(call: CallFacts, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step:
    """The step for one operation. It is Opaque if no reader understands all of its arguments."""
    name = call.name
    opaque = Opaque(name=name, kind=kind_of(name))
    reader = _READERS.get(name, ("", None))[1]
    if reader is None:
        return opaque
    keywords = {
        _KEYWORDS.get(key, key): value
        for key, value in kwargs.items()
        if key not in _IGNORED_KEYWORDS
    }
    if call.is_layer:
        keywords = {key: keywords[key] for key in keywords.keys() & _signature(reader).parameters}
    if not _takes(reader, len(args), *keywords):
        return opaque
    try:
        step = reader(call, *args, **keywords)
    except Unreadable:
        return opaque
    return replace(step, name=step.name or name, kind=step.kind or opaque.kind)


@cache
def _takes(reader: Reader, positional: int, *keywords: str) -> bool:
    """Whether a reader can be called with so many arguments and these keywords."""
    try:
        _signature(reader).bind(*range(1 + positional), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


_signature = cache(inspect.signature)
