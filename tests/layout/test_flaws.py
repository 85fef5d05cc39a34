"""The flaw check finds each kind of flaw, so that a clean result means something."""

import pytest

from sphinx_modelgraph.layout.scene import (
    PlacedBox,
    PlacedFrame,
    PlacedPanel,
    Point,
    Rect,
    Route,
    Text,
)
from tests.layout.flaws import flaws_of, is_series_parallel

CORNERS = [Rect(x, y, 40, 20) for y in (10, 110) for x in (10, 110)]


def placed(*routes, boxes=(), frames=(), texts=()):
    return PlacedPanel(
        200,
        200,
        tuple(PlacedBox("", "card", rect, "op") for rect in (*CORNERS, *boxes)),
        tuple(Route(a, b, tuple(Point(*p) for p in points)) for a, b, *points in routes),
        tuple(PlacedFrame("", rect) for rect in frames),
        tuple(Text((), rect) for rect in texts),
    )


DOWN = 0, 2, (30, 30), (30, 110)
OVER = 0, 3, (30, 30), (30, 60), (130, 60), (130, 110)


def test_a_fork_that_shares_its_trunk_has_no_flaw():
    assert not flaws_of(placed(DOWN, OVER, frames=[Rect(2, 2, 190, 190)]))


@pytest.mark.parametrize(
    ("flaw", "panel"),
    [
        ("through a box", placed(DOWN, boxes=[Rect(10, 60, 40, 20)])),
        ("through text", placed(DOWN, texts=[Rect(10, 60, 40, 16)])),
        ("along a border", placed(DOWN, frames=[Rect(32, 40, 50, 50)])),
        ("overlap", placed(boxes=[Rect(40, 20, 40, 20)])),
        ("overlap", placed(frames=[Rect(30, 0, 60, 60)])),
        ("outside", placed(boxes=[Rect(180, 60, 40, 20)])),
        ("slanted", placed((0, 3, (30, 30), (130, 110)))),
        ("crossing", placed(OVER, (1, 2, (120, 30), (120, 80), (20, 80), (20, 110)))),
        ("merged", placed(OVER, (1, 2, (140, 30), (140, 62), (20, 62), (20, 110)))),
    ],
)
def test_each_flaw_is_found(flaw, panel):
    assert flaws_of(panel)[flaw] == 1


def test_a_diamond_is_series_parallel_until_its_branches_are_bridged():
    diamond = [(0, 1), (0, 2), (1, 3), (2, 3)]
    assert is_series_parallel(placed(*diamond))
    assert not is_series_parallel(placed(*diamond, (1, 2)))
