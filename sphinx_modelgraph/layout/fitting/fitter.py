"""Fits one panel to a given room: blocks are opened while the picture still fits."""

from collections.abc import Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from sphinx_modelgraph.layout.arrangements.u_levels import has_levels
from sphinx_modelgraph.layout.fitting.wordings import BOXES, Look
from sphinx_modelgraph.layout.page.panels import place_panel
from sphinx_modelgraph.layout.scene import PlacedPanel, Room
from sphinx_modelgraph.view.compose.choosing import Chooser, ContentsChoice
from sphinx_modelgraph.view.compose.contents import Contents
from sphinx_modelgraph.view.compose.panel import Draft, compose
from sphinx_modelgraph.view.compose.steps_on_arrows import with_steps_on_arrows
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.edits.ends import with_edited_ends
from sphinx_modelgraph.view.presentation import presented_panel
from sphinx_modelgraph.view.simplify.fold import Tolerance, fold_repeats
from sphinx_modelgraph.view.simplify.fuse import fuse_joins, group_evenly, group_loose_ops, is_loose
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.shorter import Wording

# More items than this never fit a page, and are not worth measuring.
_HOPELESS = 90
_MOST_LOOSE_OPS = 14
# A U with more boxes than this outside counted frames is a maze.
_LARGEST_U = 28
# These wordings save height only. They are no help to a panel that is too wide.
_WIDER = ("tight", "flat")


class Fitter:
    """Makes panels that fit a given room.

    `direction` and `width` are those of its panels, where they are not those of the options.
    """

    def __init__(
        self, context: ViewContext, look: Look = BOXES, direction: str = "", width: float = 0
    ) -> None:
        self.context, self.look, self.direction, self.width = context, look, direction, width
        # The same contents are tried in many rooms and wordings.
        self._composed, self._grouped = cache(self._compose), cache(self._group)
        self._in_full = cache(lambda contents, framed: compose(contents, context, framed))
        self._folded = cache(self._fold)

    def plain(self, subject: Item) -> Draft:
        """The inside of `subject` as the options have it, whatever its size."""
        return self._composed(self.context.contents(subject), True)

    def fitted(self, subject: Item, room: Room) -> Draft:
        """The most telling picture of `subject` that fits `room`."""
        return self.chosen(self.chooser(subject), room)

    def chooser(self, subject: Item, shut: Sequence[Item] = ()) -> Chooser:
        """The source of the candidates for the panel of `subject`, none of which opens `shut`."""
        return Chooser(self.context, subject, shut)

    def chosen(self, chooser: Chooser, room: Room) -> Draft:
        """The last of a chooser's candidates that fits `room`."""
        accepted: tuple[ContentsChoice, Draft] | None = None
        if chooser.best.contents.subject is self.context.outline.root:
            chooser.is_u = has_levels(self._in_full(chooser.best.contents, True).panel)
        for candidate in chooser.candidates():
            if draft := self.fit(candidate, room):
                chooser.best, accepted = candidate, (candidate, draft)
                chooser.is_u = self.placed(draft).arrangement == "levels"
        if accepted and accepted[0] is chooser.best:
            return accepted[1]
        contents = chooser.best.contents
        return self._first_fit(contents, room) or self._squeezed(contents, room)

    def fit(self, candidate: ContentsChoice, room: Room) -> Draft | None:
        """The panel for a candidate, if it fits and is no tangle."""
        draft = self._first_fit(candidate.contents, room)
        if draft is None:
            return None
        if self.placed(draft).arrangement == "levels":
            loose = sum(not candidate.contents.is_counted(item) for item in draft.items)
            return draft if loose <= _LARGEST_U else None
        # Only the shape of a U is worth many side edges, or the loss of the paths.
        return None if candidate.is_tangled or draft.wording == "brief" else draft

    def placed(self, draft: Draft) -> PlacedPanel:
        """A draft as it will be laid out."""
        return place_panel(draft.panel, is_overview=draft.subject is self.context.outline.root)

    def _compose(self, contents: Contents, framed: bool) -> Draft:
        context, draft = self.context, self._in_full(contents, framed)
        is_overview = contents.subject is context.outline.root
        if is_overview and context.edits.ends:
            panel, kept = with_edited_ends(draft.panel, context.edits.ends)
            draft = replace(draft, panel=panel, items=[draft.items[index] for index in kept])
        panel = presented_panel(draft.panel, context.view, self.look.words, is_overview)
        panel = replace(panel, direction=self.direction or panel.direction, room=self.width)
        draft = replace(draft, panel=panel, wording=self.look.first[0])
        # An arrow has no fill, so with the author's colours every step keeps its box.
        if self.look.words and not context.edits.colouring.rules and has_levels(panel):
            return with_steps_on_arrows(draft)
        return draft

    def _first_fit(self, contents: Contents, room: Room) -> Draft | None:
        joined = contents.regrouped(fuse_joins(contents.level, self.context.flow, contents.regions))
        if joined is not contents:
            # A grid of blocks that each join several results holds no box for each join.
            draft = self._styled(joined, room, self.look.first)
            if draft and self.placed(draft).arrangement == "levels":
                return draft
        for styles in (self.look.first, self.look.second):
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

    def _group(self, contents: Contents) -> Contents:
        level = group_loose_ops(contents.level, self.context.flow, contents.regions)
        return contents.regrouped(level)

    def _fold(self, contents: Contents, tolerance: Tolerance = Tolerance.ONE_AXIS) -> Contents:
        if not self.context.view.fold:
            return contents
        level = fold_repeats(contents.level, self.context.plumbing, tolerance, contents.borders())
        return contents.regrouped(level)

    def _squeezed(self, contents: Contents, room: Room) -> Draft:
        """The last resort: fold whatever is alike, then cut what remains into groups."""
        contents = self._folded(self._grouped(contents), Tolerance.ANY)
        most = len(contents.level.inner)
        variant = contents
        # The title of a group would hide a part that is most of the whole.
        kept = {
            item
            for item in contents.level.inner
            if contents.must_show(item) or self.context.costs.share(item, contents.subject) > 0.5
        }
        while most > 2:
            if draft := self._styled(variant, room, self.look.wordings):
                return replace(draft, is_squeezed=True)
            most = int(min(most * 2 // 3, max(room) / 60))
            variant = contents.regrouped(group_evenly(contents.level, max(2, most), kept))
        return replace(self._composed(variant, True), is_squeezed=True)

    def _styled(self, contents: Contents, room: Room, styles: Sequence[Wording]) -> Draft | None:
        """The contents in the first of `styles` that fits, if need be without plain frames.

        A model that has the shape of a U takes the first in which it keeps that shape.
        """
        in_a_column = None
        for framed in (True, False) if len(contents.level.inner) <= _HOPELESS else ():
            draft = self._composed(contents, framed)
            could_be_u = has_levels(draft.panel)
            briefest = [self.look.second[1]] if could_be_u else []
            for style in dict.fromkeys([*styles, *briefest]):
                is_wide = style in _WIDER and not could_be_u and draft.panel.direction == "TB"
                if is_wide and self.placed(draft).width > room.width:
                    continue
                if room.holds(placed := self.placed(styled := draft.styled(style))):
                    if placed.arrangement == "levels" or not could_be_u:
                        return styled
                    in_a_column = in_a_column or styled
            if all(frame.repeat > 1 for frame in draft.panel.frames):
                break
        return in_a_column
