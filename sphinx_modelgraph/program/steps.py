"""The typed operations of a Program.

A step refers to a tensor by its number among the operation's operands, and counts axes from 0.
It holds no size that the shapes of its operands and results already tell, so the same step also
runs on smaller tensors.
"""

from typing import Literal, NamedTuple

from msgspec import Struct

from sphinx_modelgraph.graph.arguments import Operand, Unknown

Shape = tuple[int, ...]
Number = bool | int | float | complex
#: What an operation is for. It is known even where the arguments could not be read.
Kind = Literal[
    "",
    # These hand on the values that they are given.
    "reshape",
    "repeat",
    "slice",
    "cast",
    "copy",
    "dropout",
    "pad",
    "shift",
    "join",
    # These compute.
    "arithmetic",
    "activation",
    "product",
    "reduction",
    "softmax",
    "norm",
    "conv",
    "resample",
    "attention",
    "recurrent",
    "gather",
    "scatter",
    "fourier",
    # These make a tensor from nothing, or turn one into a Python value.
    "constant",
    "noise",
    "read",
]
#: Stands for a weight inside a layer that fx records as one operation, where it is no operand.
HELD = -1


class Term(NamedTuple):
    """A function of `program/functions.py`, applied to operands, numbers and other terms.

    `torch.add(x, y, alpha=2)` is `Term("add", (Operand(0), Term("mul", (2, Operand(1)))))`.
    """

    function: str
    arguments: tuple["Term | Operand | Number | Unknown", ...]


class SliceBounds(NamedTuple):
    """The part of one axis that a slice takes. Unlike a `slice`, it can be hashed."""

    start: int | None = None
    stop: int | None = None
    step: int | None = None


#: An index as NumPy reads it. Every axis has an entry, and None adds an axis.
Index = tuple[SliceBounds | int | Operand | None, ...]
WHOLE = SliceBounds()


class Step(Struct, frozen=True, kw_only=True, cache_hash=True):
    """One operation. `name` is the same for all its spellings: "bmm" and `@` are "matmul"."""

    name: str = ""
    kind: Kind = ""


class Elementwise(Step, frozen=True):
    """Arithmetic on operands that are broadcast against each other."""

    term: Term


class Contract(Step, frozen=True):
    """`scale * einsum(subscripts, *factors) + bias_scale * bias`, with a letter for every axis.

    A linear layer on a batch of sequences has the inputs ("abc", "dc") and the result "abd".
    """

    factors: tuple[int, ...]
    inputs: tuple[str, ...]
    result: str
    bias: int | None = None
    scale: Number = 1
    bias_scale: Number = 1

    @property
    def summed(self) -> str:
        """The letters of the axes that are summed over."""
        return "".join(sorted(set("".join(self.inputs)) - set(self.result)))


class Reduce(Step, frozen=True):
    """A function of all the elements along `axes` of operand 0. Global pooling is one too.

    `functions` has one for each result: `x.max(1)` has ("max", "argmax"). With "softmax",
    "log_softmax", "sort", "argsort" and running totals such as "cumsum", the axes stay; `topk` is
    the start of a sort.
    """

    functions: tuple[str, ...]
    axes: tuple[int, ...]
    #: The order of a norm, or what a variance takes off its count.
    degree: float = 0
    is_descending: bool = False


class Rearrange(Step, frozen=True):
    """Hands on the values of operand 0 in their order: a reshape, a copy or a cast.

    Dropout counts as a copy, which it is on average; `Node.inert` tells whether it was off.
    """


class Permute(Rearrange, frozen=True):
    """`order` has, for each axis of the result, the axis that it was."""

    order: tuple[int, ...]


class Repeat(Rearrange, frozen=True):
    """Fills a larger shape with copies of the whole, or of each element in turn."""

    each_element: bool = False


class Slice(Rearrange, frozen=True):
    """Takes parts of operand 0. There is one index for each result."""

    indices: tuple[Index, ...]


class Join(Rearrange, frozen=True):
    """Sets the operands `parts` side by side along an axis, which a stack adds."""

    parts: tuple[int, ...]
    axis: int
    adds_axis: bool = False


class Pad(Rearrange, frozen=True):
    """`widths` has what is added before and after, for every axis."""

    widths: tuple[tuple[int, int], ...]
    mode: str = "constant"
    value: Number = 0


class Shift(Rearrange, frozen=True):
    """Rolls each of `axes` by its number of `places`, or reverses them if there are none."""

    axes: tuple[int, ...]
    places: tuple[int, ...] = ()


class Gather(Step, frozen=True):
    """`table[index]`, where some entries of the index are tensors. An embedding is one.

    With `is_along`, the one tensor in the index has an entry for each element of the result,
    as in `torch.gather`.
    """

    table: int
    index: Index
    is_along: bool = False


class Scatter(Step, frozen=True):
    """Operand 0 with `source` put at `index`, which reads as a Gather's does.

    `combine` is "set", "sum", "prod", "mean", "max" or "min".
    """

    index: Index
    source: Operand | Number
    combine: str = "set"
    is_along: bool = False
    #: Whether the values that were there take part in `combine`.
    includes_target: bool = True


class Window(Step, frozen=True):
    """A kernel that slides over the last `rank` axes: convolution, pooling or resampling.

    `function` is "conv", "max", "mean", "patches" or a mode of interpolation. Where the sizes of
    the result decide the kernel, as in adaptive pooling and interpolation, `kernel` is empty.
    """

    function: str
    rank: int
    kernel: Shape = ()
    stride: Shape = ()
    dilation: Shape = ()
    #: What is added before each axis. The result's size tells what is added after it.
    padding: Shape = ()
    groups: int = 1
    is_transposed: bool = False
    weight: int | None = None
    bias: int | None = None
    #: Whether the last window of a pooling may hang over the end.
    rounds_up: bool = False
    #: The factor for each axis, if an interpolation was given those in place of sizes.
    scale: tuple[float, ...] = ()


class Normalize(Step, frozen=True):
    """One of torch's norms: operand 0, less its mean if it `centres`, over its spread on `axes`.

    With `groups`, axis 1 is split into that many groups that are normalised apart. A norm that
    reads stored statistics, as batch norm does outside training, has no `axes`.
    """

    axes: tuple[int, ...]
    centres: bool
    eps: float
    groups: int = 0
    weight: int | None = None
    bias: int | None = None
    #: The operands with the stored mean and variance.
    statistics: tuple[int, ...] = ()


class Attend(Step, frozen=True):
    """`softmax(scale * Q Kᵀ + mask) V` of operands 0, 1 and 2. In a mask of flags, True is seen.

    A `scale` of None is one over the root of a head's size.
    """

    mask: int | None = None
    scale: float | None = None
    is_causal: bool = False


class AttentionLayer(Step, frozen=True):
    """All of `nn.MultiheadAttention`, with its projections. In a mask of flags, True is hidden."""

    heads: int
    mask: int | Unknown | None = None
    is_causal: bool = False
    is_batch_first: bool = False
    #: Whether it appends a learned or an empty key, which every query sees.
    adds_keys: bool = False


class Create(Step, frozen=True):
    """A tensor that is made from its shape.

    `function` is "full", with the value as its setting; "arange", with start and step; "linspace",
    with both ends; "eye"; "normal", with mean and deviation; "uniform", with both ends; or "empty".
    """

    function: str
    settings: tuple[Number, ...] = ()


class Opaque(Step, frozen=True):
    """Any other operation, or one whose arguments are not known.

    If it is known to work across some `axes` of operand 0 and to leave the others apart, as
    `tril` and an FFT do, these are given, with the settings that evaluation needs.
    """

    axes: tuple[int, ...] | None = None
    settings: tuple[Number | str | Shape | None, ...] = ()
