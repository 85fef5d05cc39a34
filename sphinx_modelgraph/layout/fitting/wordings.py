"""The wordings and directions that are tried to make a figure fit."""

from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from sphinx_modelgraph.layout.page.assembly import page_of
from sphinx_modelgraph.layout.page.sheet import room_of
from sphinx_modelgraph.request import Size, ViewOptions
from sphinx_modelgraph.view.figure import Figure
from sphinx_modelgraph.view.presentation import presented_panel
from sphinx_modelgraph.view.wording.paper import PaperWords
from sphinx_modelgraph.view.wording.shorter import Wording, reworded


class Look(NamedTuple):
    """Wordings that can stand on one page, and the directions that its panels may take.

    Every simplification is tried with the first set of wordings before any is with the second.
    """

    first: tuple[Wording, ...] = ("roomy", "tight", "narrow")
    second: tuple[Wording, ...] = ("flat", "brief")
    directions: tuple[str, ...] = ("TB",)
    #: What shortens the words first, if these are the wordings of a paper.
    words: PaperWords | None = None
    #: What is lost by taking it in place of the author's style.
    cost: float = 0

    @property
    def wordings(self) -> tuple[Wording, ...]:
        return self.first + self.second


BOXES = Look()
_PAPER = Look(
    ("paper", "paper-narrow", "paper-flat", "paper-slim"),
    ("bare", "bare-narrow", "bare-flat", "bare-slim"),
)


def looks_for(words: PaperWords, size: Size | None) -> list[Look]:
    """The author's style, and then the words of a paper if a size may need shorter ones."""
    view = words.view
    directions = ("TB", "LR") if view.direction == "auto" else (view.direction,)
    paper = _PAPER._replace(directions=directions, words=words)
    if view.style == "paper":
        return [paper]
    return [Look(directions=directions), *([paper._replace(cost=1.2)] if size else [])]


def restyled_to_fit(
    figure: Figure, model: str, view: ViewOptions, size: Size | None
) -> Figure | None:
    """A figure whose boxes are settled, in the best wording and direction that fit `size`."""
    width = room_of(size).width
    for look in looks_for(PaperWords(model, view), size):
        full = [presented_panel(panel, view, look.words) for panel in figure.panels]
        # Without a size, a figure of boxes keeps all its words.
        wordings = look.wordings if size or look.words else look.first[:2]
        for wording, direction in product(wordings, look.directions):
            panels = (replace(reworded(p, wording), direction=direction, room=width) for p in full)
            styled = replace(figure, panels=tuple(panels), size=size)
            if page_of(styled).fits:
                return styled
    return None
