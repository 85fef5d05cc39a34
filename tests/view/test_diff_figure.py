"""The merged figure of two models."""

import copy
from collections import OrderedDict
from random import Random

import pytest
from torch import nn

from sphinx_modelgraph import trace
from sphinx_modelgraph.draw import arrange
from sphinx_modelgraph.layout.fitting.diff_figure import UNRELATED
from sphinx_modelgraph.request import make_view, parse_options
from tests.layout.flaws import AVOIDABLE, flaws_of
from tests.models import Function, Stages
from tests.stored import stored

CHANGES = ("added", "removed", "changed")
LAYERS = {
    "conv": lambda size: nn.Conv1d(4, 4, size, padding="same"),
    "pool": lambda size: nn.AvgPool1d(size, 1, size // 2),
    "linear": lambda size: nn.Sequential(nn.Linear(8, size), nn.Linear(size, 8)),
    "norm": lambda size: nn.BatchNorm1d(4, eps=size),
}


class Wired(nn.Module):
    """Each step is a named layer or block on the result before it, plus perhaps an earlier one."""

    def __init__(self, steps):
        super().__init__()
        self.steps = steps
        for step in steps:
            is_block = "steps" in step
            layer = Wired(step["steps"]) if is_block else LAYERS[step["kind"]](step["size"])
            self.add_module(step["name"], layer)

    def forward(self, x):
        results = {"": x}
        for step in self.steps:
            x = getattr(self, step["name"])(x)
            results[step["name"]] = x = x + results[step["skip"]] if "skip" in step else x
        return x


def random_layer(random, name):
    return {"name": name, "kind": random.choice(list(LAYERS)), "size": random.choice([1, 3, 5])}


def random_steps(random, depth):
    steps = []
    for name in "abcdefg"[: random.randint(3, 7)]:
        is_block = depth and random.random() < 0.3
        steps.append(
            {"name": name, "steps": random_steps(random, depth - 1)}
            if is_block
            else random_layer(random, name)
        )
        if len(steps) == 3 or (len(steps) > 3 and random.random() < 0.3):
            steps[-1]["skip"] = random.choice(["", steps[0]["name"]])
    return steps


def mutate(random, steps, mutation):
    """Change `steps` in place. Returns the emphasis and the path of each box to mark."""
    path = ""
    while (blocks := [step for step in steps if "steps" in step]) and random.random() < 0.6:
        block = random.choice(blocks)
        steps, path = block["steps"], f"{path}{block['name']}."
    if mutation == "rewire":
        step = random.choice([step for step in steps if "skip" in step])
        step["skip"] = "" if step["skip"] else steps[0]["name"]
        return {("changed", path[:-1])}
    if mutation == "insert":
        steps.insert(random.randint(0, len(steps)), random_layer(random, "new"))
        return {("added", f"{path}new")}
    step = steps[1]
    if mutation == "remove":
        steps.remove(step)
        return {("removed", path + step["name"])}
    while "steps" in step:
        step, path = step["steps"][0], f"{path}{step['name']}."
    step["size"] += 2
    ends = (".0", ".1") if step["kind"] == "linear" else ("",)
    return {("changed", path + step["name"] + end) for end in ends}


def drawn(old, new, **options):
    figure, scene = arrange(new.graph, make_view(parse_options(options)), old=old.graph)
    assert scene.fits
    assert all(flaws_of(panel).keys().isdisjoint(AVOIDABLE) for panel in scene.panels)
    return figure


def marked(figure):
    return [box for box in figure.panels[0].boxes if box.emphasis in CHANGES]


def words(figure):
    return [(box.heading, *box.lines, box.note) for box in marked(figure)]


@pytest.mark.parametrize("seed", range(12))
def test_exactly_the_mutation_of_a_random_model_is_marked(seed):
    random = Random(seed)
    steps = random_steps(random, depth=2)
    old = trace(Wired(steps), input="2,4,8")
    same = drawn(old, trace(Wired(steps), input="2,4,8"))
    assert marked(same) == []
    assert not any(each.emphasis for each in (*same.panels[0].arrows, *same.panels[0].frames))
    for mutation in ("insert", "remove", "resize", "rewire"):
        expected = mutate(random, mutated := copy.deepcopy(steps), mutation)
        new = trace(Wired(mutated), input="2,4,8")
        figure = drawn(old, new)
        panel, modules = figure.panels[0], {node.id: node.module for node in new.graph.nodes}
        found = {
            (box.emphasis, modules[box.nodes[0]] if mutation == "rewire" else box.id)
            for box in marked(figure)
        }
        assert found == expected, mutation
        # Every operation of the new model is in one box, and arrows change only at the mark.
        boxed = [node for box in panel.boxes for node in box.nodes]
        assert sorted(boxed) == sorted(
            n.id for n in new.graph.nodes if n.kind in ("op", "input", "output")
        )
        arrows = [arrow for arrow in panel.arrows if arrow.emphasis]
        assert bool(arrows) == (mutation != "resize")
        if mutation != "remove":
            ends = ({panel.boxes[end].emphasis for end in arrow[:2]} for arrow in arrows)
            assert all(not emphases.isdisjoint(CHANGES) for emphases in ends)


def llama(**settings):
    from transformers import LlamaConfig, LlamaForCausalLM

    return trace(lambda: LlamaForCausalLM(LlamaConfig(**settings)), input="int64[B,T]")


def test_mechanisms_speak_once_for_all_layers():
    old = llama()
    new = llama(num_key_value_heads=8, intermediate_size=14336, vocab_size=128256)
    figure = drawn(old, new)
    boxes = {box.path: box for box in marked(figure)}
    assert boxes["self_attn"].lines[0] == "32 → 8 KV heads"
    assert boxes["self_attn"].note == "−805M"
    assert boxes["mlp"].lines[0] == "11008 → 14336 wide"
    assert [frame.repeat for frame in figure.panels[0].frames] == [32]
    assert "6.74B → 8.03B parameters (+19%)" in figure.panels[0].subtitle
    assert old.diff(new).startswith("model.layers.*.self_attn: 32 → 8 KV heads (32 times)\n")


def test_more_blocks_are_a_count_and_the_rest_shrinks():
    figure = drawn(stored("resnet50"), stored("resnet152"))
    assert words(figure) == [
        ("~ Bottleneck ×4 → ×8", "+1.12M"),
        ("~ Bottleneck ×6 → ×36", "+33.5M"),
    ]
    assert len(figure.panels[0].boxes) == 6


@pytest.mark.parametrize("tracer", ["eager", "fx"])
def test_a_rename_alone_is_a_rename(tracer):
    layers = nn.Linear(4, 4), nn.ReLU()
    old, new = (
        nn.Sequential(OrderedDict(zip((name, "act"), layers, strict=True)))
        for name in ("fc", "proj")
    )
    figure = drawn(*(trace(model, input="2,4", tracer=tracer) for model in (old, new)))
    assert words(figure) == [("~ Linear", "renamed from fc", "")]
    assert not any(arrow.emphasis for arrow in figure.panels[0].arrows)


def test_two_layers_that_swap_are_rewired():
    layers = {"a": nn.Linear(4, 4), "b": nn.Tanh()}
    old = trace(Function(lambda m, x: m.b(m.a(x)), **layers), input="2,4")
    new = trace(Function(lambda m, x: m.a(m.b(x)), **layers), input="2,4")
    assert words(drawn(old, new))[:2] == [("~ Tanh", "rewired", ""), ("~ Linear", "rewired", "")]


def test_a_changed_reshape_is_shown_if_nothing_explains_it():
    old = trace(Function(lambda m, x: m.a(x.permute(0, 2, 1)), a=nn.Linear(4, 4)), input="4,4,4")
    new = trace(Function(lambda m, x: m.a(x.permute(2, 0, 1)), a=nn.Linear(4, 4)), input="4,4,4")
    assert [box.heading for box in marked(drawn(old, new))] == ["~ permute"]


def test_what_has_no_box_is_in_the_notes():
    old, new = Stages(), Stages()
    new.spare = nn.Linear(2, 2)
    figure = drawn(trace(old, input="1,3,8,8"), trace(new, input="1,3,8,8", mode="train"))
    assert "mode eval → train" in figure.notes[0]
    assert figure.notes[1].startswith("+ spare: Linear")


def test_unrelated_models_are_both_shown():
    figure = drawn(stored("resnet50"), stored("llama_7b"))
    assert [(panel.tag, panel.title.text) for panel in figure.panels] == [
        ("Old", "ResNet"),
        ("New", "LlamaForCausalLM"),
    ]
    assert figure.notes == (UNRELATED,)


def test_a_change_in_every_layer_of_a_long_list_still_fits():
    def model(extra):
        return nn.Sequential(*(nn.Linear(n + extra, n + extra + 1) for n in range(4, 124)))

    figure = drawn(trace(model(0), input="2,4"), trace(model(200), input="2,204"))
    assert sum(len(box.nodes) for box in marked(figure) if box.form == "card") == 120


def test_the_options_of_a_figure_work():
    old, new = Stages(), Stages(classes=20)
    new.late[1].norm.eps = 0.1
    old, new = (trace(model, input="1,3,8,8") for model in (old, new))
    assert [box.path for box in marked(drawn(old, new, focus="late.1"))] == ["norm"]
    assert "late.1" in [box.path for box in marked(drawn(old, new, collapse="late.1"))]
    assert "late" in [box.path for box in marked(drawn(old, new, collapse="late"))]
    options = {"labels": "head = Scores", "notes": "head = More", "highlight": "stem"}
    figure = drawn(old, new, groups="Start = stem .. early", **options)
    assert ("~ Scores", "out_features 10 → 20", "+170, More") in words(figure)
    assert [box.id for box in figure.panels[0].boxes if box.emphasis == "highlight"] == ["stem"]
    assert figure.panels[0].frames[0].title == "Start"
    assert "'nothing'" in drawn(old, new, expand="nothing").warnings[0]


def blocks(count, activation=nn.ReLU, has_norm=True):
    def block():
        norm = nn.LayerNorm(4) if has_norm else nn.Identity()
        mlp = nn.Sequential(nn.Linear(4, 9), activation(), nn.Linear(9, 4))
        return Function(lambda m, x: x + m.mlp(m.norm(x)), norm=norm, mlp=mlp)

    return trace(nn.Sequential(*(block() for _ in range(count))), input="B,T,4")


def test_a_changed_box_has_the_title_and_the_words_of_an_ordinary_figure():
    (box,) = marked(drawn(blocks(3), blocks(3, nn.GELU)))
    assert (box.heading, box.lines[0]) == ("~ MLP", "ReLU → GELU")


def test_a_layer_that_every_block_lost_is_one_box_in_their_frame():
    figure = drawn(blocks(5), blocks(3, has_norm=False))
    (box,), (frame,) = marked(figure), figure.panels[0].frames
    assert (box.heading, box.path, box.frame) == ("− LayerNorm", "norm", 0)
    assert (frame.repeat, frame.lines) == (3, ("5 → 3 repeats",))


def test_a_focus_that_only_one_model_has_shows_that_one():
    figure = drawn(blocks(2), blocks(3), focus="2")
    assert [panel.tag for panel in figure.panels] == ["New"]
    assert figure.notes == ("Only the new model has 2.",)
