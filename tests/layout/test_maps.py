"""Figures in the style `maps`."""

from itertools import combinations
from random import Random

import pytest
import torch
import torchvision
from torch import nn

from sphinx_modelgraph import trace
from sphinx_modelgraph.draw import arrange
from sphinx_modelgraph.layout.maps.scales import Scales
from sphinx_modelgraph.request import make_view, parse_options
from sphinx_modelgraph.view.maps.sizes import MapSize
from tests.layout.flaws import AVOIDABLE, flaws_of
from tests.models import Function
from tests.stored import stored


def drawn(traced, **options):
    """The panel, and its Scene, which must be clean and fit."""
    figure, scene = arrange(traced.graph, make_view(parse_options({"style": "maps", **options})))
    panel, placed = figure.panels[0], scene.panels[0]
    assert scene.fits
    assert flaws_of(placed).keys().isdisjoint({*AVOIDABLE, "slanted"})
    assert sorted(arrow[:2] for arrow in panel.arrows) == [
        (r.source, r.target) for r in placed.routes
    ]
    return panel, scene


def lines(texts):
    return ["".join(span.text for span in text.spans) for text in texts]


def captions(scene):
    return [" | ".join(lines(box.texts)) for box in scene.panels[0].boxes]


def axis(box):
    heights = [point.y for polygon in box.polygons for point in polygon.points]
    return round((min(heights) + max(heights)) / 2)


def test_vgg_is_one_low_strip_with_a_legend():
    _, scene = drawn(trace(torchvision.models.vgg16, input="B,3,224,224"))
    assert captions(scene)[:3] == [
        "x | 3 | 224×224",
        "64 | 224×224 | → 112×112",
        "128 | 112×112 | → 56×56",
    ]
    assert captions(scene)[-3:] == ["4096", "4096", "1000"]
    # Two convolutions and a pool, with three faces each.
    assert [p.role for p in scene.panels[0].boxes[1].polygons[::3]] == ["conv", "conv", "resample"]
    assert len({axis(box) for box in scene.panels[0].boxes}) == 1
    assert scene.height <= 450
    assert "Conv2d 3×3 · ReLU" in lines(scene.panels[0].texts)


def test_repeats_are_counted_stacks_that_know_their_layers():
    traced = stored("resnet152")
    panel, scene = drawn(traced)
    assert captions(scene)[4] == "Bottleneck ×36 | 1024 | 14×14"
    modules = {node.id: node.module for node in traced.graph.nodes}
    assert {modules[node].partition(".")[0] for node in panel.boxes[4].nodes} == {"layer3"}


@pytest.mark.parametrize(
    ("layers", "input", "expected"),
    [
        ([nn.Conv1d(2, 8, 5, 5)], "B,2,1000", ["2 | 1000", "8 | 200"]),
        ([nn.Conv2d(3, 8, 2, 2)], "3,8,6", ["3 | 8×6", "8 | 4×3"]),
        ([nn.Conv3d(1, 8, 2, 2)], "B,1,4,8,8", ["1 | 4×8×8", "8 | 2×4×4"]),
        ([nn.Linear(5, 7)], "B,9,6,5", ["5 | 9×6", "7 | 9×6"]),
        ([nn.Embedding(9, 6), nn.Linear(6, 3)], "int64[B,T]", ["T", "6 | T", "3 | T"]),
        ([nn.Unflatten(1, (1, -1)), nn.Conv1d(1, 4, 8, 8)], "B,800", ["800", "4 | 100"]),
        ([nn.GRU(5, 7)], "20,B,5", ["5 | 20", "7 | 20"]),
    ],
)
def test_the_layers_tell_channels_from_space(layers, input, expected):
    _, scene = drawn(trace(nn.Sequential(*layers), input=input))
    first, *rest = captions(scene)
    assert [first.partition(" | ")[2], *rest] == expected


def test_channels_are_followed_through_a_permute_of_equal_sizes():
    model = Function(lambda m, x: m.a(x.permute(0, 3, 1, 2)), a=nn.Conv2d(8, 4, 1))
    assert captions(drawn(trace(model, input="B,8,6,8"))[1])[0].endswith("8 | 8×6")


def test_faces_and_thicknesses_each_grow_with_their_own_size():
    random = Random(0)
    sizes = [
        MapSize(random.randint(1, 4096), (side := random.randint(2, 512), side), "", "")
        for _ in range(40)
    ]
    scales = Scales([*sizes, MapSize(10**6, (), "", "")], 120, 12)
    for a, b in combinations(sizes, 2):
        first, second = scales.of(a), scales.of(b)
        assert (a.space < b.space) == (first.height < second.height) == (first.depth < second.depth)
        assert (a.channels < b.channels) == (first.thickness < second.thickness)
    assert max(scales.of(size).thickness for size in sizes) > 12


def test_a_unet_has_a_row_for_each_resolution_and_level_skips():
    panel, scene = drawn(stored("unet"))
    placed = scene.panels[0]
    rows = sorted(
        {(axis(b), box.resolution) for b, box in zip(placed.boxes, panel.boxes, strict=True)}
    )
    assert [resolution[0] for _, resolution in rows] == [256, 128, 64, 32, 16]
    level = [r for r in placed.routes if len({point.y for point in r.points}) == 1]
    assert len({route.points[0].y for route in level}) == 4


def test_a_skip_arches_over_the_strip():
    def run(m, x):
        return m.d(torch.cat([m.c(m.b(y := m.a(x))), y], 1))

    widths = {"a": (3, 4), "b": (4, 8), "c": (8, 16), "d": (20, 2)}
    model = Function(run, **{name: nn.Conv2d(*pair, 1) for name, pair in widths.items()})
    placed = drawn(trace(model, input="B,3,8,8"))[1].panels[0]
    (skip,) = (route for route in placed.routes if route.target - route.source > 1)
    assert min(point.y for point in skip.points) < min(box.rect.y for box in placed.boxes[2:4])


def test_towers_are_rows_that_join():
    def tower(width):
        return nn.Sequential(nn.Linear(width, 16), nn.Linear(16, 8))

    model = Function(
        lambda m, x, y: m.head(m.a(x) * m.b(y)), a=tower(4), b=tower(6), head=nn.Linear(8, 2)
    )
    panel, scene = drawn(trace(model, input="B,4; B,6"))
    boxes = {box.id: placed for box, placed in zip(panel.boxes, scene.panels[0].boxes, strict=True)}
    assert axis(boxes["a.0"]) == axis(boxes["a.1"]) != axis(boxes["b.0"]) == axis(boxes["b.1"])
    assert boxes["a.0"].rect.centre.x == boxes["b.0"].rect.centre.x


def test_a_decoder_that_reads_the_encoder_in_every_layer_is_one_stack():
    panel, _ = drawn(stored("transformer"))
    (decoder,) = (n for n, box in enumerate(panel.boxes) if "DecoderLayer" in box.heading)
    assert panel.boxes[decoder].repeat == 6
    assert sum(arrow.target == decoder for arrow in panel.arrows) == 2


def test_a_long_classifier_wraps_and_stays_low():
    model = nn.Sequential(*(nn.Conv2d(n, n + 1, 3) for n in range(3, 23)))
    _, scene = drawn(trace(model, input="B,3,224,224"))
    assert len({axis(box) for box in scene.panels[0].boxes}) == 2
    assert len(scene.panels[0].boxes) == 21
    assert scene.height <= 450


def test_many_inputs_and_heads_side_by_side_still_fit():
    def run(m, *inputs):
        shared = m.trunk(torch.cat(inputs, 1))
        return [head(shared) for head in m.heads]

    model = Function(run, trunk=nn.Linear(60, 8), heads=[nn.Linear(8, n) for n in range(1, 40)])
    panel, _ = drawn(trace(model, input="; ".join(["B,3"] * 20)))
    assert sum(len(box.nodes) for box in panel.boxes if box.family == "linear") == 40


def test_an_authors_edits_work():
    panel, scene = drawn(
        stored("resnet50"),
        labels="conv1 = Stem",
        groups="Backbone = layer1 .. layer4",
        notes="fc = One score for each class",
        highlight="layer3.2",
    )
    assert captions(scene)[1].startswith("Stem | 64")
    assert captions(scene)[-1].replace(" |", "") == "1000 One score for each class"
    assert [box.path for box in panel.boxes if box.emphasis == "highlight"] == ["layer3.2"]
    assert lines(scene.panels[0].frames[0].texts) == ["Backbone"]
    assert {box.path[:5] for box in panel.boxes if box.frame is not None} == {"layer"}


@pytest.mark.parametrize("name", ["fasterrcnn", "llama_405b", "transformer", "unet"])
@pytest.mark.parametrize("options", [{}, {"depth": 2}, {"show": "paths, params"}])
def test_stored_models_are_clean_and_hold_every_layer(name, options):
    traced = stored(name)
    panel, _ = drawn(traced, **options)
    boxed = {node for box in panel.boxes for node in box.nodes}
    assert {n.id for n in traced.graph.nodes if n.op in ("conv2d", "linear")} <= boxed


@pytest.mark.parametrize("seed", range(25))
def test_a_random_graph_of_maps_is_clean(seed):
    random = Random(seed)
    count = random.randint(3, 40)
    sources = [
        random.sample(range(max(0, n - 6), n + 1), min(n + 1, random.choice([1, 1, 2])))
        for n in range(count)
    ]
    sides = [random.choice([8, 16, 32] if seed % 2 else [32]) for _ in range(count)]

    def run(m, x):
        maps = [x]
        for layer, feeding, side in zip(m.layers, sources, sides, strict=True):
            resized = (
                nn.functional.interpolate(maps[n], side) if maps[n].shape[-1] != side else maps[n]
                for n in feeding
            )
            maps.append(layer(sum(resized)))
        return maps[-1]

    model = Function(run, layers=[nn.Conv2d(4, 4, 1) for _ in range(count)])
    drawn(trace(model, input="1,4,32,32"), **({"groups": "Some = layers.1"} if seed % 3 else {}))


def test_the_legend_names_what_follows_only_some_layers():
    row = [nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4)]
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), *row)
    _, scene = drawn(trace(model, input="B,1,16,16"))
    assert "Conv2d 3×3 · BatchNorm2d (· ReLU)" in lines(scene.panels[0].texts)


def test_the_batch_of_a_sequence_that_comes_first_is_no_length():
    layers = {"a": nn.Linear(3, 8), "rnn": nn.LSTM(8, 6), "b": nn.Linear(6, 2)}
    model = Function(lambda m, x: m.b(m.rnn(m.a(x))[0]), **layers)
    _, scene = drawn(trace(model, input="50,7,3"))
    assert {caption.rpartition(" | ")[2] for caption in captions(scene)} == {"50"}
