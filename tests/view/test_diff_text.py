"""The changes between two models as text."""

import torch
import torchvision
from msgspec.structs import replace
from torch import nn
from torch.nn import functional as F

from sphinx_modelgraph import Trace, trace
from sphinx_modelgraph.view.diff.comparison import Comparison
from tests.models import Function, Stages


def changes(old, new, input="1,3,16,16", **options):
    lines = trace(old, input=input, **options).diff(trace(new, input=input, **options)).splitlines()
    return [line for line in lines if line[0] in "+-~"]


def stack(*extra):
    layers = [layer for _ in range(4) for layer in (nn.Linear(4, 4), nn.ReLU())]
    return nn.Sequential(*layers[:3], *extra, *layers[3:])


def test_one_inserted_layer_is_one_addition():
    for tracer in ("eager", "fx"):
        assert changes(stack(), stack(nn.Tanh()), "2,4", tracer=tracer) == ["+ 3: Tanh"]
    assert changes(stack(nn.Tanh()), stack(), "2,4") == ["- 3: Tanh"]


def test_resnet_18_against_34_is_repeat_counts():
    assert changes(torchvision.models.resnet18, torchvision.models.resnet34, "1,3,64,64") == [
        f"~ layer{stage}: BasicBlock ×2 → ×{count}" for stage, count in enumerate((3, 4, 6, 3), 1)
    ]


def test_a_changed_setting_is_named_alone_with_the_totals():
    old, new = (trace(Stages(classes=count), input="1,3,16,16") for count in (10, 20))
    assert old.diff(new).splitlines()[:3] == [
        "~ head: Linear(out_features=10 → 20, …)",
        "outputs: logits float32[1,10] → logits float32[1,20]",
        f"parameters: {old.graph.parameters:,} → {old.graph.parameters + 170:,}",
    ]


def test_rewiring_is_a_change():
    def model(run):
        return Function(run, a=nn.Linear(4, 4), b=nn.Linear(4, 4))

    def skip_both(m, x):
        return m.b(m.a(x)) + x

    def skip_one(m, x):
        return m.b(y := m.a(x)) + y

    assert changes(model(skip_both), model(skip_one), "2,4") == [
        "~ (top): the same layers are connected differently"
    ]


def test_a_change_in_every_block_is_one_line():
    new = Stages()
    for block in [*new.early, *new.late]:
        block.norm.eps = 0.1
    assert changes(Stages(), new) == [
        "~ early.0.norm, early.1.norm, early.2.norm: BatchNorm2d(eps=1e-05 → 0.1, …)",
        "~ late.*.norm: BatchNorm2d(eps=1e-05 → 0.1, …) (4 times)",
    ]


def test_unrelated_models_still_fit_a_pull_request():
    assert (
        len(changes(torchvision.models.vgg19_bn, torchvision.models.googlenet, "1,3,64,64")) <= 25
    )


def test_source_lines_and_versions_do_not_count():
    old = trace(Stages, input="1,3,16,16")
    nodes = tuple(replace(node, source="elsewhere.py:1") for node in old.graph.nodes)
    assert old.diff(Trace(replace(old.graph, nodes=nodes, versions={"torch": "1"}))) == ""


def test_changes_are_typed_and_know_their_nodes():
    old, new = (trace(model, input="2,4").graph for model in (stack(), stack(nn.Tanh())))
    (change,) = (each for each in Comparison(old, new).changes if each.kind != "computes")
    assert (change.kind, change.path, change.ops[0]) == ("added", "3", ())
    assert [new.nodes[op].op for op in change.ops[1]] == ["tanh"]


def test_a_list_that_grows_from_one_block_is_no_count_of_lists():
    def model(first):
        return nn.Sequential(*(nn.Sequential(*(stack() for _ in range(n))) for n in (first, 2)))

    assert changes(model(1), model(2), "2,4") == ["~ 0: Sequential ×1 → ×2"]


def test_a_layer_that_takes_over_from_another_is_not_renamed():
    def model(run, *names):
        return Function(run, **{name: nn.Linear(4, 4) for name in names})

    old = model(lambda m, x: m.left(x) * m.right(x.sin()), "left", "right")
    new = model(lambda m, x: m.left(x) * m.left(x.sin()), "left")
    assert changes(old, new, "2,4") == ["~ left: runs in place of right"]


def test_the_names_of_variables_do_not_count():
    def before(m, x):
        hidden = m.a(x)
        return hidden * hidden.sin()

    def after(m, x):
        state = m.a(x)
        return state * state.sin()

    old, new = (trace(Function(run, a=nn.Linear(4, 4)), input="2,4") for run in (before, after))
    assert old.diff(new) == ""


def test_swapping_the_halves_of_a_split_is_a_change():
    def model(first):
        def run(m, x):
            halves = m.a(x).chunk(2, 1)
            return halves[first] * halves[1 - first].sigmoid()

        return Function(run, a=nn.Linear(4, 4))

    assert changes(model(0), model(1), "2,4") == [
        "~ (top): the same layers are connected differently"
    ]


def attending(mask):
    def run(m, x):
        q, k, v = m.qkv(x).view(-1, 12, 3, 2, 4).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(q, k, v, attn_mask=m.mask)

    model = Function(run, qkv=nn.Linear(8, 24))
    model.register_buffer("mask", mask)
    return trace(model, input="B,12,8")


def test_another_mask_is_told_in_the_words_of_the_attention():
    past = torch.ones(12, 12, dtype=torch.bool).tril()
    assert attending(past).diff(attending(past.clone())) == ""
    assert "no longer causal" in attending(past).diff(attending(past.T))
    assert "window 4 → 7" in attending(past.triu(-3)).diff(attending(past.triu(-6)))


def test_a_buffer_of_another_shape_is_a_change():
    def model(*shape):
        made = Function(lambda m, x: x * m.scale)
        made.register_buffer("scale", torch.rand(shape))
        return made

    (line,) = changes(model(4), model(2, 4), "2,4")
    assert "scale float32[4] → " in line


def test_the_blocks_that_are_gone_are_the_last_even_if_those_before_them_changed():
    def model(depth, width):
        layers = []
        for _ in range(depth):
            first = nn.Sequential(nn.Linear(4, width), nn.Linear(width, 4))
            layers += [first, Function(lambda m, x: m.a(x).sin(), a=nn.Linear(4, 4))]
        return Function(lambda m, x: nn.Sequential.forward(m.layers, x), layers=layers)

    gone = [line for line in changes(model(3, 8), model(2, 9), "2,4") if line[0] == "-"]
    assert gone == ["- layers.4: Sequential", "- layers.5: Function"]
