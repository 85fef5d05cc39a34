"""The boxes of a merged figure: the new model's items, and those that only the old one has."""

from collections import defaultdict
from collections.abc import Collection, Container, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from sphinx_modelgraph.view.compose.contents import contents_of
from sphinx_modelgraph.view.compose.frames import Framing
from sphinx_modelgraph.view.diff.changes import Change
from sphinx_modelgraph.view.diff.marks import MarkedRuns
from sphinx_modelgraph.view.diff.pairing import NEW, OLD, paired_names
from sphinx_modelgraph.view.figure import Emphasis
from sphinx_modelgraph.view.simplify.borders import entering
from sphinx_modelgraph.view.simplify.items import Item, typical
from sphinx_modelgraph.view.simplify.paths import stem_of
from sphinx_modelgraph.view.simplify.wiring import wire

# A mechanism stays shut if its own words tell all, and only so many settings changed inside.
_MOST_TOLD = 4
_MOST_PILLS = 3


@dataclass(eq=False)
class MergedPiece:
    """An item of the new run, or one of the old run that was "removed", and how it fared."""

    item: Item
    emphasis: Emphasis
    frame: int | None = None
    changes: list[Change] = field(default_factory=list)
    #: What it was: the operations of the old run, or the old input or output.
    old_ops: list[int] = field(default_factory=list)
    old_pill: Item | None = None

    @property
    def side(self) -> int:
        return OLD if self.emphasis == "removed" else NEW


def block_kind(item: Item) -> Hashable:
    """Equal for like blocks, which open together or not at all."""
    return stem_of(item.path), typical(item).type


class Merger:
    """Knows where in the new run each change lies, and which blocks must open to show it."""

    def __init__(self, runs: MarkedRuns, depth: int | str | None) -> None:
        self.runs, self._depth = runs, depth
        self.outlines = [context.outline for context in runs.contexts]
        #: For each old operation that stayed or was replaced, the new one that stands for it.
        self._heirs = dict(runs.comparison.counterparts)
        #: For each change, the drawn nodes of the new run that a box must hold to tell it.
        self.places = {change: set(self._place(change)) for change in runs.shown}
        self._starting: dict[int, list[Change]] = defaultdict(list)
        for change, place in self.places.items():
            self._starting[min(place, default=-1)].append(change)
        self._added = {op for c in runs.shown if not c.ops[OLD] for op in c.ops[NEW]}

    def _place(self, change: Change) -> list[int]:
        pairing, (old, new) = change.pairing, change.ops
        if change.model and not new:
            like, new = change.model.ops
            # A block that is one too many goes with the same parts of its like, if it has them.
            stand_ins = like if len(like) == len(old) else [like[-1]] * len(old)
            pairs = zip(old, stand_ins, strict=True)
            self._heirs.update({op: self._heirs[same] for op, same in pairs if same in self._heirs})
        elif pairing and not new:
            before, after = self.runs.neighbours(pairing)
            around = (each.ops[NEW] for each in pairing.lineage())
            new = (
                [*before.ops[NEW], *after.ops[NEW]]
                if before and after
                else next(filter(None, around))
            )
        elif pairing and not pairing.children and change.kind != "computes":
            self._heirs.update(dict.fromkeys(old, (self.runs.drawn(new, NEW) or new)[-1]))
        return self.runs.drawn(new, NEW)

    def held(self, item: Item) -> list[Change]:
        """The changes that lie within an item of the new run."""
        inside = set(item.ops)
        found = (
            c for op in item.ops for c in self._starting.get(op, ()) if self.places[c] <= inside
        )
        return [change for change in found if item.parts or change.kind != "removed"]

    def is_added(self, item: Item) -> bool:
        return self._added.issuperset(self.runs.drawn(item.ops, NEW))

    def openable(self, shut: Container[Hashable] = ()) -> tuple[list[Item], list[Item]]:
        """The items to open to reach the changes, and those left shut for their `block_kind`."""
        opened: list[Item] = []
        left: list[Item] = []
        todo = [(part, 1) for part in self.outlines[NEW].root.parts]
        for item, level in todo:
            members = item.parts if item.is_fold else [item]
            is_level = members[0].is_block and not members[0].is_container
            # A container's name says nothing, so it never stays shut.
            is_shut = block_kind(item) in shut and not (item.opened or item.is_container)
            if not item.opened:
                is_too_deep = is_level and isinstance(self._depth, int) and level >= self._depth
                if is_too_deep or not any(map(self._has_changes_inside, members)):
                    continue
                (left if is_shut else opened).append(item)
            if not is_shut:
                todo += ((part, level + is_level) for member in members for part in member.parts)
        return opened, left

    def _has_changes_inside(self, item: Item) -> bool:
        if not item.can_open or self.is_added(item):
            return False
        held, whole = self.held(item), set(self.runs.drawn(item.ops, NEW))
        inner = [c for c in held if c.kind == "removed" or self.places[c] != whole]
        # A mechanism's words explain its layers' settings, and a module's those of its operations.
        own = {change.kind for change in held if change not in inner}
        if "computes" in own and len(inner) <= _MOST_TOLD:
            return any(change.kind != "changed" for change in inner)
        return bool(inner) and not ("changed" in own and not any(p.scope for p in item.parts))

    def pieces(self, opened: Collection[Item]) -> tuple[list[MergedPiece], Framing]:
        """A piece for each input, item and output, in running order, and the frames around them."""
        contents = contents_of(self.outlines[NEW], self.outlines[NEW].root, opened)
        framing = Framing(contents, framed=True)
        pieces = []
        for item in contents.level.inner:
            changes = self.held(item)
            emphasis: Emphasis = (
                "added" if self.is_added(item) else "changed" if changes else "quiet"
            )
            pieces.append(MergedPiece(item, emphasis, framing.around(item), changes))
        home = {op: piece for piece in pieces for op in piece.item.ops}
        for op, heir in self._heirs.items():
            if heir in home:
                home[heir].old_ops.append(op)
        told = {change for piece in pieces for change in piece.changes}
        removals = [change for change in self.places if change.kind == "removed"]
        self._add_removed(pieces, home, framing, [c for c in removals if c not in told])
        for piece in (piece for piece in pieces if piece.side == NEW):
            piece.old_ops += (op for c in piece.changes if c.kind == "removed" for op in c.ops[OLD])
        inputs, outputs = map(self._pills, *(each.border(each.root) for each in self.outlines))
        return [*inputs, *pieces, *outputs], framing

    def _add_removed(
        self,
        pieces: list[MergedPiece],
        home: dict[int, MergedPiece],
        framing: Framing,
        removals: list[Change],
    ) -> None:
        """Put in a piece for each item of the old run that is gone, after what ran before it."""
        gone = {op: change for change in removals for op in self.runs.drawn(change.ops[OLD], OLD)}
        if not gone:
            return
        outline = self.outlines[OLD]

        surplus = {op for change in self.places if change.model for op in change.ops[OLD]}

        def is_gone(item: Item) -> bool:
            ops = [op for op in self.runs.drawn(item.ops, OLD) if op not in surplus]
            return bool(ops) and all(op in gone for op in ops)

        around = (item for item in outline.root.walk() if not gone.keys().isdisjoint(item.ops))
        opened = {item for item in around if item.parts and not is_gone(item)}
        previous: MergedPiece | None = None
        for item in contents_of(outline, outline.root, opened).level.inner:
            changes = list(dict.fromkeys(gone[op] for op in item.ops if op in gone))
            if not is_gone(item):
                heirs = (self._heirs.get(op, -1) for op in reversed((item.first or item).ops))
                previous = next((home[heir] for heir in heirs if heir in home), previous)
                if previous and changes:
                    # The rest of a row or a formula stayed, so its box tells of the loss.
                    previous.changes += changes
                    previous.emphasis = "changed"
                continue
            beside = {home[op] for op in self.places[changes[0]] if op in home}
            frame = framing.common(piece.frame for piece in beside)
            first = min(map(pieces.index, beside), default=0)
            place = pieces.index(previous) + 1 if previous else 0
            previous = MergedPiece(item, "removed", frame, changes, list(item.ops))
            pieces.insert(max(place, first), previous)

    def _pills(self, before: Sequence[Item], after: Sequence[Item]) -> list[MergedPiece]:
        pairs = paired_names([pill.path for pill in before], [pill.path for pill in after])
        earlier = {now: before[was] for was, now in pairs.items()}
        old, new = (context.flow for context in self.runs.contexts)
        pieces = []
        for place, pill in enumerate(after):
            piece = MergedPiece(pill, "added", changes=self.held(pill), old_pill=earlier.get(place))
            if was := piece.old_pill:
                tensors = (
                    [(r.shape, r.dtype, r.value) for r in map(flow.result, each.results)]
                    for flow, each in ((old, was), (new, pill))
                )
                is_same = was.path == pill.path and next(tensors) == next(tensors)
                piece.emphasis = "" if is_same and not piece.changes else "changed"
            pieces.append(piece)
        gone = (pill for place, pill in enumerate(before) if place not in pairs)
        return pieces + [MergedPiece(pill, "removed", old_pill=pill) for pill in gone]

    def links(
        self, pieces: Sequence[MergedPiece], side: int
    ) -> set[tuple[MergedPiece, MergedPiece]]:
        """Which pieces feed which in one run."""
        context = self.runs.contexts[side]
        piece_of = {}
        for piece in pieces:
            item = piece.item if piece.side == side else piece.old_pill if side == OLD else None
            if side == OLD and piece.old_ops:
                item = Item("group", piece.old_ops, entering(context.flow, piece.old_ops), [])
            if item:
                piece_of[item] = piece
        level = wire(context.flow, list(piece_of), context.scope.ops)
        return {(piece_of[s], piece_of[item]) for item, fed in level.sources.items() for s in fed}


class Crowding(NamedTuple):
    """How readily neighbours share a box. Unchanged ones always do, and so do many pills."""

    #: So many unchanged ones stay apart if one is a junction, which shows where a residual ends.
    short_run: int = 2
    #: Whether added ones share a box too, and removed ones.
    joins_alike: bool = False
    #: So many boxes of any kind become one.
    chunk: int = 1


def gathered(
    pieces: Sequence[MergedPiece], joints: Container[MergedPiece], crowding: Crowding
) -> list[list[MergedPiece]]:
    """The pieces of each box. A run of unchanged ones ends after each of `joints`."""
    short_run, joins_alike, chunk = crowding

    def follows(last: MergedPiece, piece: MergedPiece) -> bool:
        if (last.frame, last.emphasis) != (piece.frame, piece.emphasis):
            return False
        if last.item.is_pill or piece.item.is_pill:
            return last.item.kind == piece.item.kind
        if typical(last.item).is_named or typical(piece.item).is_named:
            return False
        if piece.emphasis == "quiet":
            return last not in joints
        return joins_alike and piece.emphasis != "changed"

    runs: list[list[MergedPiece]] = []
    for piece in pieces:
        if runs and follows(runs[-1][-1], piece):
            runs[-1].append(piece)
        else:
            runs.append([piece])
    boxes: list[list[MergedPiece]] = []
    for run in runs:
        has_junction = any(piece.item.family == "junction" for piece in run)
        most = _MOST_PILLS if run[0].item.is_pill else short_run * has_junction
        boxes += ([piece] for piece in run) if len(run) <= most else [run]
    chunks: list[list[MergedPiece]] = []
    for (_, is_pill), level in groupby(boxes, lambda b: (b[0].frame, b[0].item.is_pill)):
        each, size = list(level), 1 if is_pill else chunk
        chunks += ([p for b in each[at : at + size] for p in b] for at in range(0, len(each), size))
    return chunks
