import torchvision
from msgspec.structs import replace
from torch import nn

from sphinx_modelgraph import Trace, trace
from sphinx_modelgraph.graph.diff import compare_graphs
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
    (change,) = compare_graphs(old, new).changes
    assert (change.kind, change.path, change.old_nodes) == ("added", "3", ())
    assert [node.op for node in new.nodes if node.id in change.new_nodes] == ["tanh"]


def test_a_list_that_grows_from_one_block_is_no_count_of_lists():
    def model(first):
        return nn.Sequential(*(nn.Sequential(*(stack() for _ in range(n))) for n in (first, 2)))

    assert changes(model(1), model(2), "2,4") == ["~ 0: Sequential ×1 → ×2"]
