"""The general arrangement: a straight spine, with branches beside it and bypasses on rails.

It takes any graph, in these steps:

    chains    which boxes stand on one vertical line
    rows      which box comes below which
    tracks    the order of the vertical lines
    arrivals  whether an arrow meets its box from above or from the side
    across    the x of lines and boxes, with the `widths` of cards
    wires     the x of arrows, which leaves gaps for the `titles` of frames
    along     the y of everything
"""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from math import ceil

from msgspec.structs import replace

from sphinx_modelgraph.layout.arrangements.diagram import Diagram
from sphinx_modelgraph.layout.arrangements.network import Network
from sphinx_modelgraph.layout.arrangements.spine.across import place_across
from sphinx_modelgraph.layout.arrangements.spine.along import Sketch, place_along
from sphinx_modelgraph.layout.arrangements.spine.arrivals import Plan, choose_arrivals
from sphinx_modelgraph.layout.arrangements.spine.chains import (
    Chain,
    Chains,
    cut_at_frames,
    find_chains,
)
from sphinx_modelgraph.layout.arrangements.spine.rows import Rows, assign_rows
from sphinx_modelgraph.layout.arrangements.spine.sizes import Sizes
from sphinx_modelgraph.layout.arrangements.spine.titles import free_heading, set_headings
from sphinx_modelgraph.layout.arrangements.spine.tracks import (
    NoPlaceError,
    order_columns,
    order_tracks,
)
from sphinx_modelgraph.layout.arrangements.spine.widths import tidy_widths
from sphinx_modelgraph.layout.arrangements.spine.wires import make_wires
from sphinx_modelgraph.layout.text.cards import Card
from sphinx_modelgraph.view.figure import Panel

# A diagram that is this many times too wide may give up straight branches.
_SPRAWL = 4


def arrange_spine(panel: Panel, cards: Sequence[Card], width: float) -> Diagram:
    """Arrange any panel. Parallel branches are staggered if even narrow ones exceed `width`."""
    if not panel.boxes:
        return Diagram("spine", ())
    plan = _first_plan(replace(panel, style="roomy", direction="TB"))
    network, chains = plan.network, plan.chains
    sizes = Sizes(panel, network, cards)
    sketch = _sketch(plan, sizes, width)
    is_narrowest = panel.style == "narrow" and not sizes.is_turned
    can_stagger = is_narrowest and any(branches[2:] for branches in chains.parallels)
    if sketch.across.width > width and can_stagger:
        staggered = _sketch(_plan(network, chains, stagger=True), sizes, width)
        sketch = staggered if staggered.across.width <= width else sketch
    if sketch.across.width > _SPRAWL * width and network.frames and not sizes.is_turned:
        # Long branches push one another ever further out, which their pieces do not.
        pieces = dataclasses.replace(chains, chains=cut_at_frames(network, chains.chains))
        cut = _sketch(_plan(network, pieces, stagger=False), sizes, width)
        sketch = cut if cut.across.width < 0.75 * sketch.across.width else sketch
    return place_along(sketch, "spine")


def draw_columns(
    panel: Panel,
    network: Network,
    chains: list[Chain],
    rows: Rows,
    cards: Sequence[Card],
    width: float,
) -> Diagram | None:
    """The diagram of chains in a given order and rows; None if the frames cannot be drawn so."""
    try:
        plan = Plan(network, Chains(chains), rows, order_columns(network, chains, rows))
        return place_along(_sketch(plan, Sizes(panel, network, cards), width), "levels")
    except NoPlaceError:
        return None


@lru_cache(maxsize=64)
def _first_plan(panel: Panel) -> Plan:
    """A plan knows no sizes, so it serves all the wordings of a panel."""
    network = Network(panel)
    return _plan(network, find_chains(network), stagger=False)


def _plan(network: Network, chains: Chains, stagger: bool) -> Plan:
    rows = assign_rows(network, chains, stagger)
    return Plan(network, chains, rows, order_tracks(network, chains.chains, rows))


def _sketch(plan: Plan, sizes: Sizes, width: float) -> Sketch:
    network, rows = plan.network, plan.rows
    arrivals = choose_arrivals(plan, sizes)
    if sizes.is_turned:
        headings = {frame: free_heading(network.frames[frame]) for frame in rows.of_frame}
        room = {frame: heading.height for frame, heading in headings.items()}
        across = place_across(plan, arrivals, sizes, [size.across for size in sizes.boxes], room)
        wires = make_wires(plan, arrivals, across, sizes.circles, room)
        return Sketch(plan, sizes, arrivals, across, wires, headings)
    widths, across = tidy_widths(plan, arrivals, sizes, width)
    title_room: dict[int, float] = defaultdict(float)
    while True:
        wires = make_wires(plan, arrivals, across, sizes.circles, title_room)
        headings = set_headings(plan, across, wires)
        if not any(heading.lack for heading in headings.values()):
            return Sketch(plan, sizes, arrivals, across, wires, headings)
        # Room inside a frame widens those around it too, so the innermost get theirs first.
        lacking = [frame for frame, heading in headings.items() if heading.lack]
        outer = {around for frame in lacking for around in network.nesting[frame][:-1]}
        for frame in set(lacking) - outer:
            title_room[frame] += ceil(headings[frame].lack)
        across = place_across(plan, arrivals, sizes, widths, title_room)
