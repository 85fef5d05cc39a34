"""The default figures of real models say what those models are. They come from stored traces."""

from functools import cache

import pytest

from sphinx_modelgraph.layout.fitting.build import build_figure
from sphinx_modelgraph.layout.fitting.fitter import Fitter, Room
from sphinx_modelgraph.layout.page.assembly import page_of
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.compose.main_blocks import main_blocks
from sphinx_modelgraph.view.context import ViewContext
from tests.stored import stored


@cache
def figure(name, **view):
    return build_figure(stored(name).graph, ViewOptions(**view), insides=False)


def titled(panel, title):
    return [box for box in panel.boxes if box.heading == title]


def counted(panel):
    return [(frame.repeat, *frame.lines) for frame in panel.frames if frame.repeat > 1]


def test_mixtral_is_its_layer_in_place_beside_its_attention_and_its_experts():
    overview, attention, experts = figure("mixtral").panels
    inside = [box.heading for box in overview.boxes if box.frame == 0]
    assert inside == ["RMSNorm", "Attention", "+", "RMSNorm", "Mixture of experts", "+"]
    (box,) = titled(overview, "Attention")
    assert (box.settings, box.lines) == ("causal", ("32 heads, 8 KV heads", "rotary positions"))
    assert box.title[0].symbol.endswith(":MixtralAttention")
    assert titled(overview, "Mixture of experts")[0].settings == "2 of 8"
    assert "active for a token · cache 16 KiB a token at 16 bits" in overview.subtitle
    assert [arrow.label for arrow in attention.arrows if arrow.label] == ["Q", "K", "V"]
    assert [(frame.repeat, frame.is_parallel) for frame in experts.frames] == [(8, True)]
    (router,) = titled(experts, "Router")
    assert [a.label for a in experts.arrows if experts.boxes[a.source] is router] == [
        "picks experts",
        "2 weights",
    ]
    assert not any(panel.notes for panel in (overview, attention, experts))


@pytest.mark.parametrize(
    ("name", "frame"),
    [
        ("deepseek_v3", (16, "3 dense, then 13 with experts")),
        ("gemma3", (12, "5 local : 1 global")),
    ],
)
def test_a_layer_pattern_is_put_in_words(name, frame):
    assert counted(figure(name).panels[0]) == [frame]


def test_layers_that_take_turns_stand_side_by_side_under_their_true_count():
    overview = figure("qwen3_next").panels[0]
    ((count, pattern),) = counted(overview)
    assert (count, pattern[:2], pattern.partition(" : ")[2]) == (8, "3 ", "1 attention")
    remarks = [box.remarks for box in overview.boxes if box.remarks]
    assert remarks == [("in 3 of every 4",), ("in 1 of every 4",)]


def test_a_setting_that_only_some_layers_have_says_which():
    (attention,) = titled(figure("gemma3").panels[0], "Attention")
    assert attention.settings == "causal"
    assert attention.lines[-1] == "window 4096 in 5 of every 6"


def test_a_few_dense_layers_are_a_line_in_the_box_of_the_experts():
    (experts,) = titled(figure("deepseek_v3").panels[0], "Mixture of experts")
    assert experts.lines[-1] == "in the first 3: Gated MLP, 18432 wide"


def test_both_towers_open_and_side_outputs_are_named_on_their_boxes():
    overview = figure("clip").panels[0]
    assert counted(overview) == [(3,), (3,)]
    assert len([box for box in overview.boxes if box.family == "output"]) <= 3
    assert any("returned as text_embeds" in box.lines for box in overview.boxes)


def test_a_decoder_is_shown_before_the_backbone_that_it_borrows():
    (aspp,) = (panel for panel in figure("deeplabv3plus").panels if panel.title.text == "ASPP")
    assert any("dilation 12, 24, 36" in box.remarks for box in aspp.boxes)
    context = ViewContext(stored("deeplabv3plus").graph, ViewOptions())
    overview = Fitter(context).fitted(context.outline.root, Room(810, 1320))
    assert main_blocks(context, [overview])[0].type == "ASPP"


def test_nested_skips_make_a_grid_with_one_box_for_each_block():
    drawn = figure("unetplusplus")
    assert len(titled(drawn.panels[0], "DecoderBlock")) == 11
    assert not titled(drawn.panels[0], "concat")
    assert page_of(drawn).panels[0].arrangement == "levels"


def test_a_head_that_is_applied_to_five_scales_is_drawn_once():
    (panel,) = figure("fasterrcnn", focus="rpn.head").panels
    assert panel.frames[0].repeat == 5
    assert "same weights" in panel.frames[0].lines
    shapes = {box.path: box.results for box in panel.boxes if box.path and box.results}
    assert shapes == {"cls_logits": ("1×3×…×…",), "bbox_pred": ("1×12×…×…",)}


def test_a_number_of_levels_keeps_every_module():
    panel = figure("transformer", depth=4).panels[0]
    assert {"linear1", "linear2"} <= {box.path for box in panel.boxes}


def test_a_wide_panel_goes_below_so_that_a_later_one_fits_beside_the_overview():
    overview, attention, experts = page_of(figure("deepseek_v3")).places
    assert experts.x > overview.x
    assert experts.y < attention.y
    titles = [panel.title.text for panel in figure("deepseek_v3").panels[1:]]
    assert titles == ["Attention", "Mixture of experts"]


def test_the_part_that_is_most_of_a_squeezed_panel_keeps_its_own_box():
    context = ViewContext(stored("llama_7b").graph, ViewOptions())
    draft = Fitter(context).fitted(context.outline.root, Room(300, 260))
    assert draft.is_squeezed
    assert len(titled(draft.panel, "LlamaDecoderLayer")) == 1
