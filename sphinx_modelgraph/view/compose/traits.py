"""What kind of block an item is, as far as that decides whether a figure opens it."""

from collections import Counter

from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.simplify.items import Item, typical
from sphinx_modelgraph.view.simplify.wiring import Level
from sphinx_modelgraph.view.wording.stacks import is_wrapping


def is_stack(item: Item) -> bool:
    """Whether an item is blocks that run one after the other."""
    member = typical(item)
    holds_blocks = member.is_block or any(part.is_block for part in member.parts)
    return item.is_fold and item.order != "parallel" and holds_blocks


def is_stage(block: Item) -> bool:
    """Whether a block is mostly a stack of other blocks."""
    classes = Counter(typical(part).type for part in block.parts)

    def is_stacked(part: Item) -> bool:
        if part.is_fold:
            return is_stack(part) and not part.mechanism
        is_listed = part.path.rpartition(".")[2].isdigit() and not part.is_container
        return part.is_block and ((is_listed and classes[part.type] > 1) or is_stage(part))

    stacked = sum(len(part.ops) for part in block.parts if is_stacked(part))
    return not block.mechanism and stacked * 2 >= len((block.first or block).ops)


def is_wrapper(block: Item) -> bool:
    """Whether a block says little more than "a residual connection around something"."""
    if block.mechanism:
        return False
    if all(part.is_op for part in block.parts):
        # It wraps nothing, so its name is all that tells what its arithmetic is for.
        return False
    layers = sum(part.family != "junction" for part in block.parts)
    # A post-norm transformer's "output" module is a projection, the residual sum and a norm.
    is_post_norm = layers == 2 and [p.family for p in block.parts[1:]] == ["junction", "norm"]
    if len(block.parts) <= 3 and any(p.mechanism and p.mechanism.is_telling for p in block.parts):
        return True
    if len(block.parts) == 1 and block.parts[0].is_fold and block.parts[0].parts[0].is_group:
        # Its class says more than the names of all that it repeats.
        return False
    return layers == 1 or is_post_norm or (is_wrapping(block) and _mechanisms(block) == 1)


def _mechanisms(block: Item) -> int:
    return sum(_mechanisms(p) if not p.mechanism else p.family != "norm" for p in block.parts)


def has_cross_attention(block: Item) -> bool:
    """Whether somewhere in a block one sequence attends to another."""
    return any(p.mechanism and (p.mechanism.facts or {}).get("cross") for p in block.walk())


def is_chain(block: Item) -> bool:
    """Whether a block is only layers in a line."""
    return len(block.results) == 1 and all(
        part.family != "junction"
        and not part.mechanism
        and (not part.parts or part.is_step or is_chain(part))
        and not (part.is_fold and part.order != "series")
        for part in block.parts
    )


def spans_scales(block: Item, context: ViewContext) -> bool:
    """Whether a block takes or gives several resolutions, as a U-Net's encoder and decoder do."""
    resolution = context.labeller.axes.resolution
    return any(
        len({size for outlet in outlets if len(size := resolution(outlet)) > 0}) > 1
        for outlets in (block.entering, block.results)
    )


def is_borrowed(item: Item, context: ViewContext) -> bool:
    """Whether a block's class comes from another package than the model's, as a backbone does."""
    block = typical(item)
    if block.is_container or not (block.scope and block.scope.is_call):
        inner = [part for part in block.parts if typical(part).is_block]
        return bool(inner) and all(is_borrowed(part, context) for part in inner)
    return _package(block.scope.module.symbol) != _package(context.scope.module.symbol)


def _package(symbol: str) -> str:
    return symbol.partition(":")[0].rpartition(".")[0]


def side_by_side(level: Level) -> dict[Item, set[Item]]:
    """For each item, those that neither feed it nor are fed by it, however indirectly."""
    before: dict[Item, set[Item]] = {}
    for item, sources in level.sources.items():
        before[item] = {*sources}.union(*(before.get(source, ()) for source in sources))
    return {
        item: {other for other in level.inner if item not in before[other]} - before[item] - {item}
        for item in level.inner
    }
