"""Which blocks deserve a panel beside the overview.

Those come first whose shut boxes leave the most unexplained. Room that is left goes to the
ordinary blocks that make up most of the model.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.view.compose.novelty import Novelty
from sphinx_modelgraph.view.compose.panel import Draft
from sphinx_modelgraph.view.compose.traits import (
    has_cross_attention,
    is_borrowed,
    is_chain,
    is_stage,
)
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.simplify.items import Item, typical
from sphinx_modelgraph.view.wording.formula_boxes import formula_of
from sphinx_modelgraph.view.wording.stacks import example_of

# The least share of the interest that the first block's class has, and that of any further one.
_FIRST_SHARE, _FURTHER_SHARE = 0.08, 0.15
# A block that is little more than this one part has not been shown until the part is.
_NEARLY_ALL = 0.8
_MOST, _LEAST_BACKBONE = 0.7, 0.25
_MIXERS = {"attention", "recurrent", "experts"}
# How much of its size counts as interest, for a block that is only layers in a line.
_CHAIN = 0.4
# Beside blocks of the model's own that are at least this much of it, borrowed ones have this share.
_LEAST_OWN, _BORROWED = 0.01, 0.2
# A block with less news than this is an ordinary one, and one with more parts is bookkeeping.
_LEAST_NEWS, _MOST_PARTS = 2, 24
# What a model repeats is likelier to be its idea, and what it borrows is not.
_IF_REPEATED, _IF_BORROWED = 2, 0.5


def main_blocks(context: ViewContext, drafts: Sequence[Draft]) -> list[Item]:
    """The blocks that most deserve to be shown after `drafts`, the best first."""
    novel = novel_blocks(context, drafts)
    blocks = [*novel, *(block for block in _large_blocks(context, drafts) if block not in novel)]
    framed = [typical(item) for draft in drafts for item in draft.framed]
    in_frames = {block.structure for block in framed}
    # The odd one out of a stack whose frame is open has little to add.
    stacked = [block.core for block in framed if block.core is not block]
    blocks = [block for block in blocks if not any(_says_the_same(block, b) for b in stacked)]
    # A box that gives a block's formula has said all that its panel would.
    writer = context.labeller.formulas
    return [b for b in blocks if b.structure not in in_frames and not formula_of(b, writer)]


def ordinary_backbone(context: ViewContext, overview: Draft) -> Item | None:
    """A large block or a stack that the overview opens though it holds no news."""
    root, novelty = context.outline.root, Novelty(context, [])
    boxes = {item.ops[0] for item in overview.items if item.ops}
    found = (
        block
        for block in root.walk()
        if block.is_block and block.can_open and not (block.is_container or block.opened)
        if len(block.entering) == 1 and len(block.results) <= 2
        if _LEAST_BACKBONE <= context.costs.share(block, root) <= _NEARLY_ALL
        if len(boxes.intersection(block.ops)) > 1 and novelty.of(block) < _LEAST_NEWS
    )
    stacks = (
        fold
        for fold in overview.framed
        if fold.is_fold and not fold.mechanism and novelty.of(typical(fold)) < _LEAST_NEWS
    )
    return next(stacks, None) or next(found, None)


def bookkeeping_block(context: ViewContext, overview: Draft) -> Item | None:
    """The part of a model whose opening gave the overview the most boxes without weights."""
    idle = {item.ops[0] for item in overview.items if item.ops and not context.costs.weights(item)}
    blocks = (part for part in overview.subject.parts if part.is_block and not part.opened)
    counts = {block: len(idle.intersection(block.ops)) for block in blocks}
    busiest = max(counts, key=counts.__getitem__, default=None)
    return busiest if busiest and counts[busiest] > 1 else None


def tells_more(context: ViewContext, page: Sequence[Draft], other: Sequence[Draft]) -> bool:
    """Whether a page shows a block that another has no room for, or explains clearly more."""
    if not set(novel_blocks(context, other)).isdisjoint(draft.subject for draft in page):
        return True
    return Novelty(context, page).of_model() + _LEAST_NEWS <= Novelty(context, other).of_model()


def novel_blocks(context: ViewContext, drafts: Sequence[Draft]) -> list[Item]:
    """The blocks whose shut boxes leave much unexplained, the most first."""
    novelty, costs = Novelty(context, drafts), context.costs
    shown = [draft.subject for draft in drafts[1:]]
    scores: dict[int, tuple[float, float, Item]] = {}
    for item in (item for draft in drafts for item in draft.items):
        for found in _building_blocks(item, costs):
            block = _heart(example_of(found.first or found), novelty)
            is_repeated = bool(found.is_fold or found.twins)
            is_repeated |= block.type in context.outline.common_classes
            # What learns nothing, such as a detector's filtering of boxes, is not the model's idea.
            is_part = costs.weights(block) or block.mechanism or found.is_fold or found.twins
            is_shown = any(_is_like(block, other) for other in shown)
            if not is_part or is_shown or len(block.parts) > _MOST_PARTS:
                continue
            if (news := novelty.of(block)) >= _LEAST_NEWS:
                news *= _IF_REPEATED if is_repeated else 1
                news *= _IF_BORROWED if is_borrowed(block, context) else 1
                most, share, first = scores.get(block.structure, (0, 0, block))
                share += costs.share(found, drafts[0].subject)
                scores[block.structure] = max(most, news), share, first
    return [block for *_, block in sorted(scores.values(), key=lambda s: s[:2], reverse=True)]


def _is_like(block: Item, other: Item) -> bool:
    """Whether two blocks are one kind. Two attentions may differ, as latent attention does."""
    if block.mechanism:
        return block.structure == other.structure
    return _says_the_same(block, other)


def _heart(block: Item, novelty: Novelty) -> Item:
    """The whole layer inside a block that holds all of the block's news; else the block itself."""
    if block.mechanism or novelty.of_own_parts(block):
        return block
    for part in map(typical, block.parts):
        skips = sum(each.family == "junction" for each in part.parts)
        is_layer = part.can_open and not part.mechanism and part.family != "attention" and skips > 1
        is_layer |= block.is_group and all(each.is_block for each in block.parts)
        if is_layer and novelty.of(part) == novelty.of(block) > 0:
            return _heart(part, novelty)
    return block


def _large_blocks(context: ViewContext, drafts: Sequence[Draft]) -> list[Item]:
    shown = [draft.subject for draft in drafts[1:]]
    shares: dict[int, float] = defaultdict(float)
    examples: dict[int, Item] = {}
    of_kind: dict[str, float] = defaultdict(float)
    for draft in drafts:
        for found, share in _interest(draft, context, draft is drafts[0]):
            block = example_of(found.first or found)
            if not any(_says_the_same(block, other) for other in shown):
                # A repeated block is the better example of its class.
                shares[block.structure] += share * (1.5 if found.is_fold else 1)
                of_kind[_kind(block)] += share
                examples.setdefault(block.structure, block)
    least = _FURTHER_SHARE if shown else _FIRST_SHARE

    has_experts = any(block.family == "experts" for block in (*shown, *examples.values()))

    def is_worthy(block: Item) -> bool:
        if has_experts and block.mechanism and block.family == "linear":
            # An expert's inside shows an MLP already.
            return False
        is_telling = block.mechanism is not None and block.mechanism.is_telling
        return of_kind[_kind(block)] >= (_FIRST_SHARE / 2 if is_telling else least)

    def rank(block: Item) -> tuple[bool, float, float]:
        # Most models have an MLP and layers in a line, so those come last.
        is_plain = block.family == "linear" if block.mechanism else is_chain(block)
        return is_plain, -of_kind[_kind(block)], -shares[block.structure]

    return sorted(filter(is_worthy, examples.values()), key=rank)


def inner_blocks(context: ViewContext, block: Item) -> list[Item]:
    """The blocks that `block` repeats, the weightiest first."""
    folds = [part for part in block.walk() if part.is_fold and typical(part).is_block]
    folds.sort(key=lambda fold: -context.costs.share(fold, block))
    return [typical(fold) for fold in folds]


def _interest(draft: Draft, context: ViewContext, is_overview: bool) -> list[tuple[Item, float]]:
    """The blocks that a panel shows shut, each with its share of what there is to learn."""
    costs = context.costs
    found = [each for item in draft.items for each in _building_blocks(item, costs)]
    if costs.weights(draft.subject):
        # What learns nothing, such as a detector's filtering of boxes, is not the model's idea.
        found = [each for each in found if costs.weights(each)]
    sizes = [costs.share(each, draft.subject) for each in found]
    if not is_overview:
        return [
            (each, size / 2 * (_CHAIN if is_chain(typical(each)) and not each.mechanism else 1))
            for each, size in zip(found, sizes, strict=True)
            if each.is_fold or each.mechanism or size >= _NEARLY_ALL
        ]
    weights = [
        size * (_CHAIN if is_chain(typical(each)) and not each.is_fold else 1)
        for each, size in zip(found, sizes, strict=True)
    ]
    is_own = [bool(each.twins) or not is_borrowed(each, context) for each in found]
    own = sum(weight for weight, mine in zip(weights, is_own, strict=True) if mine)
    if own < _LEAST_OWN or all(is_own):
        return list(zip(found, weights, strict=True))
    # The model's own blocks get most of the interest, and a backbone's just enough to follow.
    scales = {True: (1 - _BORROWED) / own, False: _BORROWED / (sum(weights) - own or 1)}
    return [(each, w * scales[mine]) for each, w, mine in zip(found, weights, is_own, strict=True)]


def _building_blocks(item: Item, costs: Costs) -> Iterator[Item]:
    """`item` if it has an inside worth showing; for a mere stack of blocks, those."""
    block = typical(item)
    if not block.can_open or (block.mechanism and not block.mechanism.is_telling):
        return
    if not block.is_block:
        # The body of a loop is often one block and some bookkeeping.
        core = max(block.parts, key=lambda part: costs.share(part, block))
        if core.is_block and costs.share(core, block) >= _MOST:
            yield from _building_blocks(core, costs)
            return
    if (not block.scope and not item.is_fold) or (block.is_container and is_chain(block)):
        # Its box names its layers already, and it has no name of its own for a heading.
        return
    steps = costs.flow.program.steps
    is_residual = any(
        part.family == "junction" and steps[part.ops[0]].kind != "join" for part in block.parts[-2:]
    )
    if item.is_fold or item.twins or is_residual or not is_stage(block):
        yield item
        return
    for part in block.parts:
        yield from _building_blocks(part, costs)


def _kind(block: Item) -> str:
    return block.mechanism.title if block.mechanism else block.type


def _says_the_same(block: Item, other: Item) -> bool:
    """Whether two blocks are so alike that one panel gives the idea of both."""
    if block.structure == other.structure:
        return True
    if block.mechanism and other.mechanism:
        return block.mechanism.kind == other.mechanism.kind
    mixers = [{part.family for part in each.walk()} & _MIXERS for each in (block, other)]
    crosses = {has_cross_attention(each) for each in (block, other)}
    return block.type == other.type and mixers[0] == mixers[1] and len(crosses) == 1
