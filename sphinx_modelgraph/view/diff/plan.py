"""Which parts of two merged models share a box, and which are opened in a frame."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from sphinx_modelgraph.analysis.families import JUNCTIONS, plain_name
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.graph.pairing import Pairing
from sphinx_modelgraph.view.diff.findings import NEW, OLD, Findings, nodes_of, side_of

#: The same part in each repeat of the frames around it. The first speaks for them all.
Twins = list[Pairing]
CONTAINERS = ("Sequential", "ModuleList", "ModuleDict")
_LONGEST_PERIOD = 12
# A module with more than this share of the model needs no frame of its own.
_BULK = 0.7


@dataclass(eq=False)
class Enclosure:
    """A frame: around an opened module, the repeats of a few parts, or an author's `group`."""

    parent: "Enclosure | None"
    #: The module, or its repeats. Empty where the frame is no module.
    members: Sequence[Twins] = ()
    repeat: int = 1
    group: Scope | None = None


@dataclass(eq=False)
class DiffPiece:
    """A box. Its `members` are alike if `is_repeat`, and else just follow each other."""

    members: list[Twins]
    enclosure: Enclosure | None
    is_marked: bool
    is_repeat: bool = False

    @property
    def pairings(self) -> list[Pairing]:
        """All that it stands for."""
        return [pairing for twins in self.members for pairing in twins]


@dataclass
class DiffPlan:
    """The boxes of the inside of `subject`, with the modules in `closed` left as one box each.

    Up to `short_run` unchanged neighbours keep a box each if one is a junction. With `by_list`, the
    blocks of a list share a box however they changed. With a `chunk` above 1, that many neighbours
    of any kind share one.
    """

    findings: Findings
    subject: Pairing
    closed: Collection[Pairing] = ()
    short_run: int = 2
    by_list: bool = False
    chunk: int = 1
    pieces: list[DiffPiece] = field(init=False, default_factory=list)
    #: The closed modules that could be opened, and the open ones that could be closed.
    openable: list[Pairing] = field(init=False, default_factory=list)
    opened: list[Pairing] = field(init=False, default_factory=list)
    #: For each graph's nodes, their place in each counted frame around them.
    repeats: tuple[dict[str, dict[Enclosure, int]], ...] = field(init=False)

    def __post_init__(self) -> None:
        self.repeats = {}, {}
        part = self.subject.part
        is_whole = part.is_layer or (part.nodes and not self.subject.children)
        self._place([[self.subject]] if is_whole else self._inside([self.subject]), None, 1)

    def shrink(self, joints: Collection[DiffPiece] = ()) -> None:
        """Merge unchanged neighbours. A run ends after each of `joints`."""
        runs: list[list[DiffPiece]] = []
        for piece in self.pieces:
            last = runs[-1][-1] if runs else None
            is_next = last and last.enclosure is piece.enclosure and last not in joints
            if last and is_next and self._is_quiet(last) and self._is_quiet(piece):
                runs[-1].append(piece)
            else:
                runs.append([piece])
        kept = [p for run in runs for p in (run if self._stays_apart(run) else [_joined(run)])]
        levels = [list(level) for _, level in groupby(kept, lambda piece: piece.enclosure)]
        steps = ((level, i) for level in levels for i in range(0, len(level), self.chunk))
        self.pieces = [_joined(level[i : i + self.chunk]) for level, i in steps]

    def _stays_apart(self, run: list[DiffPiece]) -> bool:
        """A sum that stands alone shows where a residual ends."""
        names = (plain_name(piece.members[0][0].part.type) for piece in run)
        return len(run) <= self.short_run and any(name in JUNCTIONS for name in names)

    def _is_quiet(self, piece: DiffPiece) -> bool:
        return not (piece.is_marked or any(self._is_edited(twins[0]) for twins in piece.members))

    def _is_edited(self, pairing: Pairing) -> bool:
        scope = self.findings.scope(pairing)
        return bool(scope and (scope.label or scope.note or scope.is_highlighted))

    def _is_asked_for(self, pairing: Pairing) -> bool:
        """Whether the options name it to be opened, or something inside it."""
        scope = self.findings.scope(pairing)
        if not scope or pairing.part.is_layer or not pairing.children:
            return False
        inner = (s for s in scope.walk() if s is not scope)
        return scope.expanded or any(s.expanded or s.note or s.is_highlighted for s in inner)

    def _inside(self, twins: Twins) -> list[Twins]:
        """The children worth a box, with those of a changed list in the list's place."""
        findings, others = self.findings, [dict(_keyed(twin)) for twin in twins[1:]]
        children = []
        for key, child in _keyed(twins[0]):
            row = [child, *(other[key] for other in others if key in other)]
            scope = findings.scope(child)
            is_plain = not (findings.own.get(child) or child in findings.mechanisms)
            is_plain = is_plain and not (self._is_edited(child) or (scope and scope.collapsed))
            if is_plain and child.part.type in CONTAINERS and findings.has_marks_inside(child):
                children += self._inside(row)
            elif findings.is_marked(child) or not findings.is_plumbing(child):
                children.append(row)
        return children

    def _place(self, rows: list[Twins], enclosure: Enclosure | None, depth: int) -> None:
        for group, run in groupby(rows, lambda twins: self._group_of(twins[0], enclosure)):
            if group:
                self._place(list(run), Enclosure(enclosure, group=group), depth)
                continue
            for repeats in self._folded(list(run)):
                if len(repeats[0]) == 1:
                    self._place_module([twins for (twins,) in repeats], enclosure, depth)
                else:
                    frame = Enclosure(enclosure, repeat=len(repeats))
                    self._place(self._overlaid(repeats, frame), frame, depth)

    def _group_of(self, pairing: Pairing, enclosure: Enclosure | None) -> Scope | None:
        entered = set()
        while enclosure:
            entered.add(enclosure.group)
            enclosure = enclosure.parent
        groups = self.findings.groups.items() if pairing.new else ()
        holding = (group for group, nodes in groups if nodes.issuperset(pairing.part.nodes))
        return next((group for group in holding if group not in entered), None)

    def _place_module(self, members: list[Twins], enclosure: Enclosure | None, depth: int) -> None:
        findings, limit = self.findings, self.findings.view.depth
        typical = typical_member(members)
        first, scope = typical[0], findings.scope(typical[0])
        is_open = self._is_asked_for(first) and not (scope and scope.collapsed)
        may_open = not (scope and scope.collapsed) and not (
            isinstance(limit, int) and depth >= limit
        )
        may_open = may_open and not (self.by_list and len(members) > 1)
        if not is_open and may_open and findings.has_marks_inside(first):
            is_open = first not in self.closed
            (self.opened if is_open else self.openable).append(first)
        if not is_open:
            is_marked = any(findings.is_marked(twins[0]) for twins in members)
            self.pieces.append(DiffPiece(members, enclosure, is_marked, is_repeat=True))
            return
        frame = Enclosure(enclosure, members, sum(bool(t[0].new) for t in members) or len(members))
        (everyone,) = self._overlaid([[twins] for twins in members], frame)
        inside = self._inside([first, *(twin for twin in everyone if twin is not first)])
        is_bulk = len(first.part.nodes) > _BULK * len(self.subject.part.nodes)
        is_told = findings.own.get(first) or first in findings.mechanisms or self._is_edited(first)
        is_framed = len(members) > 1 or is_told or (len(inside) > 1 and not is_bulk)
        self._place(inside, frame if is_framed else enclosure, depth + 1)

    def _overlaid(self, repeats: list[list[Twins]], frame: Enclosure) -> list[Twins]:
        """One repeat that stands for them all."""
        for number, rows in enumerate(repeats if len(repeats) > 1 else ()):
            for side in (OLD, NEW):
                for node in nodes_of((pairing for twins in rows for pairing in twins), side):
                    self.repeats[side].setdefault(node, {})[frame] = number
        return [
            [twin for twins in column for twin in twins] for column in zip(*repeats, strict=True)
        ]

    def _folded(self, rows: list[Twins]) -> Iterator[list[list[Twins]]]:
        """Cut `rows` into runs of repeats. Most are one repeat of one part."""
        firsts = [twins[0] for twins in rows]
        keys, start = self._keys(firsts), 0
        while start < len(rows):
            period, count = 1, 1
            for length in range(1, min(_LONGEST_PERIOD, (len(rows) - start) // 2) + 1):
                unit, times = keys[start : start + length], 1
                while keys[start + times * length : start + (times + 1) * length] == unit:
                    times += 1
                parts = firsts[start : start + length]
                is_listed = all(_is_numbered(part) for part in parts)
                is_worth = length == 1 or any(map(self.findings.is_marked, parts))
                if is_worth and times > 2 - is_listed and times * length > period * count:
                    period, count = length, times
            yield [rows[start + n * period : start + (n + 1) * period] for n in range(count)]
            start += period * count

    def _keys(self, pairings: list[Pairing]) -> list[Hashable]:
        """What must agree for parts to be repeats. A further block in a list counts as one more."""
        models = [_model_for(pairings, index) for index in range(len(pairings))]
        recounted = {p.parent for p, model in zip(pairings, models, strict=True) if model is not p}
        keys = {model: self._key(model) for model in models}
        # Each list that grew or shrank gets its own count.
        return [(keys[m], m.parent if m.parent in recounted else None) for m in models]

    def _key(self, pairing: Pairing) -> Hashable:
        part = pairing.part
        if self._is_edited(pairing) or self._is_asked_for(pairing):
            return pairing
        is_block = _is_numbered(pairing) and not part.is_layer
        if self.by_list and is_block and pairing.old and pairing.new:
            return pairing.parent, part.type
        if pairing.old and pairing.new and self.findings.is_marked(pairing):
            return self.findings.signature(pairing)
        return bool(pairing.old), bool(pairing.new), part.type if is_block else part.content


def typical_member(members: Sequence[Twins]) -> Twins:
    """The first of the commonest kind among some repeats, and one in both models if any is."""
    paired = [twins for twins in members if twins[0].old and twins[0].new] or members
    kinds = Counter(len(twins[0].part.nodes) for twins in paired)
    return max(paired, key=lambda twins: kinds[len(twins[0].part.nodes)])


def _model_for(pairings: list[Pairing], index: int) -> Pairing:
    """For a block that only one list has, the nearest like it that both have; else itself."""
    extra = pairings[index]
    if (extra.old and extra.new) or extra.part.is_layer or not _is_numbered(extra):
        return extra
    side = NEW if extra.new else OLD
    for neighbours in (reversed(pairings[:index]), pairings[index + 1 :]):
        for other in neighbours:
            part = side_of(other, side)
            if not part or other.parent is not extra.parent or part.type != extra.part.type:
                break
            if other.old and other.new:
                return other
    return extra


def _is_numbered(pairing: Pairing) -> bool:
    return pairing.part.is_module and any(c == "*" or c.isdigit() for c in pairing.part.name)


def _keyed(pairing: Pairing) -> Iterator[tuple[Hashable, Pairing]]:
    """The children, each under a key that the same child of a twin has too."""
    seen: Counter[Hashable] = Counter()
    for child in pairing.children:
        kind = child.part.name, child.part.type
        seen[kind] += 1
        yield (kind, seen[kind]), child


def _joined(pieces: list[DiffPiece]) -> DiffPiece:
    if len(pieces) == 1:
        return pieces[0]
    members = [twins for piece in pieces for twins in piece.members]
    return DiffPiece(members, pieces[0].enclosure, any(piece.is_marked for piece in pieces))
