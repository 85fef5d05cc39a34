"""What a view decides: panels of boxes and arrows, with all their words and no coordinates."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sphinx_modelgraph.graph import Symbol
from sphinx_modelgraph.request import Size
from sphinx_modelgraph.view.explore.details import FigureDetails

#: "tight" boxes have less air, "narrow" ones trade width for height, and "flat" ones the reverse.
#: The boxes of a paper are filled with their colour, and their few words are centred.
Style = Literal[
    "roomy", "tight", "narrow", "flat", "paper", "paper-narrow", "paper-slim", "paper-flat"
]
#: An author asks for "highlight". The others mark what a diff found, or found unchanged.
Emphasis = Literal["", "highlight", "quiet", "added", "removed", "changed"]
CHANGES = ("added", "removed", "changed")
#: The label of an arrow along which no gradient goes back.
NO_GRADIENT = "no gradient"


class Name(NamedTuple):
    """One part of a title, with the key of the class or function that it links to."""

    text: str
    symbol: str = ""


#: Each colour that needs explaining, by its role, with the words for it.
Legend = tuple[tuple[str, tuple[Name, ...]], ...]


class Box(Struct, frozen=True, cache_hash=True):
    """A "card" is a layer or block, a "pill" an input or output, a "junction" a sum or the like.

    An "entry" is one node of the complete graph, with its full label.
    """

    form: Literal["card", "pill", "junction", "entry"]
    family: str
    title: tuple[Name, ...]
    #: What tells it from others of its kind, beside the title: "3×3 /2", "causal".
    settings: str = ""
    #: How many times all that the title names is there.
    repeat: int = 1
    #: A few words on how the box is not what it seems: "first downsamples", "shared weights".
    remarks: tuple[str, ...] = ()
    #: What it computes, a line each: "32 heads, 8 KV heads", "rotary positions".
    lines: tuple[str, ...] = ()
    #: The module path to show, which starts at the frame or panel around the box.
    path: str = ""
    results: tuple[str, ...] = ()
    #: Further rows, each with the family that colours it, or "".
    details: tuple[tuple[str, str], ...] = ()
    #: The run is uncertain here, and a note says why. It is alarming where flow may be missing.
    alert: str = ""
    is_alarming: bool = False
    tooltip: tuple[str, ...] = ()
    #: In a diff, what changed in it, a line each and in full.
    changes: tuple[str, ...] = ()
    #: Unique in its panel. It comes from the whole module path, so it outlasts a change elsewhere.
    id: str = ""
    #: Ids of the graph's nodes that the box stands for.
    nodes: tuple[str, ...] = ()
    #: Index of the innermost frame around the box.
    frame: int | None = None
    has_inside: bool = False
    #: Index of the panel that shows its inside, and that panel's tag if it is shown at first.
    opens: int | None = None
    tag: str = ""
    #: The spatial sizes of its main result, such as (56, 56); empty where it has none.
    resolution: tuple[int, ...] = ()
    #: Text to set beside the box.
    note: str = ""
    emphasis: Emphasis = ""
    #: The letter of the condition that it gives, and those of the conditions that it takes.
    gives: str = ""
    takes: tuple[str, ...] = ()
    #: It only serves to compute conditions, and stands apart from the rest.
    is_at_side: bool = False
    #: None of its weights trains, though others in the model do.
    is_frozen: bool = False
    #: Its colour in place of that of its family: a role of the palette, or "#rrggbb".
    colour: str = ""
    #: Words that it leaves to the legend, which gives them for its colour.
    legend: str = ""

    @property
    def heading(self) -> str:
        """The title as plain text."""
        return " · ".join(name.text for name in self.title)


class Arrow(NamedTuple):
    """Flow between two boxes, given by index.

    A "loop" goes back to the start of a repeated frame. An "implied" arrow is not drawn: its
    target says that it takes earlier results too, or bears the letter of its source.
    """

    source: int
    target: int
    kind: Literal["tensor", "value", "loop", "implied"] = "tensor"
    #: What flows here, where that needs saying: "Q", "concat", "2 weights".
    label: str = ""
    emphasis: Emphasis = ""


class Frame(NamedTuple):
    """The border around an opened module, an opened repeat, or an author's group."""

    title: str
    path: str
    #: Index of the frame around this one.
    parent: int | None = None
    symbol: str = ""
    #: How many times its contents are there. It is set before the title: "32× DecoderLayer".
    repeat: int = 1
    #: The repeats run side by side, so the frame is drawn as a pile.
    is_parallel: bool = False
    #: How the repeats differ, a line each: "3 dense, then 58 with experts".
    lines: tuple[str, ...] = ()
    id: str = ""
    note: str = ""
    emphasis: Emphasis = ""


def frames_around(frames: Sequence[Frame], frame: int | None) -> tuple[int, ...]:
    """The indices of the frames around `frame`, the outermost first, and then its own."""
    return () if frame is None else (*frames_around(frames, frames[frame].parent), frame)


class Panel(Struct, frozen=True, cache_hash=True):
    """One picture: the overview, or the inside of a block. Boxes are in running order."""

    title: Name
    subtitle: str
    boxes: tuple[Box, ...]
    arrows: tuple[Arrow, ...]
    frames: tuple[Frame, ...] = ()
    notes: tuple[str, ...] = ()
    #: Ids of the operations that ran here and are in no box.
    hidden: tuple[str, ...] = ()
    #: The same in words, for the details and the description: "Hidden: reshapes (3 operations)."
    hidden_text: str = ""
    direction: str = "TB"
    style: Style = "roomy"
    tag: str = ""
    has_heading: bool = True
    #: The width that it should keep to, or 0 for that of a docs column.
    room: float = 0

    @property
    def is_paper(self) -> bool:
        """Whether it has one of the styles of a paper."""
        return self.style.startswith("paper")

    def only(self, kept: Sequence[int]) -> "Panel":
        """The panel with just the boxes at these indices, and the arrows between them."""
        number = {old: new for new, old in enumerate(kept)}
        arrows = (
            arrow._replace(source=number[arrow.source], target=number[arrow.target])
            for arrow in self.arrows
            if arrow.source in number and arrow.target in number
        )
        return replace(self, boxes=tuple(self.boxes[at] for at in kept), arrows=tuple(arrows))


class Figure(Struct, frozen=True):
    """The first `shown` panels are seen at once, and the rest on request."""

    panels: tuple[Panel, ...]
    shown: int = 1
    #: What the reader should know about the figure as a whole.
    notes: tuple[str, ...] = ()
    #: What the author should know about the options.
    warnings: tuple[str, ...] = ()
    symbols: dict[str, Symbol] = {}
    #: What lies behind each box, if the panels that open on request were asked for.
    details: FigureDetails | None = None
    #: The room in print that it is made for, or None for a docs column.
    size: Size | None = None
    legend: Legend = ()
    #: Notes that only its description gives.
    asides: tuple[str, ...] = ()
    is_transparent: bool = False
