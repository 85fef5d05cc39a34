"""What a recogniser reports: some operations of a run, and what they compute."""

from enum import IntEnum, auto

from msgspec import Struct

from sphinx_modelgraph.analysis.flow import Outlet


class Stage(IntEnum):
    """When a recogniser runs. It can build on all that earlier stages found."""

    #: Arithmetic that stands for one layer, such as a hand-written norm.
    FORMULA = auto()
    #: A few layers that act as one, such as a projection with an adapter.
    LAYER = auto()
    #: Mechanisms that mix tokens or choose between paths.
    MIXER = auto()
    #: Stacks of layers that no mixer has claimed.
    STACK = auto()
    #: Mechanisms that may have such stacks inside.
    WHOLE = auto()
    #: Repetition of anything above.
    LOOP = auto()


class Mechanism(Struct, eq=False, kw_only=True):
    """Operations that together compute one known thing, such as attention or a gated MLP.

    Mechanisms nest: two either share no operation, or one holds all of the other's. Attention,
    for example, holds a "Rotary" for Q, another for K, and a "Scaled dot-product attention".
    No data leaves a mechanism and comes back into it, so it can be drawn as one box.
    """

    kind: str
    #: Positions of its operations in running order, with the plumbing between them.
    ops: list[int]
    #: Its box: the title, the colour, a word or two beside the title, and short lines below.
    title: str
    family: str
    settings: str = ""
    lines: tuple[str, ...] = ()
    #: Words that the box lacks only because the run could not tell whether they hold.
    unsettled: tuple[str, ...] = ()
    #: Its entry in `Trace.facts()`, without "kind" and "module". None for a mere step of another.
    facts: dict[str, object] | None = None
    #: Whether a figure should show its inside if there is room. A norm's formula is a click away.
    is_telling: bool = False
    #: Words for the arrows that bring it these tensors: "Q", "K", "2 weights".
    operands: dict[Outlet, str] = {}
    #: How many copies of it there are: experts side by side, or the steps of a loop in turn.
    count: int = 1
    is_parallel: bool = False
    #: The operations of each copy that ran by itself. Empty where all ran in one batch.
    copies: tuple[list[int], ...] = ()
    #: Operations that only carry data to its parts, as the sorting of tokens by expert does.
    #: A figure leaves them out, and with them the arrows that bring nothing but indices.
    routing: frozenset[int] = frozenset()
    #: Moves that a figure would leave out, were they not the point of the mechanism.
    shown: frozenset[int] = frozenset()
    #: The parameters in one of its experts.
    expert_size: int = 0
    #: Its tensors that a cache could keep, each with the elements that one token adds to it.
    cacheable: dict[Outlet, int] = {}
