"""How much of a block its shut box leaves unexplained.

A reader knows layers in a line, a residual sum, an MLP and ordinary attention from their titles.
All else is news, and each kind of news counts once, however often it comes and however large it is.
"""

from collections.abc import Iterator, Sequence

from sphinx_modelgraph.analysis.families import junction_sign
from sphinx_modelgraph.analysis.plumbing import is_move
from sphinx_modelgraph.view.compose.panel import Draft
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.simplify.items import Item, typical

#: Each kind of news in an item, and its weight.
News = dict[str, float]

_MLPS = ("mlp", "gated_mlp")
# The box of a mixture says nearly all about it, and that of any other mechanism only its name.
_MIXTURE, _MECHANISM = 2, 3
_OF_JUNCTION = {"+": 0, "concat": 0.5}
# Q, K, V, a gate and the output.
_USUAL_PROJECTIONS = 5
# Beyond this, more kinds of operation are bookkeeping and no larger idea.
_MOST = 6


class Novelty:
    """Measures blocks against what a page shows already."""

    def __init__(self, context: ViewContext, drafts: Sequence[Draft]) -> None:
        self._context = context
        self._known: dict[int, News] = {}
        boxes = (typical(item) for draft in drafts for item in draft.items)
        opened = (typical(item) for draft in drafts for item in (draft.subject, *draft.framed))
        self._shown = {name for item in boxes for name in self._stated(item)}
        self._shown.update(name for block in opened for name in _untold(block))

    def of(self, block: Item) -> float:
        """The weight of all that lies in a block and is not on show."""
        return min(_MOST, self._unshown(self._inside(block)))

    def of_model(self) -> float:
        """The weight of all that the page leaves unexplained."""
        return self._unshown(self._inside(self._context.outline.root))

    def of_own_parts(self, block: Item) -> float:
        """The same for what the block's panel would show, with no further block opened."""
        news = {n: w for part in block.parts for n, w in self._stated(typical(part)).items()}
        return self._unshown(news)

    def _unshown(self, news: News) -> float:
        return sum(weight for name, weight in news.items() if name not in self._shown)

    def _inside(self, block: Item) -> News:
        if block.structure not in self._known:
            self._known[block.structure] = dict(self._hidden_news(block))
        return self._known[block.structure]

    def _hidden_news(self, block: Item) -> Iterator[tuple[str, float]]:
        mechanism = block.mechanism
        yield from _untold(block).items()
        if mechanism and (not mechanism.is_telling or mechanism.kind in ("experts", *_MLPS)):
            return
        for part in block.parts:
            if part.is_fold and part.order != "series":
                yield f"{part.order} repeats", 1
            yield from self._stated(typical(part)).items()
            if typical(part).can_open:
                yield from self._inside(typical(part)).items()

    def _stated(self, item: Item) -> News:
        """The news that an item's own box gives."""
        if mechanism := item.mechanism:
            if mechanism.kind == "attention":
                return {mechanism.title: _MECHANISM} if (mechanism.facts or {}).get("cross") else {}
            if mechanism.kind == "selection" and mechanism.operands:
                return {mechanism.title: _MECHANISM}
            is_minor = mechanism.kind in _MLPS or item.family in ("norm", "activation")
            return {} if is_minor or mechanism.facts is None else {mechanism.title: 0.5}
        if item.is_pill or item.can_open:
            return {}
        hidden, flow = self._context.plumbing.reasons, self._context.flow
        news: News = {}
        for op in (op for op in item.ops if op not in hidden):
            step, family = flow.program.steps[op], flow.family(flow.nodes[op])
            if sign := junction_sign(step):
                is_scaling = len(flow.operands[op]) < 2 or len(item.entering) < 2
                news[sign] = 0 if is_scaling else _OF_JUNCTION.get(sign, 1)
            elif family == "resample" or step.kind == "softmax":
                news[step.name] = 0.5
            elif not family and not is_move(step) and not item.is_step:
                news[step.name] = 1
        return {name: weight for name, weight in news.items() if weight}


def _untold(block: Item) -> News:
    """What the title of a mechanism names and only its panel explains."""
    mechanism = block.mechanism
    if not mechanism or not mechanism.is_telling or mechanism.kind in _MLPS:
        return {}
    if mechanism.kind == "attention":
        layers = sum(part.family in ("linear", "conv") for part in block.unwrapped())
        is_unusual = layers > _USUAL_PROJECTIONS or (mechanism.facts or {}).get("kv_rank")
        return {"further projections": _MECHANISM} if is_unusual else {}
    return {f"inside {mechanism.title}": _MIXTURE if mechanism.kind == "experts" else _MECHANISM}
