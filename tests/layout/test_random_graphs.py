"""Any graph is laid out whole and clean."""

from collections import Counter
from itertools import pairwise
from math import dist
from random import Random

import pytest

from sphinx_modelgraph.layout.page.panels import place_panel
from tests.layout.flaws import flaws_of, is_series_parallel
from tests.layout.graphs import random_panel, random_u_panel, series_parallel_panel

KINDS = {
    "down": random_panel,
    "across": lambda random: random_panel(random, direction="LR"),
    "u": random_u_panel,
}


def is_on_border(point, rect):
    is_within = rect.x <= point.x <= rect.right and rect.y <= point.y <= rect.bottom
    return is_within and (point.x in (rect.x, rect.right) or point.y in (rect.y, rect.bottom))


def is_within(inner, outer):
    is_across = outer.x < inner.x and inner.right < outer.right
    return is_across and outer.y < inner.y and inner.bottom < outer.bottom


def frames_around(panel, frame):
    return set() if frame is None else {frame} | frames_around(panel, panel.frames[frame].parent)


def check(panel, placed):
    ends = Counter((route.source, route.target, route.kind) for route in placed.routes)
    assert ends == Counter(arrow[:3] for arrow in panel.arrows)
    for route in placed.routes:
        assert is_on_border(route.points[0], placed.boxes[route.source].rect)
        assert is_on_border(route.points[-1], placed.boxes[route.target].rect)
        assert all(a != b for a, b in pairwise(route.points))
        assert dist(*route.points[-2:]) >= 7, "no room for the arrowhead"
    for box, place in zip(panel.boxes, placed.boxes, strict=True):
        holders = {n for n, frame in enumerate(placed.frames) if is_within(place.rect, frame.rect)}
        assert holders == frames_around(panel, box.frame)
    for frame in placed.frames:
        assert all(is_within(text.rect, frame.rect) for text in frame.texts)
    labels = {route.label.spans[0].text for route in placed.routes if route.label}
    assert labels == {arrow.label for arrow in panel.arrows} - {""}
    assert flaws_of(placed).keys() <= {"crossing"}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_every_arrow_joins_its_own_boxes_and_nothing_overlaps(kind, first_seed):
    for seed in range(first_seed, first_seed + 50):
        print("seed", seed)
        panel = KINDS[kind](Random(seed))
        check(panel, place_panel(panel))


def test_series_parallel_graphs_have_no_crossing():
    panels = (series_parallel_panel(Random(seed)) for seed in range(200))
    for panel in (panel for panel in panels if len(panel.boxes) < 60):
        placed = place_panel(panel)
        check(panel, placed)
        assert is_series_parallel(placed)
        assert not flaws_of(placed)


def test_most_random_us_keep_their_shape():
    placed = [place_panel(random_u_panel(Random(seed))) for seed in range(50)]
    assert sum(panel.arrangement == "levels" for panel in placed) > 30
