"""Streams: several resolutions run side by side and exchange their results, as in HRNet.

Each resolution is a row, the highest on top, and the rows wrap to the page together.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from math import prod

from msgspec.structs import replace

from sphinx_modelgraph.layout.arrangements.diagram import Diagram
from sphinx_modelgraph.layout.arrangements.network import Network
from sphinx_modelgraph.layout.arrangements.spine import draw_columns
from sphinx_modelgraph.layout.arrangements.spine.chains import Chain, Chains
from sphinx_modelgraph.layout.arrangements.spine.rows import assign_rows
from sphinx_modelgraph.layout.arrangements.strips import wrap_strip
from sphinx_modelgraph.layout.text.cards import Card
from sphinx_modelgraph.view.figure import Panel


def stream_sizes(network: Network) -> list[int]:
    """The resolutions that feed one another both ways in one step, the highest first."""
    size = [prod(box.resolution) if box.resolution else 0 for box in network.boxes]
    found: set[int] = set()
    for box in network.order:
        sources = network.sources(box)
        for other in (s for s in sources if size[box] and size[s] not in (0, size[box])):
            partners = (t for s in sources if size[s] == size[box] for t in network.targets(s))
            if any(size[t] == size[other] and other in network.sources(t) for t in partners):
                found |= {size[box], size[other]}
    # Two streams read better as towers.
    return sorted(found, reverse=True) if len(found) > 2 else []


def arrange_streams(
    panel: Panel, network: Network, cards: Sequence[Card], width: float
) -> Diagram | None:
    """The panel with a row for each resolution; None if it has no streams."""
    if not (sizes := stream_sizes(network)):
        return None
    stream: dict[int, int] = {}
    for box in network.order:
        size = prod(network.boxes[box].resolution)
        # A stem is on the first stream, and a head stays on that of its source.
        inherited = max((stream[source] for source in network.sources(box)), default=0)
        stream[box] = sizes.index(size) if size in sizes else inherited
    rows = assign_rows(network, Chains([Chain(network.order)]), stagger=False)
    row = rows.of_box

    def is_free(line: list[int], box: int) -> bool:
        """Whether `box` would stand in the way neither of a line's last box nor of its arrow."""
        if not line or (line[-1] in network.sources(box) and row[line[-1]] < row[box]):
            return True
        onward = (t for t in network.targets(line[-1]) if stream[t] == stream[box])
        return all(row[other] < row[box] for other in (line[-1], *onward))

    # What runs beside a stream at the same resolution gets a line above it.
    lines: dict[tuple[int, int], list[int]] = defaultdict(list)
    for box in sorted(network.order, key=row.__getitem__):
        own = (lines[stream[box], number] for number in count(0, -1))
        next(line for line in own if is_free(line, box)).append(box)
    chains = [Chain(lines[line]) for line in sorted(lines)]
    strip = draw_columns(replace(panel, direction="LR"), network, chains, rows, cards, width)
    return strip and replace(wrap_strip(strip, width), arrangement="levels")
