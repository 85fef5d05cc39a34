"""Where the panels of a page stand, and how they are tied to their boxes."""

from itertools import pairwise

from msgspec.structs import replace

from sphinx_modelgraph.layout.page.assembly import make_scene
from sphinx_modelgraph.layout.scene import Rect
from sphinx_modelgraph.view.figure import Figure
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
