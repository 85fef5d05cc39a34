"""The data model of a trace. Field names are those of the stored format."""

from typing import Any, Literal

from msgspec import Struct

NodeKind = Literal["input", "output", "op", "parameter", "buffer", "constant", "saved"]
#: The label of a size that changes with a named axis, by no formula that tracing could establish.
UNKNOWN_SIZE = "?"
Fact = bool | int | float | str | tuple[int | float | None, ...]


class Record(Struct, frozen=True, omit_defaults=True, gc=False):
    """An immutable value whose default fields are left out of the stored form."""


class Result(Record, frozen=True, cache_hash=True):
    """One thing that a node produced: a tensor (`shape`, `dtype`) or anything else (`value`)."""

    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    value: str | None = None
    #: One label for each size, such as ("B", "T+3", "768"); empty when no named axis reaches here.
    axes: tuple[str, ...] = ()
    requires_grad: bool = False
    #: "contiguous", "channels_last", "channels_last_3d", "strided", or a sparse layout.
    memory_format: str = "contiguous"
    #: Where the result sits in a nested return value, such as "1.0" or "logits".
    key: str = ""

    @property
    def is_real(self) -> bool:
        """Whether it is a tensor of floating-point numbers."""
        return "float" in (self.dtype or "")

    @property
    def is_integer(self) -> bool:
        """Whether it is a tensor of signed whole numbers, as tokens and indices are."""
        return (self.dtype or "").startswith("int")

    @property
    def labels(self) -> tuple[str, ...]:
        """The text of each size as it stands in a shape, where a sum needs brackets: "(T+3)"."""
        if not self.axes:
            return tuple(map(str, self.shape or ()))
        return tuple([f"({axis})" if _is_sum(axis) else axis for axis in self.axes])


def _is_sum(label: str) -> bool:
    depth = 0
    for character in label:
        depth += (character == "(") - (character == ")")
        if character in "+-" and not depth:
            return True
    return False


#: A score that is lowered by this much gets no weight from a softmax.
BLOCKING_SCORE = -1e3
#: The operations on which a window that their module declares is recorded.
ATTENDING = frozenset({"scaled_dot_product_attention", "multi_head_attention_forward", "softmax"})


class Mask(Record, frozen=True):
    """The values of an operand that holds only two, as an attention mask does.

    They take turns, in runs of the given lengths: in the order of the elements, or else from the
    lowest diagonal to the highest. A causal mask of 3×3 flags has the values (True, False), and by
    diagonal the runs (3, 2).
    """

    operand: int
    #: The operand's shape, with 1 for each leading axis along which it repeats itself.
    shape: tuple[int, ...]
    values: tuple[bool | float, ...]
    runs: tuple[int, ...]
    is_by_diagonal: bool = False
    #: Where it hides nothing it holds various numbers, for which the 0 among `values` stands.
    has_bias: bool = False


class Node(Record, frozen=True):
    """An operation, or a tensor that enters or leaves the run."""

    id: str
    kind: NodeKind
    #: "conv2d", "add_", "Convolution"; a class name for a whole module; else the kind.
    op: str
    #: Path of the innermost module; for a parameter or buffer, of the module that holds it.
    module: str
    outputs: tuple[Result, ...]
    #: Id of the innermost module call, when that is not `module` (a second call, say).
    call: str | None = None
    #: An input's argument, an output's key, a weight's path, or fx's name for an operation.
    name: str = ""
    #: How an operation was written. "backward" is a node of the autograd graph.
    #: An input or output is an "attribute" if it was found inside an object, such as a cache.
    form: Literal["function", "method", "attribute", "module", "backward"] = "function"
    #: fx's own opcode and target.
    opcode: str = ""
    target: str = ""
    #: Arguments as a reader sees them: all of them for fx, those that are not tensors for eager.
    arguments: str = ""
    #: All arguments as typed values: see `graph/arguments.py`. Both are empty if there is nothing
    #: but the operands in order. A whole module has its settings as `kwargs`.
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = {}
    #: Key into `Graph.symbols` for the function that ran.
    symbol: str = ""
    #: A multiply-add counts as two. None when the cost is unknown.
    flops: int | None = 0
    #: The cost of its backward pass, should a gradient reach it, and the bytes that it is the first
    #: to keep for that pass. None when unknown. See `Graph.has_backward_costs`.
    backward_flops: int | None = 0
    kept_bytes: int | None = 0
    #: The operation changed nothing, as dropout does outside training.
    inert: bool = False
    #: "package/file.py:12", the line of the model's code that ran the operation.
    source: str = ""
    #: The functions, outermost first, through which its module's `forward` reached the operation.
    via: tuple[str, ...] = ()
    #: What real values showed and shapes cannot, such as how many keys a mask lets through.
    #: An input or output that is no tensor has its Python "type" here, and an output that comes
    #: from weights alone is "learned".
    facts: dict[str, Fact] = {}
    masks: tuple[Mask, ...] = ()

    @property
    def call_id(self) -> str:
        """Id of the module call in which the node was made."""
        return self.module if self.call is None else self.call


class Edge(Record, frozen=True):
    """Result number `output` of `source` is operand number `input` of `target`."""

    source: str
    output: int
    target: str
    input: int
    kind: Literal["tensor", "value"]


class Port(Record, frozen=True, array_like=True):
    """A named tensor at the border of a module call: result `output` of node `node`."""

    name: str
    node: str
    output: int = 0


class Call(Record, frozen=True):
    """One call of a module. The first has the module's path as its id, the next "path#2"."""

    id: str
    module: str
    #: Id of the call that made this one; None only for the model's own call, whose id is "".
    parent: str | None = None
    #: Tensor arguments by name and returned tensors by key, in order. They may be left out,
    #: and are for a call that runs a single operation.
    inputs: tuple[Port, ...] = ()
    outputs: tuple[Port, ...] = ()
    #: The variables of its code that held a result, in the order in which they got it.
    variables: tuple[Port, ...] = ()


class Weight(Record, frozen=True, array_like=True):
    """A parameter. A shared one has the same `name` in every module that holds it."""

    name: str
    size: int
    trainable: bool = True


class Module(Record, frozen=True):
    """One module of the model, whether or not it ran."""

    path: str
    #: Class name.
    type: str
    #: Key into `Graph.symbols`.
    symbol: str = ""
    #: What `extra_repr` says: "3, 64, kernel_size=(7, 7), stride=(2, 2)".
    settings: str = ""
    #: The settings that labels use, under torch.nn's names, and "heads" for attention.
    facts: dict[str, Fact] = {}
    #: The parameters that the module holds itself, without those of its children.
    weights: tuple[Weight, ...] = ()
    #: False for a plain list, tuple or dict of layers, and for all that it holds.
    registered: bool = True
    #: The names of its weights that `parameters()` does not list: quantized ones, and those that
    #: are only reached through a plain container.
    unlisted: tuple[str, ...] = ()


class Symbol(Record, frozen=True):
    """A class or function. Its key is where it is defined: "torch.nn.modules.conv:Conv2d"."""

    #: Other dotted names that reach it, the most public first: "torch.nn.Conv2d".
    aliases: tuple[str, ...] = ()
    #: Names of a class's ancestors below `Module`, nearest first.
    bases: tuple[str, ...] = ()
    #: The first line of a class's docstring.
    summary: str = ""


class Note(Record, frozen=True):
    """Something that the run could not establish, in a sentence for the figure's reader.

    "lost": data left torch or came from outside it. "unreached": no input reaches an output.
    "branch" and "shape": the path taken, or a size, depended on the dummy values.
    "uncounted": the model has weights that `Graph.parameters` leaves out.
    """

    kind: Literal["lost", "unreached", "branch", "shape", "uncounted"]
    message: str
    nodes: tuple[str, ...] = ()

    @property
    def warns(self) -> bool:
        """Whether the figure may be missing an edge, which is worth a warning."""
        return self.kind in ("lost", "unreached")


class Graph(Record, frozen=True, kw_only=True):
    """One run of a model. Nodes are in running order: every edge points to a later node."""

    format: int
    tracer: str
    #: Elements in all parameters, a shared one counted once.
    parameters: int
    #: The revision of the tracer that made it; 0 for the first release, which recorded none.
    revision: int = 0
    #: Class name of the model.
    model: str = ""
    mode: str = "eval"
    method: str = ""
    #: "meta" for a weightless run, "cpu" for one with real weights.
    device: str = ""
    #: Bytes in all parameters and buffers.
    size: int = 0
    #: Whether the tracer worked out each node's `backward_flops` and `kept_bytes`.
    has_backward_costs: bool = False
    #: The size at which each named axis ran.
    dims: dict[str, int] = {}
    #: The options that nobody gave and tracing worked out, as they would be typed.
    worked_out: dict[str, str] = {}
    versions: dict[str, str] = {}
    notes: tuple[Note, ...] = ()
    symbols: dict[str, Symbol] = {}
    modules: tuple[Module, ...] = ()
    #: In the order in which they began.
    calls: tuple[Call, ...] = ()
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
