"""Receptive fields and strides, against those that gradients show."""

import csv
import random
from fractions import Fraction

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from benchmarks.costs.oracles import gradient_field
from sphinx_modelgraph import trace
from tests.models import Function


def extents(traced, **view):
    """The field and the stride of each row, by its name."""
    table = traced.table("csv", columns="receptive-field, stride", **view)
    return {name: tuple(cells) for name, *cells in list(csv.reader(table.splitlines()))[1:-1]}


def last(model, input):
    return list(extents(trace(model, input=input), depth="all").values())[-1]


def random_layer(choose):
    k, d = choose.choice((1, 3, 5)), choose.randint(1, 3)
    same, other = nn.Conv2d(2, 2, k, 1, d * (k // 2), d), nn.Conv2d(2, 2, 3, padding=1)
    mode = choose.choice(("nearest", "bilinear", "bicubic"))

    def tokens(m, x):
        return m.fc(x.flatten(2).mT).mT.reshape(x.shape)

    def u_shape(m, x):
        return torch.cat([x, F.interpolate(m.a(F.avg_pool2d(x, 2)), scale_factor=2)], 1)[:, 1:3]

    return choose.choice(
        [
            same,
            nn.Conv2d(2, 2, k + 1, 2, k // 2),
            nn.MaxPool2d(3, 2, 1),
            nn.ConvTranspose2d(2, 2, 4, 2, 1),
            nn.Upsample(scale_factor=2, mode=mode),
            nn.Sequential(nn.Conv2d(2, 8, 1), nn.PixelShuffle(2)),
            nn.Sequential(nn.PixelUnshuffle(2), nn.Conv2d(8, 2, 1)),
            Function(lambda m, x: m.a(x) + m.b(x).roll(d, 3), a=same, b=other),
            Function(lambda m, x: x + F.pad(x, (2, 0))[..., :-2]),
            Function(tokens, fc=nn.Linear(2, 2)),
            Function(u_shape, a=same),
        ]
    )


@pytest.mark.parametrize("seed", range(30))
def test_the_field_and_stride_of_a_random_network_are_those_of_its_gradients(seed):
    choose = random.Random(seed)
    layers = [random_layer(choose) for _ in range(4)]
    model = nn.Sequential(nn.Conv2d(2, 2, 1), *layers, nn.Conv2d(2, 2, 1))
    field, stride = last(model, "1,2,64,64")
    found = int(field.split("×")[-1]), Fraction(stride)
    assert found == gradient_field(model, (1, 2, 16, 384), phases=16)


def test_a_field_may_be_wider_than_the_input_and_is_global_after_pooling():
    found = extents(trace("torchvision.models.resnet50", input="B,3,224,224"))
    assert found["conv1, bn1"] == ("7", "2")
    assert found["layer4"] == ("427", "32")
    assert found["avgpool"] == found["fc"] == ("global", "")


def attend(m, x):
    tokens = m.conv(x).flatten(2).mT
    return F.scaled_dot_product_attention(tokens, tokens, tokens)


def attend_in_windows(m, x):
    windows = m.conv(x).unflatten(2, (-1, 4)).unflatten(4, (-1, 4)).permute(0, 2, 4, 3, 5, 1)
    tokens = windows.flatten(3, 4)
    return (tokens @ tokens.mT).softmax(-1) @ tokens


@pytest.mark.parametrize(
    ("forward", "wanted"),
    [
        (attend, ("global", "2")),
        (attend_in_windows, ("8", "2")),
        (lambda m, x: (y := m.conv(x)) * y.mean((2, 3), keepdim=True), ("global", "2")),
        (lambda m, x: F.group_norm(m.conv(x), 2), ("global", "2")),
        (lambda m, x: m.conv(x).cumsum(3), ("2×global", "2")),
        (
            lambda m, x: F.grid_sample(m.conv(x), x[:, :2].movedim(1, 3), align_corners=True),
            ("?", ""),
        ),
    ],
)
def test_positions_that_meet_widen_the_field_as_far_as_they_meet(forward, wanted):
    assert last(Function(forward, conv=nn.Conv2d(3, 6, 2, 2)), "B,3,32,32") == wanted


def test_a_sequence_has_a_field_in_tokens():
    def forward(m, x):
        return m.conv(m.embed(x).mT)

    model = Function(forward, embed=nn.Embedding(9, 4), conv=nn.Conv1d(4, 4, 3, dilation=4))
    assert last(model, "int64[B,T]") == ("9", "1")
