"""The row of each box. Rows say what comes below what; heights are settled later."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from sphinx_modelgraph.layout.arrangements.network import FrameMember, Network
from sphinx_modelgraph.layout.arrangements.spine.chains import Chains


@dataclass(frozen=True)
class Rows:
    """Above a box whose arrow has a label, there is a row that holds only labels."""

    of_box: list[int]
    #: The rows that each frame covers.
    of_frame: dict[int, range]
    #: Side inputs, weights and the like. They stand just above the box that they feed.
    sinking: set[int]
    count: int


def assign_rows(network: Network, chains: Chains, stagger: bool) -> Rows:
    """Put each box as high as its sources allow. A frame counts as one tall box.

    With `stagger`, every other one of many parallel branches starts below its neighbours.
    """
    sinking = _sinking(network, chains)
    delays = _delays(chains) if stagger else {}
    spine = set(chains.chains[0].boxes)
    consulted = chains.encoder_ends - spine
    steps: dict[FrameMember, list[tuple[FrameMember, int]]] = defaultdict(list)
    for box in network.order:
        for arrow in network.incoming[box]:
            _, source, target = network.lifted[arrow]
            if not (box in spine and network.arrows[arrow].source in consulted):
                steps[source].append((target, delays.get(box, 0)))
    for upper, lower in (pair for outputs in chains.lists for pair in pairwise(outputs)):
        steps[upper].append((lower, 0))
    rows = [0] * len(network.boxes)
    heights: dict[int | None, int] = {}
    # The boxes in each frame get their rows from its top, and inner frames come first.
    frames = [frame for frame in network.members if frame is not None]
    for frame in (*sorted(frames, key=lambda frame: -len(network.nesting[frame])), None):
        members = network.members[frame]
        boxes = {m: [m] if m >= 0 else network.boxes_in(~m) for m in members}
        height = {m: 1 if m >= 0 else heights[~m] for m in members}
        top = {m: delays.get(m, 0) * (m >= 0 and not network.incoming[m]) for m in members}
        for member in members:
            for target, delay in steps[member]:
                top[target] = max(top[target], top[member] + height[member] + delay)
        for member in reversed(members):
            if steps[member] and sinking.issuperset(boxes[member]):
                top[member] = min(top[t] - delay for t, delay in steps[member]) - height[member]
            for box in boxes[member]:
                rows[box] += top[member]
        heights[frame] = max(top[member] + height[member] for member in members)
    return with_label_rows(network, _with_pill_rows(network, chains, rows), sinking)


def _with_pill_rows(network: Network, chains: Chains, rows: list[int]) -> list[int]:
    """Move side inputs and outputs out of the rows of cards, so that they can tuck in between."""
    boxes = network.boxes
    with_cards = {row for row, box in zip(rows, boxes, strict=True) if box.form == "card"}
    places = [3 * row for row in rows]
    for box, *rest in (chain.boxes for chain in chains.chains[1:]):
        if not rest and boxes[box].form == "pill" and rows[box] in with_cards:
            places[box] += bool(network.outgoing[box]) - bool(network.incoming[box])
    renumbered = {place: row for row, place in enumerate(sorted(set(places)))}
    return [renumbered[place] for place in places]


def with_label_rows(network: Network, rows: list[int], sinking: set[int]) -> Rows:
    """The rows once those for labels are put in."""
    labelled = sorted({rows[arrow.target] for arrow in network.arrows if arrow.label})
    rows = [row + bisect_right(labelled, row) for row in rows]
    covered: dict[int, list[int]] = defaultdict(list)
    for row, frames in zip(rows, network.around, strict=True):
        for frame in frames:
            covered[frame].append(row)
    of_frame = {frame: range(min(each), max(each) + 1) for frame, each in covered.items()}
    return Rows(rows, of_frame, sinking, max(rows) + 1)


def _sinking(network: Network, chains: Chains) -> set[int]:
    standing = {*chains.chains[0].boxes, *(b for c in chains.chains if c.is_tower for b in c.boxes)}
    sinking: set[int] = set()
    for box in network.order:
        if box not in standing and sinking.issuperset(network.sources(box)):
            sinking.add(box)
    return sinking


def _delays(chains: Chains) -> dict[int, int]:
    """By how many rows the first box of a branch moves down, to clear its neighbours."""
    return {
        branch[0]: max(map(len, branches[::2]))
        for branches in chains.parallels
        if len(branches) > 2
        for branch in branches[1::2]
    }
