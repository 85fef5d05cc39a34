"""A sample of the zoo takes the shapes that its papers draw, and reads well."""

from functools import cache
from itertools import pairwise
from math import prod

import pytest

from benchmarks.zoo.readability import count_flaws, unsaid
from sphinx_modelgraph.draw.outputs import arrange
from sphinx_modelgraph.layout.scene import COLUMN
from sphinx_modelgraph.request import ViewOptions
from tests.layout.flaws import AVOIDABLE, flaws_of
from tests.stored import stored

US = ("unet", "basicunet", "recursive_unet", "unetr", "diffusion_unet", "fpn", "unetplusplus")
OTHERS = ("resnet50", "googlenet", "llama_7b", "transformer", "clip", "hrnet", "fasterrcnn")


@cache
def arranged(name, **options):
    return arrange(stored(name).graph, ViewOptions(**options), insides=True)


def overview(name, **options):
    figure, scene = arranged(name, **options)
    return figure.panels[0], scene.panels[0]


def is_level(route):
    return len(route.points) == 2 and route.points[0].y == route.points[1].y


@pytest.mark.parametrize("name", [*US, *OTHERS])
def test_the_page_fits_and_every_panel_is_clean(name):
    figure, scene = arranged(name)
    assert scene.fits
    flaws = +count_flaws(figure, scene)
    assert flaws.keys().isdisjoint([*AVOIDABLE, "slanted", "series-parallel crossing"])


@pytest.mark.parametrize("name", US)
def test_a_u_goes_down_on_the_left_and_up_on_the_right_with_level_skips(name):
    panel, placed = overview(name)
    assert placed.arrangement == "levels"
    assert len({route.points[0].y for route in placed.routes if is_level(route)}) >= 3
    families = [box.family for box in panel.boxes]
    start, end = (placed.boxes[families.index(family)].rect for family in ("input", "output"))
    assert start.right < end.x
    assert end.y < placed.height / 4


def test_each_skip_of_a_u_net_joins_one_resolution_and_lower_ones_are_further_in():
    panel, placed = overview("basicunet")
    skips = sorted(filter(is_level, placed.routes), key=lambda route: route.points[0].y)
    sizes = [{panel.boxes[end].resolution for end in (s.source, s.target)} for s in skips]
    assert sizes == [{(size, size)} for size in (256, 128, 64, 32)]
    lefts = [placed.boxes[skip.source].rect.x for skip in skips]
    assert lefts == sorted(lefts)


def test_each_stream_of_hrnet_is_a_row_with_the_highest_resolution_on_top():
    panel, placed = overview("hrnet")
    rows = {}
    for box, place in zip(panel.boxes, placed.boxes, strict=True):
        if box.frame == len(panel.frames) - 1:
            rows.setdefault(prod(box.resolution), set()).add(round(place.rect.centre.y / 4))
    levels = [rows[size] for size in sorted(rows, reverse=True)]
    assert len(levels) == 4
    assert all(max(upper) + 5 < min(lower) for upper, lower in pairwise(levels))
    assert all(max(level) - min(level) <= 1 for level in levels)


@pytest.mark.parametrize("name", ["clip", "transformer"])
def test_two_towers_start_level_side_by_side(name):
    panel, placed = overview(name)
    inputs = [p.rect for p, b in zip(placed.boxes, panel.boxes, strict=True) if b.family == "input"]
    assert len(inputs) == 2
    assert inputs[0].y == inputs[1].y


def test_the_encoder_reaches_the_decoder_from_the_side():
    _, placed = overview("transformer")
    (across,) = (r for r in placed.routes if r.points[-1].x - r.points[0].x > 100)
    target = placed.boxes[across.target].rect
    assert across.points[-1] == (target.x, target.y + target.height // 2)


def test_left_to_right_wraps_to_the_column():
    _, scene = arranged("resnet50", direction="LR")
    assert scene.fits
    assert scene.panels[0].width > scene.panels[0].height > 120
    assert not flaws_of(scene.panels[0])


def test_the_main_path_of_a_complete_graph_is_straight_and_in_view():
    panel, placed = overview("resnet50", depth="all")
    activations = [n for n, box in enumerate(panel.boxes) if box.family == "activation"]
    assert len(activations) == 49
    (x,) = {placed.boxes[number].rect.centre.x for number in activations}
    assert x < COLUMN / 2
    assert not flaws_of(placed)


def test_an_overview_gives_up_its_bookkeeping_to_make_room_for_the_main_block():
    figure, _ = arranged("fasterrcnn")
    assert unsaid(stored("fasterrcnn").graph, figure) == []
    assert {"RPNHead", "Bottleneck"} <= {p.title.text for p in figure.panels[: figure.shown]}
