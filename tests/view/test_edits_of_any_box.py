"""Edits and colours of inputs, outputs, operations, functions and mechanisms."""

import re

import pytest
import torch
from torch import nn

from sphinx_modelgraph import ModelGraphError, trace
from sphinx_modelgraph.draw import arrange, make_file
from sphinx_modelgraph.request import make_view, parse_options
from tests.layout.flaws import flaws_of
from tests.stored import stored


def squash(x):
    return x.sort().values.cumsum(-1).flip(-1)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.lift, self.side = nn.Linear(8, 16), nn.Linear(4, 16)
        self.up, self.down, self.head = nn.Linear(16, 32), nn.Linear(32, 16), nn.Linear(16, 2)

    def forward(self, signal, extra):
        spectrum = torch.fft.fft(self.lift(signal)).abs()
        x = spectrum + self.side(extra)
        return self.head(squash(self.down(self.up(x).relu())))


NET = trace(Net, input="float32[B,8], float32[B,4]")


def overview(traced=NET, **options):
    figure, scene = arrange(traced.graph, make_view(parse_options(options)))
    assert figure.warnings == ()
    assert flaws_of(scene.panels[0]).keys() <= {"crossing"}
    return figure.panels[0]


def operations(box):
    return {node.op for node in NET.graph.nodes if node.id in box.nodes}


TARGETS = {
    "signal": set(),
    "output": set(),
    "*fft": {"fft_fft"},
    "squash": {"sort", "cumsum"},
    "spectrum": {"fft_fft", "abs"},
}


@pytest.mark.parametrize("name", TARGETS)
def test_any_box_can_be_labelled_noted_highlighted_and_coloured(name):
    edits = {"labels": {name: "Mine"}, "notes": {name: "See"}, "colors": {name: "gold"}}
    panel = overview(highlight=name, collapse=name, **edits)
    (box,) = (box for box in panel.boxes if box.heading == "Mine")
    assert (box.note, box.emphasis, box.colour) == ("See", "highlight", "#ffd700")
    assert operations(box) >= TARGETS[name]
    assert sum(bool(box.colour or box.note or box.emphasis) for box in panel.boxes) == 1


def test_a_mechanism_that_is_no_module_is_named_by_its_kind():
    panel = overview(stored("transformer"), labels="mlp = Feed forward")
    assert sum(box.heading == "Feed forward" for box in panel.boxes) == 2


def test_inputs_and_operations_can_be_grouped_and_collapsed():
    groups = "Data = signal, extra; Spectrum = *fft .. abs"
    panel = overview(groups=groups)
    titles = [frame.title for frame in panel.frames]
    assert {b.heading for b in panel.boxes if b.frame == titles.index("Data")} == {
        "signal",
        "extra",
    }
    held = [box for box in panel.boxes if box.frame == titles.index("Spectrum")]
    assert set().union(*map(operations, held)) == {"fft_fft", "abs"}
    shut = overview(groups=groups, collapse="Data, Spectrum")
    (data,) = (number for number, box in enumerate(shut.boxes) if box.family == "input")
    assert shut.boxes[data].heading == "Data"
    assert sum(arrow.source == data for arrow in shut.arrows) == 2


@pytest.mark.parametrize(
    ("text", "entries"),
    [
        ("a = Stem, b = Head", [("a", "Stem"), ("b", "Head")]),
        ("a = wide, deep", [("a", "wide, deep")]),
        ("a = k=3, s=2", [("a", "k=3, s=2")]),
        ("a = $x, y = z$", [("a", "$x, y = z$")]),
        ("a = 'Stem, b = Head'", [("a", "Stem, b = Head")]),
    ],
)
def test_a_comma_before_a_name_and_an_equals_sign_starts_an_entry(text, entries):
    assert list(parse_options({"labels": text})["labels"]) == entries


def test_colours_go_by_family_mechanism_glob_and_group_and_the_last_wins():
    colors = "norm = red; mlp = lime; encoder.* = blue; Ends = black"
    panel = overview(stored("transformer"), colors=colors, groups="Ends = src, tgt")
    found = {(box.family, box.colour) for box in panel.boxes if box.form != "junction"}
    assert found == {
        *((family, "#0000ff") for family in ("attention", "norm", "linear")),
        *(("norm", "#ff0000"), ("linear", "#00ff00"), ("attention", "")),
        *(("input", "#000000"), ("output", "")),
    }


@pytest.mark.parametrize(
    "colour", ["Red", "#f00", "ff0000", "rgb(255, 0, 0)", "rgb(100% 0% 0%)", "hsl(360deg 100% 50%)"]
)
def test_a_colour_is_written_as_in_css(colour):
    assert parse_options({"colors": f"conv = {colour}, fc = #fff"})["colors"] == (
        ("conv", "#ff0000"),
        ("fc", "#ffffff"),
    )


def test_a_bad_colour_is_refused_and_a_stale_name_warns():
    with pytest.raises(ModelGraphError, match="steelblue"):
        parse_options({"colors": "conv = steelblu"})
    figure, _ = arrange(NET.graph, make_view(parse_options({"colors": "haed = red"})))
    assert "nearest path is 'head'" in figure.warnings[0]


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize(("fill", "ink"), [("#000080", "#ffffff"), ("#ffff00", "#000000")])
def test_text_reads_on_any_colour_in_any_theme(fill, ink, theme):
    view = make_view(parse_options({"colors": {"head": fill}, "theme": theme, "style": "paper"}))
    box = re.search(
        r'<g [^>]*id="head">.*?</g>', make_file(NET.graph, view, "svg").data.decode(), re.S
    )
    assert set(re.findall(r'fill="(#\w+)"', box[0])) == {fill, ink}


def test_gray_leaves_no_hue():
    view = make_view(parse_options({"colors": "gray", "highlight": "fc"}))
    svg = make_file(stored("resnet50").graph, view, "svg").data.decode()
    colours = set(re.findall(r'(?:fill|stroke)="([^"]+)"', svg)) - {"none"}
    assert len(colours) > 6
    assert all(re.fullmatch(r"#(..)\1\1", colour) for colour in colours)


def test_a_highlighted_sum_is_still_a_sign():
    (box,) = (box for box in overview(highlight="add").boxes if box.emphasis)
    assert (box.form, box.heading) == ("junction", "+")


def test_one_member_of_a_stack_takes_a_colour_of_its_own():
    panel = overview(stored("resnet50"), colors="layer3.2 = red")
    assert [box.path for box in panel.boxes if box.colour] == ["layer3.2"]


@pytest.mark.parametrize("old", [None, "resnet152"])
def test_maps_and_diffs_take_colours(old):
    view = make_view(
        parse_options({"colors": "resample = #123456; input = #123456", "style": "maps"})
    )
    svg = make_file(stored("resnet50").graph, view, "svg", old=old and stored(old).graph).data
    assert b'fill="#123456"' in svg
