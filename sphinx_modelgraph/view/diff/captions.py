"""What a merged figure adds to the usual words of its boxes and frames."""

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sphinx_modelgraph.view.compose.contents import OpenedBlock
from sphinx_modelgraph.view.diff.changes import Change, change_lines, path_pattern
from sphinx_modelgraph.view.diff.merging import MergedPiece, Merger
from sphinx_modelgraph.view.diff.pairing import NEW, OLD
from sphinx_modelgraph.view.figure import Box, Emphasis, Frame, Name
from sphinx_modelgraph.view.simplify.items import Item, combined, typical
from sphinx_modelgraph.view.wording.patterns import where_text
from sphinx_modelgraph.view.wording.text import count_text, listed, plural, short_path, shortened

_SIGNS = {"added": "+ ", "removed": "− ", "changed": "~ "}
_MOST_LINES, _MOST_DETAILS = 5, 12
_LONGEST_LINE = 56


def from_to(before: object, after: object) -> str:
    """ "10 → 20", or the one value if both are the same or one is missing."""
    return f"{before} → {after}" if before and after and before != after else str(after or before)


def signed(count: int) -> str:
    """A change in a number: "+2.4M"."""
    return f"{'+' if count > 0 else '−'}{count_text(abs(count))}"


class Captions:
    """Makes the boxes and frames of a merged figure from those of ordinary ones."""

    def __init__(self, merger: Merger) -> None:
        self._merger, self._contexts = merger, merger.runs.contexts
        self._labellers = [context.labeller for context in self._contexts]

    def box(self, pieces: Sequence[MergedPiece]) -> Box:
        """The one box for some pieces, with its whole path and without its frame."""
        side = max(piece.side for piece in pieces)
        items = [piece.item for piece in pieces if piece.side == side]
        emphases = {piece.emphasis for piece in pieces}
        emphasis = emphases.pop() if len(emphases) == 1 else "changed"
        item = combined("group", items) if items[1:] else items[0]
        nodes = self._contexts[side].flow.nodes
        box = self._pill(pieces) if items[0].is_pill else self._card(item, side, pieces, emphasis)
        title = box.title[0]._replace(text=_SIGNS.get(emphasis, "") + box.title[0].text)
        return replace(
            box,
            title=box.title if box.form == "junction" else (title, *box.title[1:]),
            id=box.id or items[0].path or nodes[item.ops[0]].id,
            nodes=tuple(nodes[op].id for op in item.ops if side == NEW),
            has_inside=False,
            resolution=(),
            emphasis=box.emphasis if box.emphasis and emphasis not in _SIGNS else emphasis,
        )

    def frame(self, frame: Frame, region: OpenedBlock, changes: Sequence[Change]) -> Frame:
        """`frame` with the `changes` that are about its block, and not about any one box in it."""
        item = region.fold or region.block
        before = item.count - _more_members(item, changes)
        counts = [f"{before} → {item.count} repeats"] if before != item.count else []
        lines = [*counts, *self._lines(item, changes)]
        if not lines:
            return frame._replace(lines=())
        title = _SIGNS["changed"] + frame.title
        return frame._replace(title=title, lines=_capped(lines, _MOST_LINES), emphasis="changed")

    def _pill(self, pieces: Sequence[MergedPiece]) -> Box:
        boxes = [self._labellers[piece.side].box(piece.item) for piece in pieces]
        box, piece = replace(boxes[0], id=f"{boxes[0].family}:{boxes[0].heading}"), pieces[0]
        if pieces[1:]:
            tooltip = tuple(f"{each.heading} {''.join(each.results)}" for each in boxes)
            title = Name(plural(sum(each.repeat for each in boxes), box.family))
            return Box("pill", box.family, (title,), tooltip=tooltip[:_MOST_DETAILS], id=box.id)
        if piece.emphasis != "changed" or not piece.old_pill:
            return box
        was = self._labellers[OLD].box(piece.old_pill)
        return replace(
            box,
            title=(Name(from_to(was.heading, box.heading)),),
            settings="rewired" if piece.changes else box.settings,
            results=(from_to("".join(was.results), "".join(box.results)),),
        )

    def _card(
        self, item: Item, side: int, pieces: Sequence[MergedPiece], emphasis: Emphasis
    ) -> Box:
        box = self._labellers[side].with_tooltip(self._labellers[side].box(item), item)
        if emphasis == "quiet":
            if box.form == "junction":
                return box
            where = (where_text(item.presence),) if item.presence else ()
            each = [self._labellers[NEW].box(piece.item) for piece in pieces]
            title, repeat = box.title, box.repeat
            if each[1:] and len({(part.form, part.title) for part in each}) == 1:
                title, repeat = each[0].title, sum(part.repeat for part in each)
            quiet = Box("card", "block", title, "unchanged", repeat, where, note=box.note)
            return replace(quiet, tooltip=(*box.tooltip, "Unchanged."), emphasis=box.emphasis)
        changes = list(dict.fromkeys(change for piece in pieces for change in piece.changes))
        old_ops = [op for piece in pieces for op in piece.old_ops]
        was = self._contexts[OLD].costs.parameters(Item("group", old_ops, [], []))
        now = self._contexts[NEW].costs.parameters(item) if side == NEW else 0
        gain = signed(now - was) if now != was else emphasis if box.form == "junction" else ""
        in_full = _capped(change_lines(changes), _MOST_DETAILS, 200)
        box = replace(
            box,
            note=", ".join(filter(None, [gain, box.note])),
            tooltip=(*box.tooltip, *in_full),
            changes=in_full,
        )
        if emphasis != "changed":
            return box
        title, repeat, lines = box.title, box.repeat, self._lines(item, changes)
        if former := next((line for line in lines if line.endswith(f" → {box.heading}")), ""):
            title = (Name(former, title[0].symbol),)
        if former or lines[1:]:
            lines = [n for n in lines if n != former and not n.endswith(f" → {typical(item).type}")]
        if more := _more_members(item, changes):
            text = f"{title[-1].text} ×{repeat - more} → ×{repeat}"
            title, repeat = (*title[:-1], Name(text, title[-1].symbol)), 1
        return replace(
            box,
            form="card",
            family="block",
            title=title if box.form == "card" else (Name(f"{box.heading} {box.settings}".strip()),),
            settings="",
            repeat=repeat,
            remarks=self._where(item, changes),
            lines=_capped(lines, _MOST_LINES),
            results=self._results(item, old_ops) or box.results,
            note=box.note.removeprefix("changed").lstrip(", "),
        )

    def _where(self, item: Item, changes: Sequence[Change]) -> tuple[str, ...]:
        """Which repeats of its frame have a box's changes, if not all do."""
        ops = {op for change in changes for op in self._merger.places[change]}
        has = (self._merger.is_added(twin) or not ops.isdisjoint(twin.ops) for twin in item.twins)
        presence = [is_there and next(has) for is_there in item.presence] or list(has)
        return () if all(presence) else (where_text(presence),)

    def _results(self, item: Item, old_ops: Sequence[int]) -> tuple[str, ...]:
        """The shape of a box's result from old to new; nothing if it is as it was."""
        old, new = self._labellers
        outlet, last = item.results[0], self._merger.runs.drawn(old_ops, OLD)[-1:]
        counterparts = self._merger.runs.comparison.counterparts
        was = [(op, outlet[1]) for op in old_ops if counterparts.get(op) == outlet[0]]
        before = old.results_text(was or [(op, 0) for op in last]) if last else ""
        after = new.results_text([outlet])
        return (shortened(from_to(before, after), 60),) if before != after else ()

    def _lines(self, item: Item, changes: Sequence[Change]) -> list[str]:
        """What changed in an item: mechanisms, then what was added or removed, then settings."""
        path_at = {op: member.path for member in _members(item) for op in member.ops}
        # A module's own settings explain those of its operations.
        explaining = {c.pairing for c in changes if c.kind in ("changed", "computes")}
        places: dict[tuple[int, str], list[str]] = {}
        for change in changes:
            if _more_members(item, [change]) or not change.pairing:
                continue
            is_setting = change.kind == "changed" and not change.pairing.part.module
            if is_setting and change.pairing.parent in explaining:
                continue
            part, outer = (
                change.pairing.part,
                path_at.get(min(self._merger.places[change]), change.path),
            )
            path = change.path if change.kind == "recounted" else part.path
            path = "" if f"{outer}.".startswith(f"{path}.") else path.removeprefix(f"{outer}.")
            if change.kind in _SIGNS and not change.words:
                places.setdefault((1, _SIGNS[change.kind] + part.type), []).append(path)
            for words in change.words:
                is_own = typical(item).is_op or (item.is_layer and change.kind == "rewired")
                named = words if part.module or is_own else f"{part.type} {words}"
                places.setdefault(
                    (0 if change.kind == "computes" else 1 if change.model else 2, named), []
                ).append(path)
        # Like blocks fold even if their mechanisms changed in different ways.
        mechanisms = max((len(paths) for (rank, _), paths in places.items() if not rank), default=0)
        lines = []
        for (rank, text), paths in sorted(places.items(), key=lambda place: place[0][0]):
            if rank == 0 and len(paths) < mechanisms:
                lines.append(f"{text} in {len(paths)} of {mechanisms}")
            elif not any(paths) or rank == 0:
                lines.append(text)
            elif rank == 1:
                lines.append(f"{text} ({_places(paths)})")
            elif len(places) > _MOST_LINES and len(set(paths)) > 1:
                lines.append(f"{text} in {len(set(paths))} layers")
            else:
                lines.append(f"{_places(paths)}: {text}")
        return lines


def _members(item: Item) -> list[Item]:
    """The like items that one box stands for."""
    return [m for twin in item.twins or [item] for m in (twin.parts if twin.is_fold else [twin])]


def _more_members(item: Item, changes: Iterable[Change]) -> int:
    """By how many the blocks that an item counts have become more."""
    paths = () if item.twins else {member.path for member in _members(item)}
    return sum(
        1 if change.ops[NEW] else -1
        for change in changes
        if change.model and change.model.part.path in paths
    )


def _places(paths: Sequence[str]) -> str:
    names = [path for path in dict.fromkeys(paths) if path]
    if len(names) > 2 and len({re.sub(r"\d+", "", name) for name in names}) == 1:
        return short_path(path_pattern(names), 24)
    return listed((short_path(name, 20) for name in names), 3).replace(" and ", ", ")


def _capped(lines: Iterable[str], most: int, longest: int = _LONGEST_LINE) -> tuple[str, ...]:
    kept = [shortened(line, longest) for line in dict.fromkeys(lines)]
    if len(kept) > most:
        kept[most - 1 :] = [f"and {plural(len(kept) - most + 1, 'more change')}"]
    return tuple(kept)
