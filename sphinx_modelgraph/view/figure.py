"""What a view decides and a drawing shows: panels of boxes and arrows."""

from typing import Literal, NamedTuple

from msgspec import Struct

from sphinx_modelgraph.graph import Symbol

#: "tight" boxes have less air, "narrow" ones trade width for height, and "flat" ones the reverse.
Style = Literal["roomy", "tight", "narrow", "flat"]


class Name(NamedTuple):
    """One part of a box's title, with the key of the class or function that it stands for."""

    text: str
    symbol: str = ""


class Box(Struct, frozen=True):
    """A "card" is a layer or block, a "pill" an input or output, a "junction" a sum or the like.

    An "entry" is one node of the complete graph, with its full label.
    """

    form: Literal["card", "pill", "junction", "entry"]
    family: str
    title: tuple[Name, ...]
    settings: str = ""
    repeat: int = 1
    #: A few words on how the box is not what it seems: "first differs", "shared".
    remarks: tuple[str, ...] = ()
    path: str = ""
    results: tuple[str, ...] = ()
    #: Further rows, each with the family that colours it, or "".
    details: tuple[tuple[str, str], ...] = ()
    #: The run is uncertain here, and a note says why. It is alarming where flow may be missing.
    alert: str = ""
    is_alarming: bool = False
    tooltip: tuple[str, ...] = ()
    #: Ids of the graph's nodes that the box stands for.
    nodes: tuple[str, ...] = ()
    #: Index of the innermost cluster around the box.
    cluster: int | None = None
    has_inside: bool = False
    #: Index of the panel that shows its inside, and that panel's tag if it is shown at first.
    opens: int | None = None
    tag: str = ""

    @property
    def heading(self) -> str:
        """The title as plain text."""
        return " · ".join(name.text for name in self.title)


class Arrow(NamedTuple):
    """Flow between two boxes, given by index.

    A "loop" goes back to the start of a repeated cluster. An "implied" arrow is not drawn: its
    target says that it takes earlier results too.
    """

    source: int
    target: int
    kind: Literal["tensor", "value", "loop", "implied"] = "tensor"


class Cluster(NamedTuple):
    """The border of an opened module."""

    title: str
    path: str
    parent: int | None = None


class Panel(Struct, frozen=True):
    """One picture: the overview, or the inside of a block. Boxes are in running order."""

    title: Name
    subtitle: str
    boxes: tuple[Box, ...]
    arrows: tuple[Arrow, ...]
    clusters: tuple[Cluster, ...] = ()
    notes: tuple[str, ...] = ()
    #: Ids of the operations that ran here and are in no box.
    hidden: tuple[str, ...] = ()
    direction: str = "TB"
    style: Style = "roomy"
    tag: str = ""


class Figure(Struct, frozen=True):
    """The first `shown` panels are seen at once, and the rest on request."""

    panels: tuple[Panel, ...]
    shown: int = 1
    #: What the reader should know about the figure as a whole.
    notes: tuple[str, ...] = ()
    #: What the author should know about the options.
    warnings: tuple[str, ...] = ()
    symbols: dict[str, Symbol] = {}
