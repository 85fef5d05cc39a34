"""Where the panels of a page stand, and how they are tied to their boxes."""

from itertools import pairwise, product

from msgspec.structs import replace
from torch import nn
from torch.nn.functional import interpolate

from sphinx_modelgraph import trace
from sphinx_modelgraph.layout.fitting.build import build_figure
from sphinx_modelgraph.layout.page.assembly import make_scene
from sphinx_modelgraph.layout.page.panels import place_panel
from sphinx_modelgraph.layout.scene import Rect
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.figure import Figure
from sphinx_modelgraph.view.wording.shorter import reworded
from tests.layout.flaws import flaws_of
from tests.layout.graphs import card, panel_of

WIDE = "A name that takes a good half of the page"


def column(titles, opens=()):
    boxes = [card(title, opens=dict(opens).get(number)) for number, title in enumerate(titles)]
    return panel_of(boxes, pairwise(range(len(boxes))))


def rects(scene):
    return [
        Rect(*place, panel.width, panel.height)
        for place, panel in zip(scene.places, scene.panels, strict=False)
    ]


def test_a_panel_stands_level_with_its_box_and_a_band_joins_them():
    scene = make_scene(Figure((column(["Layer"] * 12, {6: 1}), column(["Inner"] * 2)), shown=2))
    overview, panel = rects(scene)
    box = scene.panels[0].boxes[6].rect
    assert panel.x > overview.right
    assert abs(panel.centre.y - box.centre.y) <= 1
    (tie,) = scene.ties
    assert {point.x for point in tie.points} == {box.right, panel.x}


def test_panels_beside_the_overview_have_one_width_and_the_order_of_their_boxes():
    panels = column(["Layer"] * 12, {9: 1, 2: 2}), column(["Inner"]), column(["A longer name"])
    _, first, second = rects(make_scene(Figure(panels, shown=3)))
    assert (first.x, first.width) == (second.x, second.width)
    assert second.bottom < first.y


def test_a_band_to_a_panel_below_goes_round_the_other_boxes():
    def wide(panel):
        boxes = (replace(box, settings=WIDE[:25]) for box in panel.boxes)
        return replace(panel, boxes=tuple(boxes), style="flat")

    panels = wide(column([WIDE] * 6, {1: 1})), wide(column([WIDE]))
    scene = make_scene(Figure(panels, shown=2))
    overview, panel = rects(scene)
    assert panel.y > overview.bottom
    assert scene.fits
    (tie,) = scene.ties
    assert max(point.y for point in tie.points) == panel.y
    sides = [Rect.around(ends) for ends in pairwise(tie.points)]
    boxes = [box.rect.moved(overview.x, overview.y) for box in scene.panels[0].boxes]
    assert any(side.x == boxes[1].right for side in sides)
    assert not any(side.overlaps(box) for side in sides for box in boxes)


def test_a_small_panel_joins_an_earlier_row_that_has_room():
    wide = panel_of([card(WIDE[:27])] * 5, product([0], (1, 2, 3, 4)))
    panels = wide, column(["Inner"]), wide, column(["Other"])
    _, first, second, third = rects(make_scene(Figure(panels, shown=4)))
    assert first.y == third.y < second.y


class Pyramid(nn.Module):
    """A U whose last step also takes a global branch, from above a skip that has a label."""

    def __init__(self):
        super().__init__()
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.pooled, self.level = nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1)
        self.a, self.b, self.c = (nn.Conv2d(4, 4, size, 2, size // 2) for size in (7, 5, 3))
        self.d, self.e = nn.Conv2d(4, 4, 7, padding=3), nn.Conv2d(4, 4, 5, padding=2)

    def forward(self, x):
        branch = interpolate(self.pooled(self.pool(x)), size=16)
        middle, first = self.level(x), self.a(x)
        second = self.b(first)
        x = interpolate(self.c(second), size=4) + self.e(second)
        x = interpolate(x, size=8) + self.d(first)
        x = interpolate(x, size=16)
        return x * middle + branch


def test_an_arrow_from_above_does_not_cross_the_skip_into_its_target():
    graph = trace(Pyramid(), input="1,4,16,16").graph
    (panel,) = build_figure(graph, ViewOptions(show=("shapes",)), insides=False).panels
    placed = place_panel(reworded(panel, "narrow"))
    assert placed.arrangement == "levels"
    assert not flaws_of(placed)["crossing"]
