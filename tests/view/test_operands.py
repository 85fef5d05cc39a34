"""What is hidden, and what boxes say of the operands that no arrow brings."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from benchmarks.truth import Evidence, check_figure
from sphinx_modelgraph import trace
from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.plumbing import KINDS, Plumbing, hidden_kinds
from sphinx_modelgraph.layout.fitting.build import build_figure
from sphinx_modelgraph.request import PLUMBING_KINDS, make_view, parse_options
from tests.models import Function


def model_of(function):
    model = Function(function, a=nn.Linear(4, 4), b=nn.Linear(4, 4), drop=nn.Dropout())
    model.w, model.v = nn.Parameter(torch.ones(4)), nn.Parameter(torch.ones(4, 4))
    return model


def drawn_ops(function, input="2,4", mode="eval", **options):
    flow = Flow(trace(model_of(function), input=input, mode=mode).graph)
    view = make_view(parse_options(options))
    hidden = Plumbing(flow, hidden_kinds(view, view.depth == "all")).reasons
    return [flow.nodes[op].op for op in flow.steps if op not in hidden]


def overview(model, input="2,4"):
    """The words of each box, and the notes. The figure is checked against its graph too."""
    graph = trace(model, input=input).graph
    figure = build_figure(graph, make_view({"depth": 1, "fold": False}))
    assert not check_figure(Evidence(graph), figure).false
    panel = figure.panels[0]
    words = [[box.heading, box.settings, *box.remarks, *box.lines] for box in panel.boxes]
    return [" ".join(filter(None, each)) for each in words], panel.notes


@pytest.mark.parametrize(
    ("function", "input", "ops"),
    [
        (lambda m, i: m.a(functional.one_hot(i, 4).float()), "int64[2]", ["one_hot", "linear"]),
        (lambda m, t: m.a((t * 0.5).sin()), "int64[2,4]", ["mul", "sin", "linear"]),
        (lambda m, i: m.a(m.v[i]), "int64[2]", ["getitem", "linear"]),
        (lambda m, i: m.a((i + 1).float()), "int64[2,4]", ["linear"]),
        (lambda m, x: m.a(x.long().float()), "2,4", ["long", "linear"]),
        (lambda m, x: m.a(x[:, :4]), "2,8", ["linear"]),
        (lambda m, x: (m.a(x[:, :4]), m.b(x[:, :4])), "2,8", ["linear", "linear"]),
        (lambda m, x: (m.a(x[:, :4]), m.b(x[:, 4:])), "2,8", ["getitem", "linear"] * 2),
        (lambda m, x: (m.a(x[:, 0]), m.b(x)), "2,3,4", ["getitem", "linear", "linear"]),
        (lambda m, x: torch.maximum(*x.chunk(2, 1)), "2,8", ["maximum"]),
    ],
)
def test_an_operation_is_hidden_only_if_the_boxes_around_it_stay_true(function, input, ops):
    assert drawn_ops(function, input) == ops


def test_beside_a_selected_token_the_slice_of_the_others_is_drawn():
    def read_out(m, x):
        x = m.a(x)
        return m.b(x[:, 1:] + x[:, 0].unsqueeze(1))

    words, _ = overview(model_of(read_out), "2,5,4")
    assert words[2:4] == ["slice [:, 1:]", "Select first of 5"]


def test_flags_on_chosen_tokens_are_hidden():
    def generate(m, x):
        token = m.a(x).argmax(1)
        is_going = (~(token == 3)).long()
        return m.b(m.v[m.a(x).argmax(1) * is_going])

    assert drawn_ops(generate) == ["linear", "argmax"] * 2 + ["getitem", "linear"]


def busy(m, x):
    x = m.drop(x.view(2, 8).double().float())
    return m.a(x[:, :4]), m.b(x[:, 4:])


@pytest.mark.parametrize(
    ("options", "ops"),
    [
        ({}, "getitem getitem"),
        ({"show": "dropout"}, "dropout getitem getitem"),
        ({"show": "casts", "hide": "slices"}, "double float"),
        ({"show": "plumbing", "hide": "casts"}, "view dropout getitem getitem"),
        ({"depth": "all", "hide": "reshapes, slices"}, "double float dropout"),
        ({"mode": "train"}, "dropout getitem getitem"),
        ({"mode": "train", "hide": "dropout"}, "getitem getitem"),
    ],
)
def test_each_kind_of_plumbing_is_shown_or_hidden_by_name(options, ops):
    assert [op for op in drawn_ops(busy, "16", **options) if op != "linear"] == ops.split()


def test_the_options_take_the_name_of_every_kind():
    assert set(KINDS) == set(PLUMBING_KINDS)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda m, x: x * m.w, "× w"),
        (lambda m, x: x * m.w.exp().view(1, 4), "× exp(w)"),
        (lambda m, x: x * (1 + m.w), "× (1 + w)"),
        (lambda m, x: x * m.w[0], "× w[0]"),
        (lambda m, x: m.w.exp() / x, "exp(w) ÷"),
        (lambda m, x: 1 - x, "1 −"),
        (lambda m, x: 1 / x, "1 ÷"),
        (lambda m, x: x * (1 - m.w), "× (1 − w)"),
        (lambda m, x: x - 1, "− 1"),
        (lambda m, x: x + m.w.tanh().tanh().tanh().tanh().tanh().tanh(), "+ f(w)"),
        (lambda m, x: x * x, "x²"),
        (lambda m, x: x + x.T, "x + xᵀ"),
        (lambda m, x: x[1:] - x[:-1], "x[1:] − x[:−1]"),
        (lambda m, x: torch.mul(*x.chunk(2)), "x_1 ⊙ x_2"),
        (lambda m, x: torch.cat([x, x]), "concat 2 copies"),
        (lambda m, x: torch.add(x, m.w, alpha=2), "+ 2 w"),
        (lambda m, x: torch.rsub(x, m.w), "w −"),
        (lambda m, x: x[..., :2].repeat(1, 2) * x[:, 2:3], "x[:, :2]′ ⊙ x[:, 2:3]"),
        (lambda m, x: functional.linear(x, torch.cat([m.v, m.v])), "linear weight 8×4"),
    ],
)
def test_a_box_says_what_its_other_operand_is(function, words):
    model = model_of(lambda m, x: m.a(function(m, x)[:, :4]))
    assert overview(model, "4,4")[0][1] == words


@pytest.mark.parametrize("tracer", ["eager", "fx"])
def test_a_slice_has_the_bounds_that_hold_for_any_length(tracer):
    model = model_of(lambda m, x: (m.a(x[:, 1:]), m.b(x[:, :-1]), (x[..., -2:, :] * 2).exp() - 1))
    graph = trace(model, input="2,T,4", tracer=tracer).graph
    boxes = build_figure(graph, make_view({"depth": 1, "fold": False})).panels[0].boxes
    assert [box.settings for box in boxes if box.heading == "slice"] == ["[:, 1:]", "[:, :−1]"]
    assert "exp(2 x[:, −2:]) − 1" in [box.heading for box in boxes]


def test_a_layer_says_that_it_computes_its_weight():
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(4, 4))
    words, _ = overview(nn.Sequential(layer, nn.Linear(4, 2)))
    assert words[1].endswith("uses weight_norm(weight₁, weight₀)")


def test_a_learned_output_says_where_it_comes_from():
    model = model_of(lambda m, x: {"y": m.a(x) * (scale := m.w.exp()), "scale": scale})
    assert overview(model)[0][-1] == "scale learned = exp(w)"


def test_a_layer_that_no_arrow_reaches_says_what_it_reads():
    model = Function(lambda m, x: x.tanh() + m.table(torch.arange(2)), table=nn.Embedding(2, 4))
    assert any(words.endswith("from positions") for words in overview(model)[0])


def test_boxes_that_each_share_with_a_third_are_not_said_to_share():
    layers = {name: nn.Linear(4, 4) for name in "abcd"}
    layers["b"].weight, layers["c"].bias = layers["a"].weight, layers["a"].bias
    words, notes = overview(Function(lambda m, x: m.d(m.c(m.b(m.a(x)))), **layers))
    assert ["shared weights" in each for each in words[1:5]] == [True, True, True, False]
    assert notes == ("a and b share weights: a.weight.", "a and c share weights: a.bias.")


def test_a_note_on_loose_operations_names_the_weight():
    _, notes = overview(model_of(lambda m, x: m.b(m.a(x * m.w) / m.w)))
    assert notes == ("w is used in 2 places.",)


def test_a_layer_that_runs_twice_is_said_to():
    _, notes = overview(model_of(lambda m, x: m.a(m.b(m.a(x)))))
    assert notes == ("a runs more than once, with the same weights.",)


def test_a_product_of_two_pieces_of_a_drawn_split_names_them():
    def gated(m, x):
        first, second, third = x.chunk(3, 1)
        return m.a(first * third) + m.b(second)

    assert "x_1 ⊙ x_3" in overview(model_of(gated), "2,12")[0]


@pytest.mark.parametrize(
    ("pool", "layer"),
    [
        (lambda x: functional.max_pool2d(x, 2), nn.MaxPool2d(2)),
        (
            lambda x: functional.max_pool2d(x, (3, 2), 1, dilation=2),
            nn.MaxPool2d((3, 2), 1, dilation=2),
        ),
        (lambda x: torch.max_pool2d(x, 3, 2, 1, 2), nn.MaxPool2d(3, 2, 1, 2)),
        (
            lambda x: functional.avg_pool2d(x, kernel_size=3, stride=1, padding=1),
            nn.AvgPool2d(3, 1, 1),
        ),
        (lambda x: functional.avg_pool2d(x, 3, 2, 1, True), nn.AvgPool2d(3, 2, 1, True)),
    ],
)
def test_a_pooling_function_has_the_settings_of_its_layer(pool, layer):
    graph = trace(Function(lambda m, x: m.layer(pool(x)), layer=layer), input="1,2,32,32").graph
    _, function, module, _ = build_figure(graph, make_view({})).panels[0].boxes
    assert function.settings == module.settings != ""
