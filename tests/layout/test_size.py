"""Figures that are laid out for a paper's column or a slide."""

import re
from functools import cache

import pytest
from msgspec.structs import replace

from benchmarks.zoo.print_sizes import SIZES, faults_of
from sphinx_modelgraph import ModelGraphError
from sphinx_modelgraph.draw import arrange, make_file
from sphinx_modelgraph.request import make_view, parse_options
from tests.layout.flaws import AVOIDABLE, flaws_of
from tests.stored import stored


@cache
def laid_out(name, old=None, **options):
    view = make_view(parse_options(options))
    return arrange(stored(name).graph, view, old=old and stored(old).graph)


def millimetres(scene):
    return [length * scene.scale * 25.4 / 96 for length in (scene.width, scene.height)]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    ("name", "style"), [("resnet50", "boxes"), ("transformer", "paper"), ("unet", "paper")]
)
def test_a_model_fits_with_legible_text_and_shows_its_main_block(name, style, size):
    assert faults_of(stored(name).graph, size, style) == []


@pytest.mark.parametrize(
    ("typed", "same"),
    [
        ("8,5 CM", "85mm"),
        ("170×60 mm", "17cm x 60mm"),
        (" 1in X 72pt ", "96px x 96px"),
        ("16 : 9", "32:18"),
    ],
)
def test_a_size_may_be_typed_in_many_ways(typed, same):
    one, other = (parse_options({"size": text})["size"] for text in (typed, same))
    assert one[:2] == pytest.approx(other[:2])


@pytest.mark.parametrize("typed", ["85", "0mm", "85mm x 0mm", "16:0", "9999in", "wide", "80%"])
def test_a_bad_size_is_refused(typed):
    with pytest.raises(ModelGraphError, match="option 'size'"):
        parse_options({"size": typed})


def test_the_direction_suits_the_room_unless_it_is_set():
    def direction(**options):
        return laid_out("resnet50", style="paper", **options)[0].panels[0].direction

    assert direction(size="85mm x 130mm") == "TB"
    assert direction(size="175mm x 70mm") == "LR"
    assert direction(size="85mm x 130mm", direction="LR") == "LR"


@pytest.mark.parametrize(
    "options", [{"depth": 1, "style": "paper"}, {"old": "resnet152", "depth": 1}]
)
def test_the_error_names_the_smallest_size_that_fits(options):
    with pytest.raises(ModelGraphError, match="does not fit 60mm x 12mm") as error:
        laid_out("resnet50", size="60mm x 12mm", **options)
    width, height = map(int, re.search(r"fits is (\d+)mm x (\d+)mm", str(error.value)).groups())
    _, scene = laid_out("resnet50", size=f"{width}mm x {height}mm", **options)
    assert millimetres(scene)[1] <= height + 0.01
    with pytest.raises(ModelGraphError):
        laid_out("resnet50", size=f"{width}mm x {height - 1}mm", **options)


@pytest.mark.parametrize("options", [{"style": "maps"}, {"old": "resnet152"}])
def test_maps_and_diffs_are_laid_out_for_a_column(options):
    _, scene = laid_out("resnet50", size="85mm x 130mm", **options)
    width, height = millimetres(scene)
    assert width == pytest.approx(85)
    assert height <= 130
    assert 12 * scene.scale * 0.75 >= 7


def test_files_have_the_physical_width():
    view = make_view(parse_options({"size": "170mm"}))
    pdf, svg = (make_file(stored("unet").graph, view, form).data for form in ("pdf", "svg"))
    assert float(re.search(rb"/MediaBox ?\[ ?0 0 (\S+)", pdf)[1]) == pytest.approx(481.89, abs=0.02)
    assert b'width="170mm"' in svg


def test_bt_reads_upwards_with_its_text_in_order():
    down, up = (laid_out("mixtral", direction=way)[1].panels[0] for way in ("TB", "BT"))
    assert up.boxes[0].rect.y > up.boxes[-1].rect.y
    assert all(route.points[0].y >= route.points[-1].y for route in up.routes)
    assert [t.rect.y for t in up.frames[0].texts] == sorted(t.rect.y for t in up.frames[0].texts)
    assert (up.width, up.height) == (down.width, down.height)
    assert not flaws_of(up).keys() & AVOIDABLE


def test_a_frame_wraps_its_contents_from_left_to_right():
    figure, scene = laid_out("llama_7b", style="paper", size="70mm", direction="LR")
    placed = scene.panels[0]
    (frame,) = placed.frames
    pairs = zip(figure.panels[0].boxes, placed.boxes, strict=True)
    assert all(frame.rect.holds(place.rect) == (box.frame == 0) for box, place in pairs)
    assert len({box.rect.centre.y // 5 for box in placed.boxes if frame.rect.holds(box.rect)}) > 1
    assert not flaws_of(placed)


def test_an_offered_room_is_used_only_where_it_is_needed_and_refuses_nothing():
    def offered(size, **options):
        view = make_view(parse_options(options))
        size = parse_options({"size": size})["size"]._replace(is_offer=True)
        return arrange(stored("resnet50").graph, replace(view, size=size))

    assert offered("165mm x 210mm")[0] == laid_out("resnet50")[0]
    _, narrow = offered("80mm x 210mm")
    assert millimetres(narrow)[0] <= 80.01
    assert 12 * narrow.scale * 0.75 >= 7
    _, shrunk = offered("80mm x 30mm", depth=2)
    assert millimetres(shrunk)[1] == pytest.approx(30, abs=0.5)


def test_a_width_alone_keeps_to_the_height_of_a_page():
    assert millimetres(laid_out("unet", size="170mm")[1])[1] <= 198
