"""From an contents of items to a panel of boxes, arrows, clusters and notes."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from sphinx_modelgraph.view.compose.arrows import arrows_of
from sphinx_modelgraph.view.compose.contents import Contents, Region, chain
from sphinx_modelgraph.view.figure import Box, Frame, Name, Panel, Style
from sphinx_modelgraph.view.simplify.borders import ops_inside
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.differences import difference, typical
from sphinx_modelgraph.view.wording.labels import Labeller
from sphinx_modelgraph.view.wording.text import listed, parameters_text, plural, short_path
from sphinx_modelgraph.view.wording.titles import title_of

_NOTES_OF_A_KIND = 3


class Draft(Struct, frozen=True):
    """A panel, and the item behind each of its boxes."""

    subject: Item
    items: Sequence[Item]
    panel: Panel
    #: To fit, it folds unlike blocks together or cuts the run into arbitrary groups.
    is_squeezed: bool = False

    def styled(self, style: Style) -> "Draft":
        """The same draft in another style."""
        return replace(self, panel=replace(self.panel, style=style))


def compose(contents: Contents, labeller: Labeller, direction: str, framed: bool = True) -> Draft:
    """The panel for `contents`. Unless `framed`, only repeats and named modules get a border."""
    subject, items = contents.subject, list(contents.level.sources)
    frames = _frames(contents, framed)
    shared = _shared_weights(items, labeller)
    arrows = arrows_of(contents.level, labeller.plumbing)
    earlier = Counter(arrow.target for arrow in arrows if arrow.kind == "implied")
    feeding = {arrow.source for arrow in arrows}
    boxes = []
    for index, item in enumerate(items):
        box, frame = labeller.box(item), _frame_around(contents.regions.get(item), frames)
        if item.kind == "input" and index not in feeding:
            box = replace(box, settings="feeds no layer")
        if item in shared and not any("weights" in remark for remark in box.remarks):
            box = replace(box, remarks=(*box.remarks, "shared weights"))
        if earlier[index]:
            box = replace(box, settings=f"{box.settings} +{earlier[index]} earlier".strip())
        if (outer := (frame.block if frame else subject).path) or frame:
            cluster = frames.index(frame) if frame else None
            box = replace(box, frame=cluster, path=_relative(box.path, outer))
        boxes.append(box)
    clusters = []
    for frame in frames:
        parent = _frame_around(frame.parent, frames)
        path = _relative(
            (frame.fold or frame.block).path, (parent.block if parent else subject).path
        )
        title = _frame_title(frame, labeller)
        clusters.append(
            Frame(title, short_path(path, 28), frames.index(parent) if parent else None)
        )
    in_boxes = {op for item in items for op in item.ops}
    hidden = [op for op in ops_inside(labeller.plumbing, subject) if op not in in_boxes]
    notes = [
        *_fold_notes(items, boxes, subject.path, labeller),
        *_sharing_notes(shared, dict(zip(items, boxes, strict=True))),
        *(["Arrows that repeat earlier flow are left out: see “+N earlier”."] if earlier else []),
        *hidden_note([labeller.plumbing.reasons[op] for op in hidden]),
    ]
    panel = Panel(
        *_heading(subject, labeller),
        boxes=tuple(boxes),
        arrows=tuple(arrows),
        frames=tuple(clusters),
        notes=tuple(notes),
        hidden=tuple(labeller.flow.nodes[op].id for op in hidden),
        direction=direction,
    )
    return Draft(subject, items, panel)


def hidden_note(reasons: Sequence[str]) -> list[str]:
    """The line that says what was hidden, if anything was."""
    kinds = ", ".join(kind for kind, _ in Counter(reasons).most_common())
    return [f"Hidden: {kinds} ({plural(len(reasons), 'operation')})."] if reasons else []


def _heading(subject: Item, labeller: Labeller) -> tuple[Name, str]:
    if subject.scope:
        module = subject.scope.module
        return Name(module.type, module.symbol), f"as in {short_path(subject.path, 30)}"
    title = " · ".join(name.text for name in title_of(subject, labeller.plumbing))
    inner = next((part.path for part in subject.parts if part.path), "")
    where = inner or labeller.flow.nodes[subject.ops[0]].module
    return Name(title), f"as {'at' if inner else 'in'} {short_path(where, 40)}" if where else ""


def model_heading(subject: Item, labeller: Labeller) -> tuple[Name, str]:
    """The title and subtitle of the first panel."""
    assert subject.scope
    graph, module = labeller.flow.graph, subject.scope.module
    if module.path:
        count = sum(weight.size for weight in labeller.flow.weights_under(module))
        title, facts = module.type, [short_path(module.path, 40)]
    else:
        count = graph.parameters
        title = graph.model or module.type
        facts = [f"{graph.method}()"] * (graph.method not in ("", "forward"))
    facts.append(parameters_text(count))
    facts += ["training mode"] * (graph.mode == "train")
    return Name(title, module.symbol), " · ".join(facts)


def _frames(contents: Contents, framed: bool) -> list[Region]:
    """The regions that are worth a border, outer ones first."""
    sizes: Counter[Region] = Counter()
    for region in contents.regions.values():
        sizes.update(reversed(chain(region)))
    frames: list[Region] = []
    for region, size in sizes.items():
        block = region.block
        is_named = block.scope is not None and block.scope.expanded
        is_part = 1 < size < 0.75 * len(contents.regions) and not block.is_container
        is_outer = block.opened or not _frame_around(region.parent, frames)
        # In a recursive model, no one level of the recursion deserves a border.
        is_part = is_part and not any(r.block.type == block.type for r in chain(region.parent))
        if region.fold or is_named or (framed and is_part and is_outer and block.scope):
            frames.append(region)
    return frames


def _frame_around(region: Region | None, frames: list[Region]) -> Region | None:
    return next((outer for outer in chain(region) if outer in frames), None)


def _relative(path: str, outer: str) -> str:
    """A path, or two with "…" between them, as seen from the module at `outer`."""
    return " … ".join(part.removeprefix(f"{outer}.") for part in path.split(" … "))


def _frame_title(frame: Region, labeller: Labeller) -> str:
    box = labeller.box(frame.fold or frame.block)
    kind = "" if frame.block.kind == "group" else box.heading
    return f"{kind} ×{box.repeat} {', '.join(box.remarks)}".strip() if frame.fold else kind


def _shared_weights(items: list[Item], labeller: Labeller) -> dict[Item, Item]:
    """For each item that shares a weight with another, the first item that uses it."""
    first: dict[str, Item] = {}
    shared: dict[Item, Item] = {}
    for item in items:
        for name in labeller.costs.weights(item):
            if (other := first.setdefault(name, item)) is not item:
                shared.setdefault(other, other)
                shared.setdefault(item, other)
    return shared


def _sharing_notes(shared: dict[Item, Item], boxes: dict[Item, Box]) -> list[str]:
    groups: dict[Item, dict[str, None]] = defaultdict(dict)
    for item, first in shared.items():
        groups[first][short_path(boxes[item].path, 30) or boxes[item].heading] = None
    notes = [f"{listed(names)} share weights." for names in groups.values() if len(names) > 1]
    return notes[:_NOTES_OF_A_KIND]


def _fold_notes(items: list[Item], boxes: list[Box], outer: str, labeller: Labeller) -> list[str]:
    places: dict[str, list[str]] = defaultdict(list)
    for item, box in zip(items, boxes, strict=True):
        if item.kind != "fold":
            continue
        place = short_path(_relative(item.path, outer), 28) or box.heading
        if item.order == "dense":
            places["a member takes the results of all before it"].append(place)
        differs = difference(item, labeller.costs)
        if differs and differs.explanation and typical(item).kind == "block":
            places[differs.explanation].append(place)
    commonest = sorted(places, key=lambda text: -len(places[text]))[:_NOTES_OF_A_KIND]
    folds = sum(item.kind == "fold" and typical(item).kind == "block" for item in items)
    return [
        f"In {'each stack' if len(places[text]) == folds > 2 else listed(places[text], 3)}, {text}."
        for text in commonest
    ]
