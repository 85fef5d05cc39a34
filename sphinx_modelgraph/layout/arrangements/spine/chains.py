"""Cuts a panel's graph into chains: runs of boxes that stand on one vertical line.

The first chain is the spine. Each later one branches off earlier ones and joins them again.
Branches of like length between the same two boxes stand evenly around the line of those boxes:

        fork                fork
      ┌──┼──┐              ┌─┴─┐
      q  k  v            gate  up      With an even number, the line has a gap.
      └──┼──┘              └─┬─┘
        join                join
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby

from sphinx_modelgraph.layout.arrangements.network import Network

LEFT, RIGHT = -1, 1
_MINOR = ("parameter", "buffer", "constant", "saved", "value")
_MOST_IN_A_ROW = 4
_STACKS = ("block", "attention")


@dataclass(eq=False)
class Chain:
    """`side` is where it would like to stand, as seen from the box `beside`."""

    boxes: list[int]
    fork: int | None = None
    join: int | None = None
    beside: int | None = None
    side: int = RIGHT
    #: It starts at the top like the spine does, and not just above the box that it feeds.
    is_tower: bool = False
    #: Frames without a box of this chain, which hold the branches on both sides of a gap in it.
    gap_frames: tuple[int, ...] = ()
    #: It stands halfway between its neighbours, and its arrows meet it at the sides.
    is_centred: bool = False


@dataclass
class Chains:
    """The chains of a panel, each after those that it hangs on."""

    chains: list[Chain]
    #: The boxes of each set of parallel branches, from left to right.
    parallels: list[list[list[int]]] = field(default_factory=list)
    #: The boxes at which such sets end.
    joins: set[int] = field(default_factory=set)
    #: The last boxes of encoders. What they feed may stand beside them, or even higher.
    encoder_ends: set[int] = field(default_factory=set)
    #: Outputs that are too many for a row, and so are listed one below the other.
    lists: list[list[int]] = field(default_factory=list)


def find_chains(network: Network) -> Chains:
    """The chains of `network`, with parallel branches set evenly."""
    found = longest_chains(network)
    _list_outputs(network, found)
    if not any(box.form == "entry" for box in network.boxes):
        _balance(network, found)
    found.chains = _parents_first(found.chains)
    return found


def longest_chains(network: Network) -> Chains:
    """The longest path, then the longest among the boxes that are left, and so on."""
    paths = _Paths(network)
    found = Chains([], encoder_ends=paths.encoder_ends)
    taken: set[int] = set()
    for tail in sorted(network.order, key=lambda box: (-paths.length[box], box)):
        boxes: list[int] = []
        box = None if tail in taken else tail
        while box is not None:
            boxes.append(box)
            taken.add(box)
            box = paths.step_back(box, taken)
        if boxes:
            found.chains.append(_chain(network, boxes[::-1], paths.encoder_ends))
    return found


def cut_at_frames(network: Network, chains: list[Chain]) -> list[Chain]:
    """The same chains, but with every branch cut wherever it enters or leaves a frame."""
    pieces = chains[:1]
    for chain in chains[1:]:
        beside = chain.beside
        for _, boxes in groupby(chain.boxes, key=lambda box: network.around[box]):
            pieces.append(
                Chain(list(boxes), beside=beside, side=chain.side, is_tower=chain.is_tower)
            )
            beside = pieces[-1].boxes[-1]
    return pieces


class _Paths:
    """The longest path to each box, and its sources in the order in which to follow them back."""

    def __init__(self, network: Network) -> None:
        self.network = network
        count = len(network.boxes)
        self.length = [0.0] * count
        self.sources: list[list[int]] = [[] for _ in range(count)]
        self.encoder_ends: set[int] = set()
        # Where the path to a box starts, all inputs that reach it as bits, and whether the path
        # holds a stack of layers.
        self._start, self._inputs, self._is_deep = list(range(count)), [0] * count, [False] * count
        for box in network.order:
            self._visit(box)

    def step_back(self, box: int, taken: set[int]) -> int | None:
        """The box before `box` in its chain. A branch starts at its fork, not at a side input."""
        free = (source for source in self.sources[box] if source not in taken)
        return next((source for source in free if self._start[source] == self._start[box]), None)

    def _visit(self, index: int) -> None:
        network, box = self.network, self.network.boxes[index]
        arrows = [network.arrows[arrow] for arrow in network.incoming[index]]
        arrows.sort(key=lambda a: (a.kind != "tensor", -self.length[a.source], a.source))
        sources = self.sources[index] = [arrow.source for arrow in arrows]
        self.length[index] = self._weight(index) + max((self.length[s] for s in sources), default=0)
        self._inputs[index] = (box.family == "input") << index
        for source in sources:
            self._inputs[index] |= self._inputs[source]
        if stream := [s for s in sources[1:] if self._is_decoding(index, s, sources[0])]:
            self.encoder_ends.add(sources[0])
            sources.insert(0, sources.pop(sources.index(stream[0])))
        counts = [box.repeat, *(network.frames[frame].repeat for frame in network.around[index])]
        self._is_deep[index] = box.family in _STACKS or max(counts) > 1
        if sources:
            self._start[index] = self._start[sources[0]]
            self._is_deep[index] |= self._is_deep[sources[0]]

    def _weight(self, index: int) -> float:
        """The model's data comes before its weights, and the first input before others."""
        box = self.network.boxes[index]
        if box.family == "input":
            return 1.5 if index else 3.5
        if box.family in _MINOR:
            return 0.125
        return 1 + min(box.repeat - 1, 4) * (box.family == "block")

    def _is_decoding(self, index: int, stream: int, longest: int) -> bool:
        """Whether a box carries on from `stream`, and only consults the end of a longer path."""
        network, start = self.network, self._start[stream]
        box, before = network.boxes[index], network.boxes[stream]
        is_apart = network.boxes[start].family == "input" and not self._inputs[longest] >> start & 1
        if not is_apart or not self._is_deep[longest] or box.form != "card":
            return False
        if len(network.shared_frames(index, stream)) > len(network.shared_frames(index, longest)):
            return True
        is_stream = before.form == "card" or before.results == box.results
        return box.family in _STACKS and start > self._start[longest] and is_stream


def _chain(network: Network, boxes: list[int], encoder_ends: set[int]) -> Chain:
    position = network.position.__getitem__
    fork = max(network.sources(boxes[0]), key=position, default=None)
    join = min(network.targets(boxes[-1]), key=position, default=None)
    is_encoder = not encoder_ends.isdisjoint(boxes)
    beside = fork if join is None else join
    return Chain(boxes, fork, join, beside, LEFT if is_encoder else RIGHT, is_encoder)


def _list_outputs(network: Network, found: Chains) -> None:
    """Give the outputs of one box or frame a chain together, if they are many."""
    groups: dict[tuple[int | None, int], list[Chain]] = defaultdict(list)
    for chain in found.chains[1:]:
        arrows = network.incoming[last := chain.boxes[-1]]
        if arrows and network.boxes[last].family == "output" and not network.outgoing[last]:
            groups[network.lifted[arrows[0]][:2]].append(chain)
    for (frame, _), chains in groups.items():
        outputs = [c.boxes[-1] for c in chains if network.boxes[c.boxes[-1]].frame == frame]
        if len(outputs) == len(chains) > _MOST_IN_A_ROW:
            for chain in chains:
                chain.boxes.pop()
            found.lists.append(sorted(outputs, key=network.position.__getitem__))
    if found.lists:
        kept = (chain.boxes for chain in found.chains if chain.boxes)
        found.chains = [_chain(network, boxes, found.encoder_ends) for boxes in kept]
        found.chains += (Chain(outputs) for outputs in found.lists)


def _balance(network: Network, found: Chains) -> None:
    """Set parallel branches in running order, with the middle one on the line of their fork."""
    sets: dict[tuple[int | None, int | None], list[Chain]] = defaultdict(list)
    for chain in found.chains[1:]:
        if chain.beside is not None and not chain.is_tower:
            sets[chain.fork, chain.join].append(chain)
    owner = {box: chain for chain in found.chains for box in chain.boxes}
    gaps: set[tuple[int | None, int | None]] = set()
    for (fork, join), others in sets.items():
        parents = {owner[box] for box in (fork, join) if box is not None}
        parent = parents.pop()
        is_open = fork is None or join is None
        if parents or (is_open and parent is not found.chains[0]):
            continue
        start = 0 if fork is None else parent.boxes.index(fork) + 1
        stop = len(parent.boxes) if join is None else parent.boxes.index(join)
        own = Chain(parent.boxes[start:stop], fork, join)
        if is_open:
            # A bare input beside a tower is a side input, and not a second tower.
            others = [c for c in others if _has_card(network, c) == _has_card(network, own)]
        if fork is None:
            others = [c for c in others if not _feeds_further(network, c)]
        # A stretch that starts or ends with a gap stands for the branches around that gap.
        if not _are_alike(own, others) or {(fork, own.boxes[0]), (own.boxes[-1], join)} & gaps:
            continue
        branches = sorted([own, *others], key=lambda chain: chain.boxes[0])
        found.parallels.append([list(branch.boxes) for branch in branches])
        found.joins.update([] if join is None else [join])
        found.chains.insert(found.chains.index(others[0]), own)
        half = len(branches) // 2
        middle = branches[half : len(branches) - half]
        parent.boxes[start:stop] = middle[0].boxes if middle else []
        if middle:
            found.chains.remove(middle[0])
        else:
            left, right = (_frames_of(network, part) for part in (branches[:half], branches[half:]))
            parent.gap_frames += tuple(left & right)
            gaps.add((fork, join))
        for branch in branches:
            owner.update(dict.fromkeys(branch.boxes, parent if branch in middle else branch))
        for side, outwards in (LEFT, branches[half - 1 :: -1]), (RIGHT, branches[-half:]):
            beside = fork if join is None else join
            for branch in outwards:
                branch.beside, branch.side, branch.is_tower = beside, side, fork is None
                beside = branch.boxes[0]
        # A further input of the join comes from the side, and not from among the branches.
        for chain in sets.get((None, join), ()):
            if chain not in branches and not chain.is_tower:
                chain.beside = branches[-1].boxes[0]


def _frames_of(network: Network, chains: list[Chain]) -> set[int]:
    return {frame for chain in chains for box in chain.boxes for frame in network.around[box]}


def _has_card(network: Network, chain: Chain) -> bool:
    return any(network.boxes[box].form == "card" for box in chain.boxes)


def _feeds_further(network: Network, chain: Chain) -> bool:
    """Whether a chain ends in several layers, as the embedding of a time step does."""
    return sum(bool(network.outgoing[box]) for box in network.targets(chain.boxes[-1])) > 1


def _are_alike(own: Chain, others: list[Chain]) -> bool:
    """Whether no branch is so much the longest that it is the main path."""
    longest = max((len(chain.boxes) for chain in others), default=0)
    return 0 < len(own.boxes) <= longest + min(longest, 3) + 3 * (len(others) > 1)


def _parents_first(chains: list[Chain]) -> list[Chain]:
    owner = {box: chain for chain in chains for box in chain.boxes}
    ordered = dict.fromkeys(chains[:1])
    seen = set(ordered)
    for first in chains:
        path = [] if first in seen else [first]
        while path:
            seen.add(chain := path[-1])
            holders = (owner[b] for b in (chain.fork, chain.join, chain.beside) if b is not None)
            if holder := next((other for other in holders if other not in seen), None):
                path.append(holder)
            else:
                ordered[path.pop()] = None
    return list(ordered)
