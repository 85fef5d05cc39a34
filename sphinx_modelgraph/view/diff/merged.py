"""Two versions of a model as one Figure, in which what changed is marked."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from sphinx_modelgraph.errors import ViewError, suggest
from sphinx_modelgraph.graph import Symbol
from sphinx_modelgraph.graph.changes import change_lines
from sphinx_modelgraph.graph.pairing import Pairing
from sphinx_modelgraph.view.diff.arrows import merged_arrows
from sphinx_modelgraph.view.diff.ends import End, border_ends, model_ends
from sphinx_modelgraph.view.diff.findings import NEW, OLD, Findings, nodes_of
from sphinx_modelgraph.view.diff.plan import DiffPiece, DiffPlan, Enclosure
from sphinx_modelgraph.view.diff.wording import DiffWording, from_to, signed
from sphinx_modelgraph.view.figure import Arrow, Figure, Name, Panel, Style
from sphinx_modelgraph.view.wording.text import count_text, listed, plural, short_path, shortened

_MOST_IDLE = 3


def focused(findings: Findings) -> Pairing:
    """The part that the figure is of."""
    root, path = findings.comparison.root, findings.view.focus
    paths = {
        part.path: pairing
        for pairing in reversed(list(root.walk()))
        for part in (pairing.old, pairing.new)
        if part and part.is_module
    }
    if path not in paths:
        hint = suggest(path, paths.keys() - {""})
        raise ViewError(f"Cannot focus on {path!r}: neither model calls such a submodule.{hint}")
    return paths[path]


def merged_figure(plan: DiffPlan, style: Style = "roomy") -> Figure:
    """The figure of a fresh `plan`, which this shrinks."""
    findings, subject = plan.findings, plan.subject
    if subject.parent:
        first, last = border_ends(findings, [nodes_of([subject], side) for side in (OLD, NEW)])
        inputs, outputs = [first], [last]
    else:
        inputs, outputs = model_ends(findings, "input"), model_ends(findings, "output")
    plan.shrink(_joints(plan, _arrows(plan, inputs, outputs), len(inputs)))
    wording, enclosures = DiffWording(findings, subject), _enclosures(plan.pieces)
    numbers: dict[Enclosure | None, int] = {
        enclosure: number for number, enclosure in enumerate(enclosures)
    }
    boxes = [
        *(end.box for end in inputs),
        *(replace(wording.box(p), frame=numbers.get(p.enclosure)) for p in plan.pieces),
        *(end.box for end in outputs),
    ]
    uses: Counter[str] = Counter()
    for number, box in enumerate(boxes):
        uses[box.id] += 1
        boxes[number] = replace(box, id=f"{box.id}#{uses[box.id]}") if uses[box.id] > 1 else box
    frames = [wording.frame(each)._replace(parent=numbers.get(each.parent)) for each in enclosures]
    arrows = _arrows(plan, inputs, outputs)
    panel = Panel(
        *_heading(findings, subject, wording),
        tuple(boxes),
        tuple(arrows),
        tuple(frames),
        direction=findings.view.direction,
        style=style,
    )
    known = findings.comparison.old.symbols | findings.comparison.new.symbols
    keys = [name.symbol for box in boxes for name in box.title] + [f.symbol for f in frames]
    return Figure(
        (panel,),
        notes=() if "notes" in findings.view.hide else tuple(_notes(findings)),
        warnings=tuple(findings.warnings),
        symbols={key: known.get(key, Symbol()) for key in keys if key},
    )


def parameter_summary(before: int, after: int) -> str:
    """Such as "11.2M → 13.6M parameters (+21%)"."""
    if before == after:
        return f"{count_text(after)} parameters"
    old, new = count_text(before), count_text(after)
    if old == new or not before:
        return f"{new} parameters ({signed(after - before)})"
    share = 100 * abs(after - before) / before
    return (
        f"{old} → {new} parameters ({'+' if after > before else '−'}{share:,.{int(share < 10)}f}%)"
    )


def _arrows(plan: DiffPlan, inputs: Sequence[End], outputs: Sequence[End]) -> list[Arrow]:
    owners: tuple[dict[str, int], dict[str, int]] = {}, {}
    for side, owner in enumerate(owners):
        hidden = plan.findings.hidden[side]
        held = [end.nodes[side] for end in inputs]
        for piece in plan.pieces:
            nodes = nodes_of(piece.pairings, side)
            held.append([node for node in nodes if node not in hidden] or nodes)
        held += (end.nodes[side] for end in outputs)
        owner.update((node, number) for number, nodes in enumerate(held) for node in nodes)
    added = set(owners[NEW].values()) - set(owners[OLD].values())
    return merged_arrows(plan, owners, added)


def _joints(plan: DiffPlan, arrows: Sequence[Arrow], start: int) -> set[DiffPiece]:
    """The pieces after which a changed arrow leaves, or before which one arrives from afar."""
    pieces = dict(enumerate(plan.pieces, start))
    marked = {number for number, piece in pieces.items() if piece.is_marked}
    changed = [arrow for arrow in arrows if arrow.emphasis]
    ends = {arrow.source for arrow in changed}
    ends |= {arrow.target - 1 for arrow in changed if arrow.source not in marked}
    return {pieces[number] for number in ends & pieces.keys()}


def _enclosures(pieces: Sequence[DiffPiece]) -> list[Enclosure]:
    """Those that hold any of `pieces`, outer ones first."""

    def lineage(enclosure: Enclosure | None) -> list[Enclosure]:
        return [*lineage(enclosure.parent), enclosure] if enclosure else []

    return list(dict.fromkeys(each for piece in pieces for each in lineage(piece.enclosure)))


def _heading(findings: Findings, subject: Pairing, wording: DiffWording) -> tuple[Name, str]:
    comparison = findings.comparison
    if subject.parent:
        counts = [wording.parameters([subject], side) for side in (OLD, NEW)]
        title = from_to(subject.old and subject.old.type, subject.part.type)
        is_changed = findings.is_marked(subject)
    else:
        counts = [comparison.old.parameters, comparison.new.parameters]
        title = from_to(comparison.old.model, comparison.new.model) or "Model"
        is_changed = bool(findings.marked or comparison.lines())
    words = "what changed" if is_changed else "no changes"
    facts = [short_path(subject.part.path, 40), words, parameter_summary(*counts)]
    return Name(title), " · ".join(filter(None, facts))


def _notes(findings: Findings) -> Iterator[str]:
    """The changes that have no box."""
    comparison = findings.comparison
    totals = comparison.totals
    # The heading and the boxes have the parameters, and FLOPs go with the size of the input.
    told = {"parameters", *["FLOPs"] * ("flops" not in findings.view.show)}
    if others := [f"{name} {text}" for name, text in totals.items() if name not in told]:
        yield f"Also changed: {'; '.join(others)}."
    idle = [c for c in comparison.changes if not c.pairings and c.kind != "rewired"]
    lines = change_lines(idle)
    yield from (f"{shortened(line, 160)}." for line in lines[:_MOST_IDLE])
    if lines[_MOST_IDLE:]:
        yield f"There are {len(lines) - _MOST_IDLE} more changes to modules that do not run."
    classes = [c.pairings[0] for c in findings.minor if c.pairings[0].part.is_module]
    if names := [from_to(p.old and p.old.type, p.part.type) for p in classes if p.parent]:
        yield f"Classes with a new name: {listed(names, 2)}."
    if moves := [
        c.pairings[0].part.type for c in findings.minor if not c.pairings[0].part.is_module
    ]:
        yield f"Not shown: {plural(len(moves), 'change')} to plumbing ({listed(moves, 3)})."
    root = comparison.root
    yield from (f"The model itself: {words}." for words in findings.mechanisms.get(root, ()))
    if not (findings.marked or others or idle or findings.mechanisms):
        # The pills have the inputs and outputs.
        rest = [line for line in comparison.lines() if not line.startswith(("inputs", "outputs"))]
        yield from (shortened(line, 160) for line in rest[:1])
    elif not root.part.is_layer:
        yield from (f"The model itself: {c.text}." for c in findings.own.get(root, ()))
