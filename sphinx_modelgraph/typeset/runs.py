"""Text that holds mathematics."""

from collections.abc import Iterable
from typing import Literal, NamedTuple


class Run(NamedTuple):
    """Characters in one style. The "text" font is that of the words around the mathematics."""

    text: str
    font: Literal["text", "italic", "upright", "bold"]
    #: The way to it from the baseline: "" on it, "_" in a subscript, "^_" in that of an exponent.
    level: str = ""


class Math(NamedTuple):
    """One piece of mathematics: for a figure, for LaTeX (with no `$`), and as plain text."""

    runs: tuple[Run, ...]
    latex: str
    text: str


class Typeset(str):
    """A string of words and mathematics, which fits wherever a figure has text.

    Its value is the plain text, such as "z_q = E_k", so code that knows no mathematics still says
    the right thing. `+` and `joined` keep the mathematics; other string operations drop it.
    """

    __slots__ = ("pieces",)
    pieces: tuple[str | Math, ...]

    def __new__(cls, *pieces: str | Math) -> "Typeset":
        flat = [p for piece in pieces for p in getattr(piece, "pieces", [piece]) if p]
        text = super().__new__(cls, "".join(p if isinstance(p, str) else p.text for p in flat))
        text.pieces = tuple(flat)
        return text

    def __getnewargs__(self) -> tuple[str | Math, ...]:  # type: ignore[override]
        return self.pieces

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Typeset) and self.pieces == other.pieces

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __add__(self, other: str) -> "Typeset":
        return Typeset(self, other)

    def __radd__(self, other: str) -> "Typeset":
        return Typeset(other, self)

    @property
    def runs(self) -> list[Run]:
        """All of it from left to right."""
        return [
            run
            for piece in self.pieces
            for run in ([Run(piece, "text")] if isinstance(piece, str) else piece.runs)
        ]


def joined(separator: str, texts: Iterable[str]) -> str:
    """Like `separator.join(texts)`, but any mathematics stays typeset."""
    pieces = [piece for text in texts for piece in (separator, text)][1:]
    if any(isinstance(piece, Typeset) for piece in pieces):
        return Typeset(*pieces)
    return "".join(pieces)
