"""What the boxes and frames of a merged figure say."""

from collections.abc import Iterable, Sequence

from sphinx_modelgraph.analysis.families import JUNCTIONS, plain_name
from sphinx_modelgraph.graph.changes import (
    change_lines,
)
from sphinx_modelgraph.graph.pairing import Pairing
from sphinx_modelgraph.view.diff.findings import NEW, OLD, Findings, nodes_of, side_of
from sphinx_modelgraph.view.diff.lines import MOST_LINES, SIGNS, ChangeLines
from sphinx_modelgraph.view.diff.plan import CONTAINERS, DiffPiece, Enclosure, Twins, typical_member
from sphinx_modelgraph.view.figure import Box, Emphasis, Frame, Name
from sphinx_modelgraph.view.simplify.paths import relative_path, siblings_path
from sphinx_modelgraph.view.wording.text import (
    count_text,
    listed,
    plural,
    result_text,
    settings_text,
    short_path,
    shortened,
)

_MOST_DETAILS = 12
_MOST_NAMES = 3
_LONGEST_LINE = 56


def from_to(before: object, after: object) -> str:
    """ "10 → 20", or the one value if both are the same or one is missing."""
    return f"{before} → {after}" if before and after and before != after else str(after or before)


def signed(count: int) -> str:
    """A change in a number: "+2.4M"."""
    return f"{'+' if count > 0 else '−'}{count_text(abs(count))}"


class DiffWording:
    """Makes the boxes and frames of a plan."""

    def __init__(self, findings: Findings, subject: Pairing) -> None:
        self._findings, self._subject = findings, subject
        self._lines = ChangeLines(findings)
        self._flows = [context.flow for context in findings.contexts]

    def box(self, piece: DiffPiece) -> Box:
        """The box for `piece`, without its frame."""
        firsts = [twins[0] for twins in piece.members]
        typical = typical_member(piece.members)[0]
        emphasis = self._emphasis(piece)
        scope = self._findings.scope(typical) if piece.is_repeat else None
        sign = JUNCTIONS.get(plain_name(typical.part.type), "")
        is_junction = len(firsts) == 1 and not typical.part.is_module and emphasis != "changed"
        is_junction = is_junction and bool(sign) and typical.part.label.endswith("()")
        names, repeat = self._title(piece) if not is_junction else ([Name(sign)], 1)
        names = [names[0]._replace(text=scope.label)] if scope and scope.label else names
        if not is_junction:
            names[0] = names[0]._replace(text=SIGNS.get(emphasis, "") + names[0].text)
        details = "paths" not in self._findings.view.hide
        change = self.parameter_change(piece.pairings) if piece.is_marked else ""
        if is_junction and piece.is_marked:
            change = emphasis
        return Box(
            "junction" if is_junction else "card",
            "junction" if is_junction else "block",
            tuple(names),
            settings="" if is_junction else self._settings(piece, typical),
            repeat=repeat,
            lines=_capped(self._lines.of_box(piece), MOST_LINES) if emphasis == "changed" else (),
            path=self._path(firsts, piece.enclosure) if piece.is_marked and details else "",
            results=(self._result(piece),) if piece.is_marked and not is_junction else (),
            tooltip=self._details(piece, names),
            id=typical.part.call or typical.part.nodes[0],
            nodes=tuple(nodes_of(piece.pairings, NEW)),
            note=", ".join(filter(None, [change, scope.note if scope else ""])),
            emphasis="highlight" if scope and scope.is_highlighted and not change else emphasis,
        )

    def frame(self, enclosure: Enclosure) -> Frame:
        """The frame for `enclosure`, without its parent."""
        if group := enclosure.group:
            return Frame(group.label, "", id=group.label, note=group.note)
        if not enclosure.members:
            return Frame("", "", repeat=enclosure.repeat)
        firsts = [twins[0] for twins in enclosure.members]
        typical = typical_member(enclosure.members)[0]
        scope, name = self._findings.scope(typical), self._name(typical)
        lines = list(self._lines.of_part(typical))
        before, after = _counts(enclosure.members)
        if before != after and before and after:
            lines.insert(0, f"{before} → {after} repeats")
        emphasis = _one_sided(firsts) or ("changed" if lines else "")
        if len({first.new.content for first in firsts if first.new}) > 1:
            lines.append(f"as in {short_path(typical.part.path, 30)}")
        return Frame(
            SIGNS.get(emphasis, "") + (scope.label if scope and scope.label else name.text),
            short_path(self._path(firsts, enclosure.parent), 30),
            symbol=name.symbol,
            repeat=enclosure.repeat,
            lines=_capped(lines, MOST_LINES),
            id=typical.part.call,
            note=scope.note if scope else "",
            emphasis=emphasis or ("highlight" if scope and scope.is_highlighted else ""),
        )

    def parameters(self, pairings: Sequence[Pairing], side: int) -> int:
        """The elements in the parameters that some parts read, a shared one counted once."""
        flow = self._flows[side]
        ops = (flow.position[node] for node in nodes_of(pairings, side))
        return sum({w.name: w.size for op in ops for w in flow.weights_used(op)}.values())

    def parameter_change(self, pairings: Sequence[Pairing]) -> str:
        """Such as "+2.4M", or "" if there are as many parameters as before."""
        change = self.parameters(pairings, NEW) - self.parameters(pairings, OLD)
        return signed(change) if change else ""

    def _emphasis(self, piece: DiffPiece) -> Emphasis:
        firsts = [twins[0] for twins in piece.members]
        return _one_sided(firsts) or "changed" if piece.is_marked else "quiet"

    def _title(self, piece: DiffPiece) -> tuple[list[Name], int]:
        """The names at the head of a box, and how many times they are there."""
        if piece.is_repeat and piece.is_marked:
            typical = typical_member(piece.members)[0]
            name, (before, after) = self._name(typical), _counts(piece.members)
            if not (before and after) or before == after:
                return [name], before or after
            assert typical.old
            old, _, new = name.text.partition(" → ")
            text = f"{old} ×{before} → {new}{' ' * bool(new)}×{after}"
            return [name._replace(text=text)], 1
        parts = [part for twins in piece.members for part in self._unwrapped(twins[0])]
        names = [self._name(part) for part in parts]
        if len(set(names)) == 1:
            return names[:1], len(names)
        if len(names) <= _MOST_NAMES and sum(len(name.text) for name in names) < 36:
            return names, 1
        kinds = {
            "operations" if not p.part.is_module else "layers" if p.part.is_layer else "blocks"
            for p in parts
        }
        words: list[str] = [kind for kind in ("layers", "blocks") if kind in kinds] or [
            "operations"
        ]
        count = sum(part.part.is_module for part in parts) or len(parts)
        return [Name(f"{count} {' and '.join(words)}" if count > 1 else f"{len(parts)} steps")], 1

    def _unwrapped(self, pairing: Pairing) -> list[Pairing]:
        if pairing.part.type not in CONTAINERS:
            return [pairing]
        shown = (child for child in pairing.children if not self._findings.is_plumbing(child))
        return [part for child in shown for part in self._unwrapped(child)] or [pairing]

    def _name(self, pairing: Pairing) -> Name:
        side, part = NEW if pairing.new else OLD, pairing.part
        flow = self._flows[side]
        if not part.is_module:
            symbol = flow.nodes[flow.position[part.nodes[0]]].symbol
            return Name(part.type.strip("_"), symbol)
        was = pairing.old.type if pairing.old and self._findings.own.get(pairing) else ""
        return Name(from_to(was, part.type), self._findings.module(part, side).symbol)

    def _settings(self, piece: DiffPiece, typical: Pairing) -> str:
        if not piece.is_marked:
            return "unchanged"
        if not piece.is_repeat or (typical.old and typical.new):
            return ""
        if not typical.part.is_module:
            return shortened(typical.part.label.partition("(")[2][:-1], 24)
        facts = self._findings.module(typical.part, NEW if typical.new else OLD).facts
        return settings_text(facts, has_children=not typical.part.is_layer)

    def _path(self, pairings: Sequence[Pairing], enclosure: Enclosure | None) -> str:
        """Where some parts are, as seen from the frame around them."""
        while enclosure and not enclosure.members:
            enclosure = enclosure.parent
        outer = typical_member(enclosure.members)[0] if enclosure else self._subject
        side = NEW if any(pairing.new for pairing in pairings) else OLD
        parts = (side_of(pairing, side) for pairing in pairings)
        paths = (part.path for part in parts if part and part.is_module)
        path = siblings_path(paths, self._flows[side].modules)
        return relative_path(path, (side_of(outer, side) or outer.part).path)

    def _result(self, piece: DiffPiece) -> str:
        details = {"shapes", *self._findings.view.show} - set(self._findings.view.hide)
        texts = []
        for side, flow in enumerate(self._flows):
            nodes = nodes_of((twins[0] for twins in piece.members), side)
            shown = [node for node in nodes if node in self._findings.data[side]] or nodes
            last = flow.result((flow.position[shown[-1]], 0)) if shown else None
            texts.append(result_text(last, details) if last else "")
        return shortened(from_to(*texts), 60)

    def _details(self, piece: DiffPiece, names: Sequence[Name]) -> tuple[str, ...]:
        pairings = piece.pairings
        changes = dict.fromkeys(c for p in pairings for c in self._findings.within.get(p, ()))
        paths = [twins[0].part.path for twins in piece.members if twins[0].part.is_module]
        counts = [self.parameters(pairings, side) for side in (OLD, NEW)]
        lines = [
            " · ".join(name.text for name in names),
            listed(paths),
            *(_capped(change_lines(changes), _MOST_DETAILS, 200) if changes else ()),
            "" if piece.is_marked else "Unchanged.",
            f"{from_to(*(f'{n:,}' if n else '' for n in counts))} parameters" * any(counts),
        ]
        return tuple(filter(None, lines))


def _counts(members: Sequence[Twins]) -> tuple[int, int]:
    before, after = (sum(bool(side_of(t[0], side)) for t in members) for side in (OLD, NEW))
    return before, after


def _one_sided(pairings: Iterable[Pairing]) -> Emphasis:
    """Whether all of some parts are "added", or all "removed"."""
    sides = {(bool(pairing.old), bool(pairing.new)) for pairing in pairings}
    return "added" if sides == {(False, True)} else "removed" if sides == {(True, False)} else ""


def _capped(lines: Iterable[str], most: int, longest: int = _LONGEST_LINE) -> tuple[str, ...]:
    kept = [shortened(line, longest) for line in dict.fromkeys(lines)]
    if len(kept) > most:
        kept[most - 1 :] = [f"and {plural(len(kept) - most + 1, 'more change')}"]
    return tuple(kept)
