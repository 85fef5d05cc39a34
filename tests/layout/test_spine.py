"""Where the boxes and arrows of common shapes go."""

from itertools import pairwise

from sphinx_modelgraph.layout.page.panels import place_panel
from sphinx_modelgraph.layout.scene import WIDEST
from sphinx_modelgraph.view.figure import Frame
from tests.layout.flaws import flaws_of
from tests.layout.graphs import card, panel_of, pill, plus


def place(boxes, arrows, frames=(), **fields):
    placed = place_panel(panel_of(boxes, arrows, frames, **fields))
    assert not flaws_of(placed)
    return placed, [box.rect for box in placed.boxes]


def route(placed, source, target):
    return next(r for r in placed.routes if (r.source, r.target) == (source, target))


def chain(count):
    return list(pairwise(range(count)))


def test_a_run_of_cards_is_straight_and_of_one_width():
    placed, rects = place([card("Linear"), card("A much longer name"), card("GELU")], chain(3))
    assert len({(rect.x, rect.width) for rect in rects}) == 1
    assert all(len(each.points) == 2 for each in placed.routes)


def test_residuals_nest_and_meet_their_sums_from_the_side():
    boxes = [pill("input"), card(), card(), plus(), plus()]
    placed, rects = place(boxes, [*chain(5), (1, 3), (0, 4)])
    inner, outer = route(placed, 1, 3), route(placed, 0, 4)
    assert min(p.x for p in outer.points) < min(p.x for p in inner.points) < rects[2].x
    assert inner.points[-1] == (rects[3].x, rects[3].centre.y)


def test_an_input_of_many_layers_runs_down_one_trunk():
    taps = [(6, target) for target in (1, 2, 3, 4)]
    placed, _ = place([pill("input"), *[card()] * 5, pill("time")], [*chain(6), *taps])
    assert len({route(placed, *tap).points[-2].x for tap in taps}) == 1


def test_branches_start_level_in_running_order_and_fall_straight_into_a_wide_box():
    boxes = [pill("input"), card("q"), card("k"), card("v"), card("Rotary"), card("Attention")]
    arrows = [(0, 1), (0, 2), (0, 3), (1, 4), (4, 5, "tensor", "Q"), (2, 5), (3, 5)]
    placed, (fork, q, k, v, _, join) = place(boxes, arrows)
    assert q.y == k.y == v.y
    assert q.right < k.x < k.right < v.x
    assert k.centre.x == fork.centre.x
    assert (join.x, join.right) == (q.x, v.right)
    assert all(len(route(placed, source, 5).points) == 2 for source in (2, 3, 4))


def test_two_like_branches_stand_evenly_around_the_spine():
    _, (fork, gate, up, product) = place(
        [pill("input"), card(), card(), plus()], [(0, 1), (0, 2), (1, 3), (2, 3)]
    )
    assert fork.centre.x == product.centre.x == (gate.centre.x + up.centre.x) / 2


def test_a_branch_with_an_input_of_its_own_still_hangs_below_its_fork():
    boxes = [pill("input"), card(), card(), card(), pill("mask"), card("Branch"), plus()]
    placed, rects = place(boxes, [*chain(4), (3, 6), (0, 5), (4, 5), (5, 6)])
    assert route(placed, 0, 5).points[-1] == (rects[5].centre.x, rects[5].y)


def test_branches_of_one_box_make_no_u_although_their_resolution_falls_and_rises():
    boxes = [card(resolution=(size,)) for size in (64, 8, 16, 64, 64, 64)]
    placed, _ = place(boxes, [*chain(5), (0, 2), (0, 3), (0, 5), (5, 4)])
    assert placed.arrangement == "spine"


def test_one_arrow_for_several_operands_is_drawn_as_one_for_each():
    placed, _ = place([card(), card("Attention")], [(0, 1, "tensor", "Q, K, V")])
    assert [each.label.spans[0].text for each in placed.routes] == ["Q", "K", "V"]
    assert len({each.points[0].x for each in placed.routes}) == 3


def test_branches_that_are_too_many_for_the_page_are_staggered():
    arrows = [arrow for branch in range(1, 8) for arrow in ((0, branch), (branch, 8))]
    boxes = [pill("input"), *[card("DilatedConvolution")] * 7, pill("concat", "junction")]
    placed, rects = place(boxes, arrows, style="narrow")
    assert placed.width <= WIDEST
    assert len({rect.y for rect in rects[1:8]}) == 2


def test_many_outputs_of_one_box_are_listed_downwards():
    outputs = [pill(f"feature_map_{number}", "output") for number in range(12)]
    panel = panel_of([pill("input"), card(), *outputs], [(0, 1), *((1, n) for n in range(2, 14))])
    assert place_panel(panel).width < WIDEST / 2


def test_a_frame_makes_room_for_its_title_beside_the_arrow_that_enters_it():
    frame = Frame("AVeryLongDecoderLayerName", "layers", repeat=32)
    placed, rects = place([pill("input"), card("Norm", frame=0), plus(frame=0)], chain(3), [frame])
    title = placed.frames[0].texts[0]
    assert title.spans[0].text == "32×"
    assert title.rect.right < rects[1].centre.x


def test_a_long_figure_from_left_to_right_wraps_to_the_page():
    placed, rects = place([card("Convolution")] * 30, [*chain(30), (3, 12)], direction="LR")
    assert placed.width <= WIDEST
    assert all(a.right < b.x or a.bottom < b.y for a, b in pairwise(rects))
    assert 3 < len({rect.y for rect in rects}) < 8
