"""From the contents of a panel to its boxes, arrows, frames and notes."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from sphinx_modelgraph.view.compose.arrows import (
    arrows_of,
    own_state_arrows,
    without_mirrored_loops,
)
from sphinx_modelgraph.view.compose.conditions import find_conditions, with_conditions
from sphinx_modelgraph.view.compose.contents import Contents
from sphinx_modelgraph.view.compose.frames import Framing
from sphinx_modelgraph.view.compose.learned import with_learned_boxes, with_learned_sources
from sphinx_modelgraph.view.compose.notes import fold_notes, hidden_text
from sphinx_modelgraph.view.compose.occasional import through_occasional_steps
from sphinx_modelgraph.view.compose.training import with_frozen, with_stopped_gradients
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.figure import Arrow, Box, Panel
from sphinx_modelgraph.view.simplify.borders import ops_inside
from sphinx_modelgraph.view.simplify.items import Item, typical
from sphinx_modelgraph.view.simplify.wiring import Level
from sphinx_modelgraph.view.wording.headings import block_heading, model_heading
from sphinx_modelgraph.view.wording.labels import Labeller
from sphinx_modelgraph.view.wording.sharing import mark_sharing
from sphinx_modelgraph.view.wording.shorter import Wording, reworded
from sphinx_modelgraph.view.wording.text import listed, short_path

# More outputs than this that branch off the main flow are named on their boxes, with no pill.
_MOST_SIDE_OUTPUTS = 1
# An author who asks for one of these gets it on every box.
_RESULT_DETAILS = {"shapes", "dtype", "grad", "memory-format"}


class Draft(Struct, frozen=True):
    """A panel, and the item behind each of its boxes and frames."""

    subject: Item
    items: Sequence[Item]
    panel: Panel
    framed: Sequence[Item] = ()
    #: To fit, it folds unlike blocks together or cuts the run into arbitrary groups.
    is_squeezed: bool = False
    wording: Wording = "roomy"
    #: The panel in full words, if `panel` is a shorter wording of it.
    in_full: Panel | None = None

    def styled(self, wording: Wording) -> "Draft":
        """The same draft in another wording."""
        full = self.in_full or self.panel
        return replace(self, panel=reworded(full, wording), wording=wording, in_full=full)


def compose(contents: Contents, context: ViewContext, framed: bool = True) -> Draft:
    """The panel for `contents`. Unless `framed`, only repeats and named modules get a frame."""
    labeller, subject = context.labeller, contents.subject
    contents = with_learned_sources(contents, context)
    conditions = find_conditions(contents, context)
    framing = Framing(
        contents.unframed(item for each in conditions for item in each.makers), framed
    )
    returned = _side_outputs(contents, framing)
    gathered = {pill for pills in returned.values() for pill in pills}
    level = Level({i: fed for i, fed in contents.level.sources.items() if i not in gathered})
    items = list(level.sources)
    boxes = [_placed(item, framing, labeller, returned.get(item, ())) for item in items]
    frames = framing.frames(labeller)
    arrows = through_occasional_steps(level, arrows_of(level, labeller), context.plumbing)
    arrows = without_mirrored_loops(arrows, boxes, frames, framing.regions)
    arrows += own_state_arrows(items, contents, arrows, labeller)
    boxes, arrows = with_conditions(conditions, items, boxes, arrows)
    boxes = _explained(boxes, items, arrows, labeller)
    boxes = with_learned_boxes(level, boxes, context)
    if _RESULT_DETAILS.isdisjoint(context.view.show):
        boxes = _without_repeated_shapes(boxes, arrows)
    boxes, sharing_notes = mark_sharing(items, boxes, labeller.costs)
    tells_training = "gradients" not in context.view.hide
    if tells_training:
        boxes, frames = with_frozen(items, boxes, frames, context)
        arrows = with_stopped_gradients(level, arrows, context)
    framed_items = [region.fold or region.block for region in framing.regions]
    notes = [*_stack_notes([*items, *framed_items], framing, labeller), *sharing_notes]
    in_boxes = {op for item in items for op in item.ops}
    hidden = [op for op in ops_inside(context.plumbing, subject) if op not in in_boxes]
    if subject is context.outline.root:
        title, subtitle = model_heading(
            context.scope, context.flow, context.mechanisms, tells_training
        )
    else:
        title, subtitle = block_heading(subject, labeller)
    panel = Panel(
        title,
        subtitle,
        tuple(with_unique_ids(boxes)),
        tuple(arrows),
        frames,
        notes=tuple(notes) if "notes" in labeller.details else (),
        hidden=tuple(context.flow.nodes[op].id for op in hidden),
        hidden_text=hidden_text(context.plumbing.reasons[op] for op in hidden),
        direction=context.view.direction,
    )
    return Draft(subject, items, panel, framed_items)


def _side_outputs(contents: Contents, framing: Framing) -> dict[Item, list[Item]]:
    """The outputs that get no pill, by the item that makes them. They would bend the figure."""
    level, consumers = contents.level, contents.level.consumers()
    found: dict[Item, list[Item]] = defaultdict(list)
    for pill, sources in level.sources.items():
        if pill.kind == "output" and pill.ops and len(sources) == 1:
            users = (user for user in consumers[sources[0]] if not user.is_pill)
            # In a counted frame, the last repeat may end where the others go on.
            goes_on = any(not (user.twins and sources[0].twins) for user in users)
            if goes_on and not sources[0].is_pill:
                found[sources[0]].append(pill)
    if sum(map(len, found.values())) > _MOST_SIDE_OUTPUTS:
        return found
    # The pill would stand outside the frame, and push all that follows aside.
    return {item: pills for item, pills in found.items() if framing.around(item) is not None}


def _placed(item: Item, framing: Framing, labeller: Labeller, returned: Sequence[Item]) -> Box:
    """An item's box within its frame, with the names of the side outputs that it makes."""
    box, frame, nodes = labeller.box(item), framing.around(item), labeller.flow.nodes
    names = [pill.path.rpartition(".")[2] for pill in returned]
    ops = [*item.ops, *(op for pill in returned for op in pill.ops)]
    around = framing.regions[frame].block if frame is not None else None
    if around and around.mechanism and around.count > 1:
        # All copies ran as one batch, whose shape is not that of any one of them.
        box = replace(box, results=())
    if names:
        box = _saying(box, f"returned as {listed(names, 3)}")
    return replace(
        box,
        id=f"{item.kind}:{item.path}" if item.is_pill else item.path or nodes[item.ops[0]].id,
        frame=frame,
        path=framing.path_within(box.path, frame) if "paths" in labeller.details else "",
        nodes=tuple([nodes[op].id for op in ops]),
    )


def _explained(
    boxes: list[Box], items: list[Item], arrows: list[Arrow], labeller: Labeller
) -> list[Box]:
    """The boxes with words where arrows are missing: for a source, a target, or to spare room."""
    earlier = Counter(
        arrow.target
        for arrow in arrows
        if arrow.kind == "implied" and not boxes[arrow.source].gives
    )
    feeding, fed = {arrow.source for arrow in arrows}, {arrow.target for arrow in arrows}
    explained = []
    for index, (box, item) in enumerate(zip(boxes, items, strict=True)):
        words = ""
        if item.kind == "input":
            words = "feeds no layer" if index not in feeding else ""
        elif earlier[index]:
            words = f"takes {earlier[index]} earlier too"
        elif index not in fed:
            words = labeller.operands.origin(item.first or item)
        explained.append(_saying(box, words) if words else box)
    return explained


def _saying(box: Box, words: str) -> Box:
    """A box with a few more words: a line of a card, or beside the title of any other."""
    if box.form == "card":
        return replace(box, lines=(*box.lines, words))
    if words.removeprefix("from ") in box.settings:
        return box
    return replace(box, settings=f"{box.settings} {words}".strip())


def _without_repeated_shapes(boxes: list[Box], arrows: list[Arrow]) -> list[Box]:
    """The boxes, of which those that give just the shape that they take say none."""
    taken: dict[int, set[tuple[str, ...]]] = defaultdict(set)
    shapes = [box.results for box in boxes]
    for arrow in sorted(arrows, key=lambda arrow: arrow.target):
        if arrow.kind == "tensor":
            taken[arrow.target].add(shapes[arrow.source])
            if not boxes[arrow.target].results:
                # A sum states no shape, and passes on the one that its terms agree in.
                is_same = len(taken[arrow.target]) == 1
                shapes[arrow.target] = shapes[arrow.source] if is_same else ()
    return [
        replace(box, results=())
        if box.form == "card" and box.repeat == 1 and taken[index] == {box.results}
        else box
        for index, box in enumerate(boxes)
    ]


def _stack_notes(items: Sequence[Item], framing: Framing, labeller: Labeller) -> list[str]:
    explanations = []
    for fold in (item for item in items if item.is_fold and typical(item).is_block):
        name = short_path(framing.path_within(fold.path, None), 28) or labeller.box(fold).heading
        explanations.append((name, labeller.difference(fold.first or fold).explanation))
    return fold_notes(explanations)


def with_unique_ids(boxes: list[Box]) -> list[Box]:
    """A module that runs twice has the ids "path" and "path#2"."""
    seen: Counter[str] = Counter()
    unique = []
    for box in boxes:
        seen[box.id] += 1
        unique.append(replace(box, id=f"{box.id}#{seen[box.id]}") if seen[box.id] > 1 else box)
    return unique
