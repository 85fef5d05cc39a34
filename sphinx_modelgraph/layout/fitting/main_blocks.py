"""Which blocks deserve to be opened beside the overview."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.layout.fitting.depth import Fitter
from sphinx_modelgraph.view.compose.choosing import is_stage
from sphinx_modelgraph.view.compose.panel import Draft
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.differences import typical

# The least share of the model that the first block's class has, and that of any further one.
_FIRST_SHARE, _FURTHER_SHARE = 0.08, 0.15
# A block that is little more than this one part has not been shown until the part is.
_NEARLY_ALL = 0.8
_MOST = 0.7


def main_blocks(fitter: Fitter, drafts: Sequence[Draft]) -> list[Item]:
    """The blocks that most deserve to be shown after `drafts`, the best first."""
    costs, root = fitter.labeller.costs, fitter.outline.root
    shown = [draft.subject for draft in drafts[1:]]
    shares: dict[int, float] = defaultdict(float)
    examples: dict[int, Item] = {}
    of_class: dict[str, float] = defaultdict(float)
    for draft in drafts:
        is_overview = draft is drafts[0]
        for item in draft.items:
            for found in _building_blocks(item, costs):
                block = typical(found)
                if any(_says_the_same(block, other) for other in shown):
                    continue
                if is_overview:
                    share = costs.share(found, root)
                else:
                    share = costs.share(found, draft.subject)
                    share *= 0.5 if found.kind == "fold" or share >= _NEARLY_ALL else 0
                # A repeated block is the better example of its class.
                shares[block.structure] += share * (1.5 if found.kind == "fold" else 1)
                of_class[block.type] += share
                examples.setdefault(block.structure, block)
    least = _FURTHER_SHARE if shown else _FIRST_SHARE
    worthy = [block for block in examples.values() if of_class[block.type] >= least]
    return sorted(worthy, key=lambda block: (-of_class[block.type], -shares[block.structure]))


def inner_blocks(fitter: Fitter, block: Item) -> list[Item]:
    """The blocks that `block` repeats, the weightiest first."""
    folds = [part for part in block.walk() if part.kind == "fold" and typical(part).kind == "block"]
    folds.sort(key=lambda fold: -fitter.labeller.costs.share(fold, block))
    return [typical(fold) for fold in folds]


def _building_blocks(item: Item, costs: Costs) -> Iterator[Item]:
    """`item` if it has an inside; for a mere stack of blocks, those."""
    block = typical(item)
    if block.kind not in ("block", "group") or (block.scope and block.scope.collapsed):
        return
    if block.kind == "group":
        # The body of a loop is often one block and some bookkeeping.
        core = max(block.parts, key=lambda part: costs.share(part, block))
        if core.kind == "block" and costs.share(core, block) >= _MOST:
            yield from _building_blocks(core, costs)
            return
    is_residual = any(part.family == "junction" for part in block.parts[-2:])
    if item.kind == "fold" or is_residual or not is_stage(block):
        yield item
        return
    for part in block.parts:
        yield from _building_blocks(part, costs)


def _says_the_same(block: Item, other: Item) -> bool:
    """Whether two blocks are so alike that one panel gives the idea of both."""
    if block.structure == other.structure:
        return True
    kinds = [
        {typical(part).type for part in each.unwrapped() if typical(part).kind == "block"}
        for each in (block, other)
    ]
    return block.type == other.type and kinds[0] == kinds[1]
