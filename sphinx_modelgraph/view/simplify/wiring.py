"""The edges between the items of one level, bridged across whatever is hidden."""

from collections.abc import Iterable, Sequence

from sphinx_modelgraph.analysis.flow import Flow, Outlet
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.view.simplify.items import PILLS, Item


class Level:
    """Inputs, then items in running order, then outputs, each with the items that feed it."""

    __slots__ = ("_consumers", "inner", "sources")

    def __init__(self, sources: dict[Item, list[Item]]) -> None:
        self.sources = sources
        #: The items between the inputs and the outputs.
        self.inner = [item for item in sources if item.kind not in PILLS]
        self._consumers: dict[Item, list[Item]] = {}

    def consumers(self) -> dict[Item, list[Item]]:
        """For each item, those that it feeds."""
        if not self._consumers:
            self._consumers = {item: [] for item in self.sources}
            for item, sources in self.sources.items():
                for source in sources:
                    self._consumers[source].append(item)
        return self._consumers

    def merged(self, merges: Iterable[tuple[Sequence[Item], Item]]) -> "Level":
        """The level with each set of items replaced by one, in the place of the last of them."""
        merges = list(merges)
        if not merges:
            return self
        heir = {old: new for olds, new in merges for old in olds}
        feeding: dict[Item, dict[Item, None]] = {}
        for item, sources in self.sources.items():
            target = heir.get(item, item)
            fed = feeding[target] = feeding.pop(target, {})
            for source in sources:
                if (feeder := heir.get(source, source)) is not target:
                    fed[feeder] = None
        return Level({item: list(fed) for item, fed in feeding.items()})

    def pattern(self) -> tuple[tuple[int, ...], ...]:
        """The wiring by position, which is the same for the same structure."""
        position = {item: index for index, item in enumerate(self.inner)}
        pattern = []
        for item in position:
            places = [position.get(source, -1) for source in self.sources[item]]
            # `a - b` is not `b - a`, but the order in which a block first reads its inputs is idle.
            pattern.append(tuple(dict.fromkeys(places) if item.is_op else sorted(set(places))))
        return tuple(pattern)


def wire(flow: Flow, items: Sequence[Item], ops: Iterable[int]) -> Level:
    """Connect `items`, inputs and outputs included. Those of `ops` that are in none are bridged."""
    owner = {op: item for item in items for op in item.ops}
    entry = {outlet: item for item in items if item.kind == "input" for outlet in item.results}
    bridged: dict[int, list[Item]] = {}

    def origins(outlets: list[Outlet], taker: Item | None = None) -> list[Item]:
        found: dict[Item, None] = {}
        for outlet in outlets:
            if item := owner.get(outlet[0]) or entry.get(outlet):
                found[item] = None
            else:
                found.update(dict.fromkeys(bridged.get(outlet[0], ())))
        if taker:
            found.pop(taker, None)
        return list(found)

    for op in ops:
        if op not in owner:
            bridged[op] = origins(flow.operands[op])
    return Level({item: origins(item.entering, item) for item in items})


def readers(plumbing: Plumbing, outlets: Iterable[Outlet]) -> set[int]:
    """The drawn operations and the outputs that read `outlets`, at once or through plumbing."""
    flow, hidden = plumbing.flow, plumbing.reasons
    first = (user for op, number in outlets for user, output in flow.users[op] if output == number)
    return {op for op in flow.after(first, hidden.__contains__) if op not in hidden}
