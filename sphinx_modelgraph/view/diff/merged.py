"""Two versions of a model as one Figure, in which what changed is marked."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from sphinx_modelgraph.graph import Symbol
from sphinx_modelgraph.view.compose.contents import OpenedBlock
from sphinx_modelgraph.view.compose.frames import Framing
from sphinx_modelgraph.view.compose.panel import with_unique_ids
from sphinx_modelgraph.view.diff.captions import Captions, from_to, signed
from sphinx_modelgraph.view.diff.changes import Change, change_lines
from sphinx_modelgraph.view.diff.marks import MarkedRuns
from sphinx_modelgraph.view.diff.merging import Crowding, MergedPiece, Merger, gathered
from sphinx_modelgraph.view.diff.pairing import NEW, OLD
from sphinx_modelgraph.view.figure import Arrow, Emphasis, Figure, Name, Panel
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.text import count_text, listed, plural, short_path, shortened

_MOST_NOTES = 3
_Link = tuple[MergedPiece, MergedPiece]


def merged_figure(merger: Merger, opened: Collection[Item], crowding: Crowding) -> Figure:
    """The figure with these items of the new model open."""
    runs, captions = merger.runs, Captions(merger)
    view = runs.contexts[NEW].view
    pieces, framing = merger.pieces(opened)
    links = _links(merger, pieces, framing)
    groups = gathered(pieces, _joints(pieces, links), crowding)
    boxes = []
    for group in groups:
        box, frame = captions.box(group), group[0].frame
        path = framing.path_within(box.path, frame) if "paths" not in view.hide else ""
        boxes.append(replace(box, frame=frame, path=path))
    told = {change for piece in pieces for change in piece.changes}
    added = {op for piece in pieces if piece.emphasis == "added" for op in piece.item.ops}
    untold = [c for c in runs.shown if c not in told and not merger.places[c] <= added]
    of_frames = _by_frame(merger, framing, pieces, untold)
    frames = [
        captions.frame(frame, region, of_frames[region])
        for frame, region in zip(
            framing.frames(runs.contexts[NEW].labeller), framing.regions, strict=True
        )
    ]
    arrows = _arrows(links, {p: number for number, group in enumerate(groups) for p in group})
    panel = Panel(
        *_heading(runs),
        tuple(with_unique_ids(boxes)),
        arrows,
        tuple(frames),
        direction=view.direction,
    )
    known = runs.comparison.old.symbols | runs.comparison.new.symbols
    keys = [name.symbol for box in boxes for name in box.title] + [f.symbol for f in frames]
    # A pattern of an option need only match in one of the two models.
    old, new = ({w.partition(" Did you")[0]: w for w in c.warnings} for c in runs.contexts)
    return Figure(
        (panel,),
        notes=() if "notes" in view.hide else tuple(_notes(runs, of_frames[None])),
        warnings=tuple(warning for start, warning in new.items() if start in old),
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


def _links(
    merger: Merger, pieces: Sequence[MergedPiece], framing: Framing
) -> dict[_Link, Emphasis]:
    """The flow of both runs, marked where only one has it."""
    before, after = merger.links(pieces, OLD), merger.links(pieces, NEW)
    order = {piece: number for number, piece in enumerate(pieces)}
    # For each piece, those that reach it now by way of added pieces alone.
    bypassed: dict[MergedPiece, set[MergedPiece]] = defaultdict(set)
    for source, target in sorted(after, key=lambda link: order[link[1]]):
        if source.emphasis == "added":
            bypassed[target] |= bypassed[source] | {s for s, t in after if t is source}
    links: dict[_Link, Emphasis] = {}
    for link in before | after:
        source, target = link
        emphasis: Emphasis = "removed" if link not in after else "" if link in before else "added"
        # Where a layer was put in, the arrow that it replaces says nothing more.
        is_replaced = emphasis == "removed" and source in bypassed[target]
        # From one repeat to the next only mirrors the way into the frame and out of it.
        is_counted = framing.is_counted(framing.common([source.frame, target.frame]))
        is_back = order[source] > order[target] and (is_counted or not emphasis)
        if not (is_replaced or is_back):
            links[link] = emphasis
    return links


def _joints(pieces: Sequence[MergedPiece], links: dict[_Link, Emphasis]) -> set[MergedPiece]:
    """The pieces after which a changed arrow leaves, or before which one arrives from afar."""
    previous = dict(zip(pieces[1:], pieces, strict=False))
    changed = [link for link, emphasis in links.items() if emphasis]
    joints = {source for source, _ in changed}
    arrivals = (target for source, target in changed if source.emphasis in ("", "quiet"))
    return joints | {previous[end] for end in arrivals if end in previous}


def _arrows(links: dict[_Link, Emphasis], box_of: dict[MergedPiece, int]) -> tuple[Arrow, ...]:
    emphases: dict[tuple[int, int], set[Emphasis]] = defaultdict(set)
    for (source, target), emphasis in links.items():
        emphases[box_of[source], box_of[target]].add(emphasis)
    arrows = []
    for (start, end), found in sorted(emphases.items(), key=lambda each: each[0][::-1]):
        if start != end:
            emphasis = found.pop() if len(found) == 1 else ""
            arrows.append(Arrow(start, end, "tensor" if start < end else "loop", "", emphasis))
    return tuple(arrows)


def _by_frame(
    merger: Merger, framing: Framing, pieces: Sequence[MergedPiece], changes: Sequence[Change]
) -> dict[OpenedBlock | None, list[Change]]:
    """The changes by the innermost frame around each, or under None if there is none."""
    frame_at = {op: piece.frame for piece in pieces if piece.side == NEW for op in piece.item.ops}
    found: dict[OpenedBlock | None, list[Change]] = defaultdict(list)
    for change in changes:
        frame = framing.common(frame_at.get(op) for op in merger.places[change])
        found[None if frame is None else framing.regions[frame]].append(change)
    return found


def _heading(runs: MarkedRuns) -> tuple[Name, str]:
    comparison, (old, new) = runs.comparison, runs.contexts
    if new.view.focus:
        counts = [context.costs.parameters(context.outline.root) for context in (old, new)]
        title, is_changed = from_to(old.scope.module.type, new.scope.module.type), bool(runs.shown)
    else:
        counts = [comparison.old.parameters, comparison.new.parameters]
        title = from_to(comparison.old.model, comparison.new.model) or "Model"
        is_changed = bool(runs.shown or comparison.lines())
    words = "what changed" if is_changed else "no changes"
    facts = [short_path(new.view.focus, 40), words, parameter_summary(*counts)]
    return Name(title), " · ".join(filter(None, facts))


def _notes(runs: MarkedRuns, boxless: Sequence[Change]) -> Iterator[str]:
    """The changes that have no box."""
    comparison = runs.comparison
    # The heading and the boxes have the parameters, and FLOPs go with the size of the input.
    told = {"parameters", *["FLOPs"] * ("flops" not in runs.contexts[NEW].view.show)}
    if others := [f"{name} {text}" for name, text in comparison.totals.items() if name not in told]:
        yield f"Also changed: {'; '.join(others)}."
    lines = change_lines([*boxless, *(c for c in comparison.changes if not any(c.ops))])
    yield from (f"{shortened(line, 160)}." for line in lines[:_MOST_NOTES])
    if lines[_MOST_NOTES:]:
        yield f"There are {len(lines) - _MOST_NOTES} more changes that have no box."
    minor = [change.pairing for change in runs.minor if change.pairing and change.pairing.parent]
    if names := [from_to(p.old and p.old.type, p.part.type) for p in minor if p.part.module]:
        yield f"Classes with a new name: {listed(names, 2)}."
    if moves := [pairing.part.type for pairing in minor if not pairing.part.module]:
        yield f"Not shown: {plural(len(moves), 'change')} to plumbing ({listed(moves, 3)})."
    if not (comparison.changes or others):
        # The pills have the inputs and outputs.
        rest = [line for line in comparison.lines() if not line.startswith(("inputs", "outputs"))]
        yield from (shortened(line, 160) for line in rest[:1])
