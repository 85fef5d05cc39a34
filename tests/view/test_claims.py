"""A figure's words are true of all that they stand for, also in unusual models."""

import re
from random import Random

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from sphinx_modelgraph import trace
from sphinx_modelgraph.analysis.periods import Periods
from sphinx_modelgraph.draw import arrange
from sphinx_modelgraph.draw.describe import describe
from sphinx_modelgraph.request import make_view, parse_options
from sphinx_modelgraph.view.simplify.paths import joint_path
from tests.models import Function


def figure_of(model, input, **options):
    return arrange(trace(model, input=input).graph, make_view(parse_options(options)))[0]


def words(panel):
    boxes = ((b.heading, b.settings, *b.remarks, *b.lines, b.path, *b.results) for b in panel.boxes)
    frames = (line for frame in panel.frames for line in frame.lines)
    return " | ".join([*(text for box in boxes for text in box if text), *frames, *panel.notes])


def overview(model, input, **options):
    return words(figure_of(model, input, **options).panels[0])


def weights(*shapes):
    return nn.ParameterList(torch.zeros(shape) for shape in shapes)


@pytest.mark.parametrize(
    ("operation", "label"),
    [
        (torch.sub, "minus"),
        (lambda a, b: torch.rsub(b, a), "minus"),
        (torch.div, "divisor"),
    ],
)
def test_an_arrow_tells_the_second_operand_where_order_matters(operation, label):
    def second(run):
        model = Function(run, a=nn.Linear(4, 4), b=nn.Conv1d(4, 4, 1))
        panel = figure_of(model, "B,4,4").panels[0]
        return [panel.boxes[arrow.source].path for arrow in panel.arrows if arrow.label == label]

    assert second(lambda m, x: operation(m.a(x), m.b(x))) == ["b"]
    assert second(lambda m, x: operation(m.b(x), m.a(x))) == ["a"]


def test_the_weight_of_an_operation_is_its_matrix_and_not_its_bias():
    model = Function(lambda m, x: m.w[0].addmm(x, m.w[1]).sin(), w=weights((24,), (8, 24)))
    assert "8×24" in overview(model, "B,8")


class Context(nn.Module):
    def __init__(self, channels, stride, side_stride):
        super().__init__()
        self.conv = nn.Conv2d(channels, 16, 3, stride, 1)
        self.side = nn.Conv2d(channels, 16, 3, side_stride, 1)

    def forward(self, x):
        return self.conv(x) + self.side(x).mean((2, 3), keepdim=True)


@pytest.mark.parametrize(("strides", "downsamples"), [((2, 1), True), ((1, 2), False)])
def test_only_a_block_whose_result_is_smaller_downsamples(strides, downsamples):
    model = nn.Sequential(Context(8, *strides), *(Context(16, 1, 1) for _ in range(3)))
    assert ("first downsamples" in overview(model, "B,8,16,16")) == downsamples


def test_the_states_of_a_recurrent_layer_are_no_resolution():
    model = Function(lambda m, x: m.rnn(x), rnn=nn.LSTM(8, 20, 2, batch_first=True))
    assert " at " not in overview(model, "B,T,8")


def test_a_tensor_that_is_filled_row_by_row_is_one_result():
    def fill(m, x):
        x, out = m.linear(x), torch.zeros(6, 4)
        for row in range(6):
            out[row] += x[row]
        return out

    model = nn.Sequential(Function(fill, linear=nn.Linear(4, 4)), nn.Linear(4, 1))
    panel = figure_of(model, "12,4", collapse="0").panels[0]
    assert panel.boxes[1].results == ("6×4",)


def test_a_helper_method_is_no_second_run_of_its_layer():
    class Mixer(nn.Linear):
        def grow(self, x):
            return F.interpolate(x, scale_factor=2)

    model = Function(lambda m, x: m.mixer.grow(m.mixer(x)), mixer=Mixer(8, 8))
    panel = figure_of(model, "B,3,8").panels[0]
    assert [box.heading for box in panel.boxes[1:-1]] == ["Mixer", "interpolate"]


def test_calls_that_each_run_their_own_entry_of_a_list_differ_only_in_what_else_they_do():
    class Indexed(nn.Module):
        def __init__(self):
            super().__init__()
            self.convs = nn.ModuleList(Context(16, 1, 1) for _ in range(4))

        def forward(self, x, index):
            x = self.convs[index](x) + x
            return F.gelu(x) if index < 3 else x

    def run(m, x):
        for index in range(4):
            x = m.blocks(x, index)
        return x

    assert "last lacks gelu" in overview(Function(run, blocks=Indexed()), "B,16,4,4", depth=1)


class Block(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner, self.mix = inner, nn.Conv1d(5, 5, 1)

    def forward(self, x):
        return self.mix(x + self.inner(x))


def attention(width):
    def run(m, x):
        return m.out(F.scaled_dot_product_attention(*m.qkv(x).chunk(3, -1)))

    return Block(Function(run, qkv=nn.Linear(width, 3 * width), out=nn.Linear(width, width)))


def mlp(width):
    return Block(nn.Sequential(nn.Linear(width, 99), nn.GELU(), nn.Linear(99, width)))


@pytest.mark.parametrize("kinds", [(attention, mlp) * 2, (attention, mlp, mlp, mlp)])
def test_a_box_has_a_letter_only_if_that_panel_shows_every_kind_of_its_layers(kinds):
    stages = (
        nn.Sequential(nn.Linear(width - 8, width), *(kind(width) for kind in kinds))
        for width in range(16, 72, 8)
    )
    overview, *others = figure_of(nn.Sequential(*stages), "B,5,8").panels
    stack = next(box for box in overview.boxes if box.repeat == 4)
    takes_turns = kinds[2] is attention
    assert bool(stack.tag) == takes_turns
    tagged = [panel for panel in others if panel.tag == stack.tag]
    assert [bool(re.search("ttention.*MLP", words(p))) for p in tagged] == [True] * takes_turns


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        (range(1, 6), "h.1–5.norm"),
        (range(0, 24, 2), "h.{0,2…22}.norm"),
        ([0, 2, 7], "h.{0,2,7}.norm"),
        ([0, 1, 3, 4, 6, 7, 9], "h.{0,1,3,4,…}.norm"),
    ],
)
def test_the_path_of_many_layers_is_short(numbers, expected):
    assert joint_path([f"h.{number}.norm" for number in numbers]) == expected


@pytest.mark.parametrize("seed", range(20))
def test_every_period_is_found_but_long_multiples_of_a_shorter_one(seed):
    random = Random(seed)
    keys = [key for _ in range(6) for key in random.choices("abc", k=3) * random.randint(1, 4)]
    periods = Periods(keys)
    for start in range(len(keys)):
        rest = keys[start:]
        true = [n for n in range(1, len(rest) // 2 + 1) if rest[:n] == rest[n : 2 * n]]
        found = list(periods.at(start, len(keys)))
        assert set(found) <= set(true)
        assert all(any(n % short == 0 for short in found) for n in true)
    assert list(Periods("a" * 1000).at(0, 200)) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("cut", "is_shared"),
    [
        (lambda w: w.chunk(2), False),
        (lambda w: (w[::2], w[1::2]), False),
        (lambda w: (w.view(2, 4, 4)[0].T, w.flatten()[16:].view(4, 4).exp()), False),
        (lambda w: (w[:4], w[3:7]), True),
        (lambda w: (w[:4], w[:4].T), True),
    ],
)
def test_boxes_share_weights_only_if_they_read_the_same_elements(cut, is_shared):
    def run(m, x):
        first, second = cut(m.w[0])
        return F.linear(m.norm(F.linear(x, first)), second)

    model = Function(run, w=weights((8, 4)), norm=nn.LayerNorm(4))
    assert ("shared weights" in overview(model, "B,4")) == is_shared


def test_a_gradient_is_no_second_use_of_a_weight():
    def run(m, x):
        with torch.enable_grad():
            return torch.autograd.grad(m.a(x).tanh().sum(), m.a.weight)[0].norm()

    assert "shared" not in overview(Function(run, a=nn.Linear(4, 4)), "B,4")


def test_a_mechanism_names_a_layer_that_its_module_runs_beside_it():
    def run(m, x):
        return m.down(F.silu(m.gate(x)) * m.up(x)), m.table(torch.arange(5))

    layers = {name: nn.Linear(8, 8) for name in ("gate", "up", "down")}
    inner = Function(run, table=nn.Embedding(5, 8), **layers)
    model = Function(lambda m, x: m.norm(torch.add(*m.inner(x))), inner=inner, norm=nn.LayerNorm(8))
    assert re.search("Gated MLP.*with table", overview(model, "B,5,8", depth=1))


def test_positions_that_a_module_of_their_own_looks_up_keep_their_name():
    table = Function(lambda m, places: m.w[0][places], w=weights((32, 8)))

    def run(m, x):
        return m.a(x) + m.table(torch.arange(5).repeat(len(x), 1))

    model = Function(run, a=nn.Linear(8, 8), table=table)
    assert "Add learned positions" in overview(model, "B,5,8")


def test_a_sum_that_starts_from_a_learned_token_is_no_bias():
    def layer():
        return Function(lambda m, x, token: token + m.a(x * token), a=nn.Linear(8, 8))

    def run(m, x):
        token = m.w[0].expand_as(x)
        for each in m.layers:
            token = each(x, token)
        return token

    model = Function(run, w=weights((8,)), layers=nn.ModuleList(layer() for _ in range(3)))
    said = overview(model, "B,8")
    assert "first is wired differently" in said
    assert "bias" not in said


def test_a_layer_with_fewer_of_an_operation_does_not_lack_it():
    def layer(before):
        layers = {"a": nn.Linear(8, 8), "norm": nn.LayerNorm(8)}
        return Function(lambda m, x: m.norm(x + m.a(before(x)).cumsum(1)), **layers)

    model = nn.Sequential(layer(lambda x: x), *(layer(lambda x: x.cumsum(1)) for _ in range(3)))
    assert "first is wired differently" in overview(model, "B,8")


def test_causal_is_not_given_to_some_layers_only_if_the_others_may_be_so_too():
    def attend(m, x, picks):
        scores = m.q(x) @ m.k(x).mT
        hidden = scores < scores.topk(3).values[..., -1:] if picks else torch.ones(5, 5).triu(1) > 0
        return m.o(scores.masked_fill(hidden, -torch.inf).softmax(-1) @ m.v(x))

    def layer(picks):
        layers = {name: nn.Linear(8, 8) for name in "qkvo"}
        mixer = Function(lambda m, x: attend(m, x, picks), **layers)
        return Function(lambda m, x: x + m.mixer(m.norm(x)), mixer=mixer, norm=nn.LayerNorm(8))

    assert "causal" in overview(nn.Sequential(*(layer(False) for _ in range(4))), "B,5,8")
    said = overview(nn.Sequential(*(layer(n % 2) for n in range(4))), "B,5,8")
    assert "picked keys only in 1 of every 2" in said
    assert "causal" not in said


def test_a_layer_that_hands_on_one_more_result_has_no_other_reshapes():
    def block(m, x):
        inner = m.conv1(x).relu()
        return x + m.last(m.conv2(inner).relu()), inner

    def run(m, x):
        for each in m.layers:
            x, inner = each(x)
        return m.head(x * inner)

    names = ("conv1", "conv2", "last")
    blocks = (Function(block, **{n: nn.Conv2d(4, 4, 1) for n in names}) for _ in range(4))
    model = Function(run, layers=nn.ModuleList(blocks), head=nn.Conv2d(4, 2, 1))
    assert "last is wired differently" in overview(model, "B,4,8,8")


def test_a_list_of_layers_does_not_pass_for_the_row_that_it_starts_with():
    head = nn.Sequential(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 9, 1))
    model = Function(lambda m, x: m.head(m.norm(x)), norm=nn.BatchNorm2d(4), head=head)
    assert "Conv2d · BatchNorm2d · ReLU · …" in overview(model, "B,4,8,8", depth=1)


def test_a_description_counts_the_sources_that_it_does_not_name():
    layers = {name: nn.Linear(4, width) for width, name in enumerate("abcdef", 1)}
    model = Function(lambda m, x: torch.cat([layer(x) for layer in m.children()], 1), **layers)
    said = describe(figure_of(model, "B,4", fold="no"))
    assert "concatenate from a and b and c and 3 more" in said
