"""How deep a panel goes: blocks are opened, branch by branch, while the picture still fits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sphinx_modelgraph.layout.extent import Extent, Ruler
from sphinx_modelgraph.view.compose.choosing import Chooser
from sphinx_modelgraph.view.compose.contents import Contents, contents_of
from sphinx_modelgraph.view.compose.panel import Draft, compose
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.figure import Style
from sphinx_modelgraph.view.simplify.fold import Tolerance, fold_repeats
from sphinx_modelgraph.view.simplify.fuse import group_evenly, group_loose_ops, is_loose
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.outline import Outline
from sphinx_modelgraph.view.wording.labels import Labeller

# More items than this never fit a page, and are not worth measuring.
_HOPELESS = 90
_MOST_LOOSE_OPS = 14
# Every simplification is tried with two-line boxes before any is with flat ones.
_STYLES: tuple[tuple[Style, ...], ...] = (("roomy", "tight", "narrow"), ("flat",))


@dataclass(frozen=True)
class Fitter:
    """Makes panels that fit a given room."""

    context: ViewContext
    ruler: Ruler

    @property
    def outline(self) -> Outline:
        return self.context.outline

    @property
    def labeller(self) -> Labeller:
        return self.context.labeller

    def plain(self, subject: Item) -> Draft:
        """The inside of `subject` as the options have it, whatever its size."""
        return self._compose(contents_of(self.outline, subject))

    def fitted(self, subject: Item, room: Extent, is_overview: bool = False) -> Draft:
        """The most telling picture of `subject` that fits `room`."""
        chooser = Chooser(self.context, subject, is_overview)
        if (whole := chooser.whole()) and (draft := self._first_fit(whole, room)):
            return draft
        drafts: dict[int, Draft] = {}
        for candidate in chooser.candidates():
            if draft := self._first_fit(candidate, room):
                chooser.accept(candidate)
                drafts = {id(candidate): draft}
        best = chooser.best
        return drafts.get(id(best)) or self._first_fit(best, room) or self._squeezed(best, room)

    def _first_fit(self, contents: Contents, room: Extent) -> Draft | None:
        for styles in _STYLES:
            for variant in self._simplifications(contents):
                if draft := self._styled(variant, room, styles):
                    return draft
        return None

    def _simplifications(self, contents: Contents) -> Iterator[Contents]:
        """The contents, then ever simpler ones that still show every stage."""
        loose = sum(map(is_loose, contents.level.inner))
        is_noisy = _MOST_LOOSE_OPS < loose < len(contents.level.inner)
        if not is_noisy:
            yield contents
        for simplify in (self._grouped, self._folded):
            simpler = simplify(contents)
            if simpler is not contents or is_noisy:
                yield simpler
            contents, is_noisy = simpler, False

    def _grouped(self, contents: Contents) -> Contents:
        level = group_loose_ops(contents.level, self.outline.flow, contents.regions)
        return contents.regrouped(level)

    def _folded(self, contents: Contents, tolerance: Tolerance = Tolerance.ONE_AXIS) -> Contents:
        if not self.outline.view.fold:
            return contents
        flow = self.outline.flow
        return contents.regrouped(fold_repeats(contents.level, flow, tolerance, contents.borders()))

    def _squeezed(self, contents: Contents, room: Extent) -> Draft:
        """The last resort: fold whatever is alike, then cut what remains into groups."""
        contents = self._folded(self._grouped(contents), Tolerance.ANY)
        most = len(contents.level.inner)
        variant = contents
        while most > 2:
            if draft := self._styled(variant, room, _STYLES[0] + _STYLES[1]):
                return replace(draft, is_squeezed=True)
            most = int(min(most * 2 // 3, room.height / 60))
            variant = contents.regrouped(group_evenly(contents.level, max(2, most)))
        return replace(self._compose(variant), is_squeezed=True)

    def _styled(self, contents: Contents, room: Extent, styles: Sequence[Style]) -> Draft | None:
        """The contents in the first of `styles` that fits, if need be without its frames."""
        for framed in (True, False) if len(contents.level.inner) <= _HOPELESS else ():
            draft = self._compose(contents, framed)
            for style in styles:
                styled = draft.styled(style)
                if self.ruler.size(styled.panel, room).fits(room):
                    return styled
            if not draft.panel.frames:
                break
        return None

    def _compose(self, contents: Contents, framed: bool = True) -> Draft:
        return compose(contents, self.labeller, self.outline.view.direction, framed)
