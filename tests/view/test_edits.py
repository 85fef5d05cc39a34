"""An author's labels, notes, highlights and groups."""

import xml.etree.ElementTree as ElementTree

import pytest
from torch import nn

from sphinx_modelgraph import ModelGraphError, ModelGraphWarning, trace
from sphinx_modelgraph.layout.fitting.build import build_figure
from sphinx_modelgraph.request import make_view, parse_options
from tests.models import Function
from tests.stored import stored
from tests.view.invariants import check_figure

RESNET = stored("resnet50")


def figure_of(traced=RESNET, **options):
    """The figure under `options`. No edit may make it state anything false."""
    figure = build_figure(traced.graph, make_view(parse_options(options)))
    check_figure(traced.graph, figure, options.get("focus", ""))
    return figure


def modules(box, traced=RESNET):
    return {
        node.module for node in traced.graph.nodes if node.id in box.nodes and node.kind == "op"
    }


def framed(panel, title, traced=RESNET):
    """The modules of the boxes in the frame with `title`."""

    def is_inside(frame):
        if frame is None:
            return False
        return panel.frames[frame].title == title or is_inside(panel.frames[frame].parent)

    return set().union(*(modules(box, traced) for box in panel.boxes if is_inside(box.frame)))


def shown(figure):
    return [box for panel in figure.panels[: figure.shown] for box in panel.boxes]


def test_a_label_titles_its_layer_and_no_other():
    (stem,) = (box for box in shown(figure_of(labels="conv1 = Stem")) if "Stem" in box.heading)
    assert stem.heading.startswith("Stem")
    assert "conv1" in modules(stem)


def test_a_label_on_a_class_keeps_its_stacks_counted():
    figure = figure_of(labels="Bottleneck = Residual block; ResNet = Ours")
    counts = [box.repeat for box in shown(figure) if box.heading == "Residual block"]
    assert counts == [3, 4, 6, 3]
    assert figure.panels[0].title.text == "Ours"
    assert "Residual block ×6" in RESNET.table(labels="Bottleneck = Residual block")


def test_a_note_stands_beside_its_box():
    noted = [box for box in shown(figure_of(notes="fc = One score for each class")) if box.note]
    assert [(box.path, box.note) for box in noted] == [("fc", "One score for each class")]


def test_a_highlight_opens_a_counted_stack_as_far_as_needed():
    panel = figure_of(highlight="layer3.2.conv2").panels[0]
    (box,) = (box for box in panel.boxes if box.emphasis == "highlight")
    assert "layer3.2.conv2" in modules(box)
    assert all(path.startswith("layer3.2.") for path in modules(box))
    assert any(box.repeat == 3 and "layer3.5.conv1" in modules(box) for box in panel.boxes)


def test_a_glob_highlights_the_outermost_modules_that_it_matches():
    panel = figure_of(highlight="layer4*").panels[0]
    assert sum(each.emphasis == "highlight" for each in (*panel.boxes, *panel.frames)) == 1


@pytest.mark.parametrize("depth", ["auto", 1, "all"])
def test_a_group_is_a_frame_around_a_range_or_a_list(depth):
    panel = figure_of(groups="Stem = conv1 .. maxpool; Head = avgpool, fc", depth=depth).panels[0]
    assert framed(panel, "Stem") == {"conv1", "bn1", "relu", "maxpool"}
    assert framed(panel, "Head") - {""} == {"avgpool", "fc"}


def test_groups_nest_and_may_cut_across_modules():
    panel = figure_of(groups="In = layer1.2 .. layer2.0; Out = conv1 .. layer2").panels[0]
    assert {".".join(path.split(".")[:2]) for path in framed(panel, "In")} == {
        "layer1.2",
        "layer2.0",
    }
    assert framed(panel, "In") < framed(panel, "Out")


def test_collapse_shuts_a_group_whose_title_has_a_blank():
    groups = "Block 1 = conv1 .. maxpool; Block 2 = layer1 .. layer2; Block 3 = layer3 .. fc"
    figure = figure_of(groups=groups, collapse="Block 1, Block 2")
    panel = figure.panels[0]
    assert [box.heading for box in panel.boxes[1:3]] == ["Block 1", "Block 2"]
    assert framed(panel, "Block 3")
    assert not figure.warnings


def test_a_group_takes_in_the_operations_between_its_layers():
    layers = {name: nn.Linear(4, 4) for name in "abc"}
    traced = trace(Function(lambda m, x: m.c(m.b(m.a(x).exp() * 2)), **layers), input="2,4")
    assert framed(figure_of(traced, groups="G = a, b").panels[0], "G", traced) == {"a", "", "b"}


def test_a_list_of_modules_ends_a_range_with_its_last_entry():
    layers = {"a": nn.Tanh(), "rest": [nn.Linear(4, 4), nn.ELU()], "z": nn.Linear(4, 2)}
    traced = trace(Function(lambda m, x: m.z(m.rest[1](m.rest[0](m.a(x)))), **layers), input="2,4")
    panel = figure_of(traced, groups="G = a .. rest").panels[0]
    assert framed(panel, "G", traced) == {"a", "rest.0", "rest.1"}


@pytest.mark.parametrize(
    ("groups", "reason"),
    [
        ("G = conv1, maxpool", "leave it for 'bn1' and re-enter"),
        ("G = fc .. conv1", "'conv1' runs before 'fc'"),
        ("A = conv1 .. relu; G = bn1 .. maxpool", "overlaps the group 'A'"),
        ("G = conv1 .. relu .. fc", "is no range"),
    ],
)
def test_an_impossible_group_is_refused_with_the_reason(groups, reason):
    with pytest.raises(ModelGraphError, match=f"The group 'G' cannot be drawn: .*{reason}"):
        figure_of(groups=groups)


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"labels": "maxpol = Pool"}, "nearest path is 'maxpool'"),
        ({"notes": "layer3.9 = Gone"}, "nearest path is 'layer3"),
        ({"highlight": "Botleneck"}, "nearest class 'Bottleneck'"),
        ({"groups": "G = conv1 .. avg_pool"}, "nearest path is 'avgpool'"),
        ({"labels": "downsample = Shortcut"}, r"nearest path is 'layer\d.0.downsample'"),
        ({"highlight": "layer1.0", "collapse": "layer1"}, "inside 'layer1', which 'collapse'"),
    ],
)
def test_an_edit_with_no_effect_warns(options, warning):
    with pytest.warns(ModelGraphWarning, match=warning):
        RESNET.table(**options)


def test_an_edit_of_a_hidden_layer_says_how_to_show_it():
    traced = trace(nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Linear(4, 2)), input="2,4")
    (warning,) = figure_of(traced, labels="Dropout = Noise").warnings
    assert "Add 'dropout' to 'show'" in warning
    figure = figure_of(traced, labels="Dropout = Noise", show="dropout")
    assert "Noise" in [box.heading for box in shown(figure)]


def test_an_edit_outside_the_focus_is_not_stale():
    figure = figure_of(labels="fc = Head; conv2 = Middle", focus="layer1.0")
    assert any("Middle" in box.heading for box in shown(figure))
    assert not figure.warnings


def test_paths_and_notes_can_be_hidden():
    figure = figure_of(hide="paths, notes")
    assert not any(box.path for box in shown(figure))
    assert not any(panel.notes for panel in figure.panels)


def test_the_words_of_an_edit_stay_text(tmp_path):
    words = [f"<b>{name}&amp; \\N</b>" for name in ("label", "note", "group")]
    edits = {"labels": {"fc": words[0]}, "notes": {"fc": words[1]}, "groups": {words[2]: "fc"}}
    RESNET.save(tmp_path / "figure.svg", **edits)
    texts = ElementTree.parse(tmp_path / "figure.svg").iterfind(".//{*}text")
    seen = " ".join(" ".join("".join(text.itertext()) for text in texts).split())
    assert all(each in seen for each in words)


def test_the_row_of_a_shut_group_names_its_members():
    table = RESNET.table(groups="A = conv1 .. layer1; B = layer2, layer3", collapse="A, B")
    names = [line.partition("  ")[0] for line in table.splitlines()[2:4]]
    assert names == ["conv1 … layer1", "layer2, layer3"]
