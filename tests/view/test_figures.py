"""What the default figure says, and what each option changes."""

import re

import pytest
import torch
import torchvision
from torch import nn

from benchmarks.zoo.local import LoopedCell, UNet
from sphinx_modelgraph import ModelGraphError, ModelGraphWarning, trace
from sphinx_modelgraph.layout.fitting.build import build_figure
from sphinx_modelgraph.request import make_view, parse_options
from sphinx_modelgraph.view.compose.contents import contents_of
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.simplify.fold import Tolerance, fold_repeats
from tests.models import Function, Residual, Stages, Tied

IMAGE = "B,3,16,16"


def figure(model, input=IMAGE, tracer="eager", **view):
    return build_figure(
        trace(model, input=input, tracer=tracer).graph, make_view(parse_options(view))
    )


def titles(panel):
    return [box.heading + f" ×{box.repeat}" * (box.repeat > 1) for box in panel.boxes]


def box(panel, path):
    (found,) = (box for box in panel.boxes if box.path == path)
    return found


def arrows(panel):
    names = [box.path or box.heading for box in panel.boxes]
    return {(names[a.source], names[a.target]) for a in panel.arrows}


def test_resnet_50_is_its_stages_beside_one_opened_block():
    drawn = figure(torchvision.models.resnet50, "B,3,224,224")
    overview, block = drawn.panels[: drawn.shown]
    assert titles(overview) == [
        *("x", "Conv2d · BatchNorm2d · ReLU", "MaxPool2d"),
        *("Bottleneck ×3", "Bottleneck ×4", "Bottleneck ×6", "Bottleneck ×3"),
        *("AdaptiveAvgPool2d", "Linear", "output"),
    ]
    assert (box(overview, "conv1").settings, box(overview, "fc").settings) == (
        "7×7 /2",
        "2048→1000",
    )
    assert box(overview, "layer2").results == ("B×512×28×28",)
    assert box(overview, "layer2").remarks == ("first downsamples",)
    assert box(overview, "layer1").remarks == ("first adds downsample",)
    assert overview.notes == ()
    assert drawn.shown == 2
    assert (box(overview, "layer3").tag, block.tag) == ("A", "A")
    assert ("x", "+") in arrows(block)
    assert any(("downsample", "+") in arrows(panel) for panel in drawn.panels[2:])


def test_a_small_model_is_drawn_whole():
    drawn = figure(nn.Sequential(Residual(3), nn.Flatten(), nn.Linear(768, 2)))
    assert len(drawn.panels) == 1
    assert titles(drawn.panels[0])[1:-1] == ["Conv2d · BatchNorm2d · relu", "Conv2d", "+", "Linear"]
    assert drawn.panels[0].hidden_text.startswith("Hidden: reshapes")
    assert drawn.panels[0].notes == ()


def test_inputs_carry_their_argument_and_outputs_their_key():
    first, *_, last = figure(Stages).panels[0].boxes
    assert (first.heading, first.results) == ("image", ("B×3×16×16",))
    assert (last.heading, last.results) == ("logits", ("B×10",))


def test_an_input_that_reaches_no_layer_says_so():
    drawn = figure(Function(lambda m, x, unused: x.relu()), "2,4; 2,4")
    assert [b.settings for b in drawn.panels[0].boxes[:2]] == ["", "feeds no layer"]


def test_a_cell_called_in_a_loop_is_one_counted_frame_with_the_same_weights():
    panel = figure(LoopedCell, "B,100,32").panels[0]
    (frame,) = panel.frames
    assert (frame.repeat, "same weights" in frame.lines) == (100, True)
    assert box(panel, "cell").frame == 0


def test_alternating_pairs_are_counted_together():
    pairs = [layer for _ in range(4) for layer in (Residual(3), nn.GroupNorm(1, 3))]
    panel = figure(nn.Sequential(*pairs)).panels[0]
    assert panel.frames[0].repeat == 4
    assert titles(panel)[1:-1] == ["Conv2d · BatchNorm2d · relu", "Conv2d", "+", "GroupNorm"]
    assert None not in [b.frame for b in panel.boxes[1:-1]]


def test_parallel_twins_fold():
    heads = [nn.Linear(4, 2) for _ in range(6)]
    model = Function(lambda m, x: torch.cat([head(x) for head in m.heads], 1), heads=heads)
    fold = box(figure(model, "2,4").panels[0], "heads")
    assert (fold.repeat, fold.remarks) == (6, ("in parallel",))


def test_a_fold_says_when_its_members_have_other_settings():
    blocks = [Residual(3) for _ in range(4)]
    blocks[-1].conv.padding, blocks[-1].conv.dilation = (2, 2), (2, 2)
    (frame,) = figure(nn.Sequential(*blocks)).panels[0].frames
    assert frame.lines == ("dilation 2 only in the last, else 1",)


def test_a_fold_says_when_its_members_differ_only_in_hidden_reshapes():
    def block(flip):
        def run(m, x):
            return x + m.b(m.a(x.transpose(0, 1) if flip else x))

        return Function(run, a=nn.Linear(4, 4), b=nn.LayerNorm(4))

    model = nn.Sequential(*(block(number % 2) for number in range(4)))
    assert figure(model, "4,4,4").panels[0].frames[0].lines == ("1 of every 2 has other reshapes",)


def test_cells_that_each_take_two_earlier_ones_are_all_counted():
    def run(m, x):
        results = [x, x.relu()]
        for cell in m.cells:
            results.append(cell(*results[-2:]))
        return results[-1]

    def cell():
        return Function(lambda m, a, b: m.a(a) + m.b(b), a=nn.Linear(4, 4), b=nn.Linear(4, 4))

    panel = figure(Function(run, cells=[cell() for _ in range(9)]), "2,4", depth=1).panels[0]
    assert sum(b.repeat for b in panel.boxes if b.heading == "Function") == 9


def test_shared_weights_are_marked():
    panel = figure(Tied, "int64[B,T]").panels[0]
    assert box(panel, "embed").remarks == box(panel, "head").remarks == ("shared weights",)
    assert panel.notes == ("embed and head share weights: embed.weight.",)


def test_u_net_keeps_every_skip():
    panel = figure(UNet, "B,3,64,64").panels[0]
    joined = [panel.boxes[a.source].path for a in panel.arrows if a.target - a.source > 1]
    assert sorted(joined) == ["down.0", "down.1", "down.2", "down.3"]


def test_dense_net_is_no_hairball():
    overview = figure(torchvision.models.densenet121, "B,3,224,224").panels[0]
    folds = [b for b in overview.boxes if b.repeat > 1]
    assert [b.repeat for b in folds] == [6, 12, 24, 16]
    assert {b.remarks for b in folds} == {("densely connected", "widths grow")}
    assert len(overview.arrows) < len(overview.boxes) + 5


def test_a_block_keeps_its_name_when_all_that_it_holds_is_a_sequential():
    overview = figure(torchvision.models.efficientnet_b0, "B,3,224,224").panels[0]
    assert [b.repeat for b in overview.boxes if b.heading == "MBConv"] == [1, 2, 2, 3, 3, 4, 1]


def test_lost_flow_is_marked_on_its_box():
    model = Function(lambda m, x: torch.from_numpy(x.detach().numpy() * 2).relu())
    with pytest.warns(ModelGraphWarning):
        drawn = figure(model, "2,4")
    assert drawn.notes
    assert any(b.is_alarming for b in drawn.panels[0].boxes)


def test_depth_one_shows_the_direct_children():
    paths = [b.path for b in figure(Stages, depth=1).panels[0].boxes if b.path]
    assert paths == ["stem", "early", "late", "head"]


def test_an_opened_repeat_is_one_counted_frame():
    panel = figure(Stages, expand="early.*").panels[0]
    assert [(frame.repeat, frame.title, frame.path) for frame in panel.frames] == [
        (3, "Residual", "early")
    ]
    assert "loop" not in {arrow.kind for arrow in panel.arrows}


def test_collapse_wins_over_expand():
    drawn = figure(Stages, expand="Residual", collapse="late")
    assert (box(drawn.panels[0], "late").heading, box(drawn.panels[0], "late").opens) == (
        "Sequential",
        None,
    )


def test_focus_draws_one_submodule_with_its_real_shapes():
    panel = figure(Stages, focus="late.0").panels[0]
    assert panel.title.text == "Residual"
    assert (panel.boxes[0].results, panel.boxes[-1].results) == (("B×8×16×16",), ("B×16×8×8",))


def test_fold_off_draws_each_member():
    assert titles(figure(Stages, fold="off").panels[0]).count("Residual") == 7


def test_show_and_hide_change_the_labels():
    head = box(figure(Stages, show="params, flops, dtype", hide="shapes").panels[0], "head")
    assert head.results == ("float32",)
    assert [text for text, _ in head.details] == ["170 parameters", "FLOPs: 320 per sample"]
    assert "view" in titles(figure(Stages, show="plumbing").panels[0])


def test_a_pattern_that_matches_nothing_warns_with_near_names():
    (warning,) = figure(Stages, expand="Residul").warnings
    assert "'Residul'" in warning
    assert "Did you mean 'Residual'" in warning


def test_a_wrong_focus_suggests_a_path():
    with pytest.raises(ModelGraphError, match=r"such as 'early\.0'"):
        figure(Stages, focus="Residual")


@pytest.mark.parametrize("tracer", ["eager", "fx", "autograd"])
def test_depth_all_holds_every_node_in_clusters(tracer):
    graph = trace(Stages, input="1,3,16,16", tracer=tracer).graph
    (panel,) = build_figure(graph, make_view({"depth": "all"})).panels
    assert sorted(n for b in panel.boxes for n in b.nodes) == sorted(n.id for n in graph.nodes)
    assert ("Residual", "late.3") in [cluster[:2] for cluster in panel.frames]


@pytest.mark.parametrize("tracer", ["fx", "autograd"])
def test_fx_and_autograd_default_to_everything_and_can_be_folded(tracer):
    assert {b.form for b in figure(Stages, tracer=tracer).panels[0].boxes} == {"entry"}
    assert "Residual ×4" in titles(figure(Stages, tracer=tracer, depth="auto").panels[0])


def test_autograd_keeps_its_colours_in_the_overview():
    stem = box(figure(Stages, tracer="autograd", depth="auto").panels[0], "stem")
    assert [fill for _, fill in stem.details] == ["parameter", "saved"]


def test_past_the_node_limit_depth_all_is_refused_and_the_default_is_the_overview():
    graph = trace(nn.Sequential(*[nn.Tanh()] * 2100), input="2,4", tracer="fx").graph
    with pytest.raises(ModelGraphError, match=r"past the limit of 2,000\. Draw less"):
        build_figure(graph, make_view({"depth": "all"}))
    drawn = build_figure(graph, make_view())
    assert titles(drawn.panels[0])[1] == "Tanh ×2100"
    assert "so this is the overview" in drawn.notes[0]


def test_a_graph_whose_long_edges_would_take_minutes_is_refused():
    def dense(m, x):
        results = [x]
        for _ in range(150):
            results.append(torch.stack(results).sum(0))
        return results[-1]

    with pytest.raises(ModelGraphError, match="long edges"):
        figure(Function(dense), "2,4", depth="all")


def test_noise_is_drawn_and_not_hidden_as_a_constant():
    model = Function(lambda m, x: x + torch.randn_like(x))
    assert titles(figure(model, "2,4").panels[0])[1:-1] == ["Noise", "+"]


def test_a_fold_shows_no_setting_that_only_some_members_have():
    tables = [nn.Embedding(10 + number, 4) for number in range(20)]
    model = Function(lambda m, ids: torch.stack([t(ids) for t in m.tables]), tables=tables)
    fold = box(figure(model, "int64[2]").panels[0], "tables")
    assert (fold.repeat, fold.settings, fold.remarks) == (20, "", ("in parallel", "sizes differ"))


def test_experts_that_are_added_up_one_by_one_fold_into_one_sum():
    experts = [nn.Linear(4, 4) for _ in range(8)]
    model = Function(lambda m, x: sum(expert(x) for expert in m.experts), experts=experts)
    assert titles(figure(model, "2,4").panels[0])[1:-1] == ["Linear ×8", "+"]


def test_layers_kept_in_lists_of_lists_fold_under_the_lists_name():
    def run(m, x):
        for norm, block in m.layers:
            x = x + block(norm(x))
        return x

    layers = [nn.ModuleList([nn.GroupNorm(1, 3), Residual(3)]) for _ in range(6)]
    panel = figure(Function(run, layers=layers)).panels[0]
    assert (panel.frames[0].repeat, panel.frames[0].path) == (6, "layers.0–5")


def test_a_fold_never_spans_a_result_that_another_layer_reads():
    backbone = Function(
        lambda m, x: [x := block(x) for block in m.blocks], blocks=[Residual(3) for _ in range(12)]
    )

    def run(m, x):
        states = m.backbone(x)
        return torch.cat([states[-1], *(tap(states[3 * n + 3]) for n, tap in enumerate(m.taps))], 1)

    model = Function(run, backbone=backbone, taps=[nn.Conv2d(3, n + 1, 1) for n in range(3)])
    panel = figure(model).panels[0]
    assert [b.repeat for b in panel.boxes if b.heading == "Residual"] == [4, 3, 3, 2]


def test_a_row_is_not_fused_across_a_hidden_slice():
    model = Function(lambda m, x: m.conv(x)[:, :2].tanh(), conv=nn.Conv1d(3, 4, 1))
    assert box(figure(model, "B,3,4").panels[0], "conv").results == ("B×4×4",)


def test_an_lstm_on_a_packed_sequence_is_one_box():
    def run(m, x):
        packed = nn.utils.rnn.pack_padded_sequence(x, [5], batch_first=True)
        return nn.utils.rnn.pad_packed_sequence(m.lstm(packed)[0], batch_first=True)[0]

    lstm = box(
        figure(Function(run, lstm=nn.LSTM(8, 4, bidirectional=True)), "1,5,8").panels[0], "lstm"
    )
    assert (lstm.heading, lstm.settings) == ("LSTM", "8→4, bidirectional")


def test_a_shape_is_said_again_only_on_request():
    model = nn.Sequential(nn.Conv2d(3, 8, 1), nn.MaxPool2d(1), nn.MaxPool2d(2))
    shapes = [("B×8×16×16",), (), ("B×8×8×8",)]
    assert [b.results for b in figure(model).panels[0].boxes[1:-1]] == shapes
    assert all(b.results for b in figure(model, show="shapes").panels[0].boxes)


def test_layers_of_two_classes_in_one_list_are_one_stack():
    def layer(kind, module):
        return type(f"Toy{kind}Layer", (Function,), {})(
            lambda m, x: x + m.mix(m.norm(x)), norm=nn.GroupNorm(1, 3), mix=module
        )

    layers = [
        layer("Pool", nn.AvgPool2d(1)) if n % 3 == 2 else layer("Conv", nn.Conv2d(3, 3, 1))
        for n in range(9)
    ]
    (frame,) = figure(nn.Sequential(*layers)).panels[0].frames
    assert (frame.repeat, frame.title, frame.lines) == (9, "Layer", ("2 ConvLayer : 1 PoolLayer",))


def test_a_step_between_some_layers_of_a_list_does_not_split_their_count():
    def run(m, x):
        for number, block in enumerate(m.blocks):
            x = block(x) / 2 if number % 4 == 3 else block(x)
        return x

    panel = figure(Function(run, blocks=[Residual(3) for _ in range(10)])).panels[0]
    assert [(frame.repeat, frame.title) for frame in panel.frames] == [(10, "Residual")]
    assert panel.boxes[-2].settings == "2 in 1 of every 4"


def test_a_head_on_a_few_scales_is_drawn_once():
    def run(m, *scales):
        return torch.cat([m.boxes(m.conv(x).relu()).flatten(1) for x in scales], 1)

    model = Function(run, conv=nn.Conv2d(4, 4, 3), boxes=nn.Conv2d(4, 2, 1))
    panel = figure(model, "1,4,32,32; 1,4,16,16; 1,4,8,8").panels[0]
    (frame,) = panel.frames
    assert (frame.repeat, sum("Conv" in b.heading for b in panel.boxes)) == (3, 2)


def test_a_note_on_sharing_does_not_name_a_repeat_by_its_ends():
    def run(m, x):
        for block in m.blocks:
            x = block(m.gate(x))
        return m.gate(m.head(x).tanh())

    blocks = [nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Conv1d(2, 2, 5)) for _ in range(4)]
    model = Function(run, gate=nn.Linear(4, 4), blocks=blocks, head=nn.Linear(4, 4))
    assert figure(model, "2,4", depth=1).panels[0].notes == ("gate.* are used in 2 places.",)


def test_the_parts_of_a_repeated_pattern_share_boxes_whatever_their_names():
    def run(m, x):
        for number in range(1, 4):
            x = getattr(m, f"act{number}")(getattr(m, f"block{number}")(x))
        return x

    layers = {f"block{number}": Residual(3) for number in range(1, 4)}
    layers |= {f"act{number}": nn.Tanh() for number in range(1, 4)}
    panel = figure(Function(run, **layers), depth=2).panels[0]
    assert panel.frames[0].repeat == 3
    assert titles(panel).count("Tanh") == 1


def test_blocks_that_one_repeat_each_has_are_not_counted_again_inside_the_frame():
    def layer(name):
        def run(m, x):
            x = m.body(x)
            return x + getattr(m, name)(x)

        body = nn.Sequential(*(Residual(3) for _ in range(6)))
        return Function(run, body=body, **{name: Residual(3)})

    graph = trace(nn.Sequential(layer("head1"), layer("head2")), input=IMAGE).graph
    context = ViewContext(graph, make_view({}))
    contents = contents_of(context.outline, context.outline.root, context.outline.root.parts)
    level = fold_repeats(contents.level, context.plumbing, Tolerance.ANY, contents.borders())
    assert [(item.path, item.count) for item in level.inner[1:3]] == [
        ("0.head1", 1),
        ("1.head2", 1),
    ]


def test_what_a_hook_computes_stands_before_or_after_its_layer():
    model = nn.Sequential(nn.Linear(8, 16), nn.Dropout(), nn.Linear(16, 4))
    model[0].register_forward_hook(lambda layer, args, result: torch.sigmoid(result))
    model[2].register_forward_pre_hook(lambda layer, args: args[0].cumsum(1))
    words = " ".join(titles(figure(model, "B,8").panels[0])).lower()
    assert re.search("linear.*sigmoid.*cumsum.*linear", words), words
