"""Dummy inputs, example inputs, methods and modes."""

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

from sphinx_modelgraph.errors import RequestError, TraceError
from tests.tracing.graphs import Layers, feeding, results, rows, shapes, traced


class Keeper(nn.Module):
    """Hands what it is given to the test."""

    def __init__(self, keep):
        super().__init__()
        self.keep = keep

    def forward(self, x, **kwargs):
        self.keep({name: getattr(v, "tolist", lambda v=v: v)() for name, v in kwargs.items()})
        return x


def given(text):
    found = {}
    traced(Keeper(found.update), input=f"float[2,3], {text}")
    return found


def test_keyword_nested_and_plain_inputs_arrive():
    def forward(m, batch, *, scale, extra):
        return m.a(batch["x"][0]) * scale + m.b(extra[1])

    text = "{'x': [float[2,4]], 'name': 'a'}, scale=0.5, extra=(None, float[1,4])"
    graph = traced(Layers(forward), input=text)
    assert [node.name for node in graph.nodes if node.kind == "input"] == ["input.x.0", "extra.1"]
    assert feeding(graph) == "ab"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_floats_follow_the_models_dtype_unless_one_is_given(dtype):
    model = Layers(lambda m, x, y: (m.a(x), y)).to(getattr(torch, dtype))
    graph = traced(model, input="float[1,4], float32[1]")
    assert [result.dtype for result in results(graph)] == [dtype, "float32"]


def test_dummy_masks_hide_nothing():
    found = given("attention_mask=int64[3], mask=bool[3], src_key_padding_mask=bool[3]")
    assert found == {
        "attention_mask": [1] * 3,
        "mask": [True] * 3,
        "src_key_padding_mask": [False] * 3,
    }


def test_a_range_bounds_the_values():
    found = given("ids=int64[99](3, 6), noise=float[99](-2, -1)")
    assert set(found["ids"]) == {3, 4, 5}
    assert all(-2 <= value <= -1 for value in found["noise"])


@pytest.mark.parametrize("size", [1, 2, 50])
def test_dummy_integers_are_valid_indices(size):
    model = Layers(lambda m, x: m.words(x).nonzero(), words=nn.Embedding(size, 4))
    assert traced(model, input="int64[2,7]").device == "cpu"


def test_dummy_lengths_cut_nothing_off():
    class Packed(nn.Module):
        def forward(self, x, lengths):
            return pack_padded_sequence(x, lengths, batch_first=True).data

    assert shapes(traced(Packed, input="float[2,7,4], int64[2]")) == [(14, 4)]


@pytest.mark.parametrize(
    ("name", "example"),
    [
        ("example_input_array", rows(5)),
        ("example_input_array", {"input": rows(5)}),
        ("example_inputs", (rows(5),)),
        ("example_inputs", lambda: ((rows(5),), {})),
        ("dummy_inputs", {"input": rows(5)}),
    ],
)
def test_a_models_own_example_is_used(name, example):
    model = nn.Linear(4, 2)
    setattr(model, name, example)
    assert shapes(traced(model)) == [(5, 2)]


def test_an_example_that_does_not_fit_is_passed_over():
    model = nn.Conv2d(5, 2, 1)
    model.dummy_inputs = {"input_ids": torch.ones(1, 3)}
    assert traced(model).worked_out == {"input": "B,5,224,224"}


class Coder(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Linear(4, 2), nn.Linear(2, 4)

    def encode(self, x):
        return self.a(x)

    def forward(self, x):
        code = self.encode(x)
        return (code, self.b(code)) if self.training else code


@pytest.mark.parametrize("tracer", ["eager", "fx", "autograd"])
def test_mode_and_method_choose_what_runs(tracer):
    assert feeding(traced(Coder, rows(), tracer=tracer)) == "a"
    assert feeding(traced(Coder, rows(), tracer=tracer, mode="train")) == "ab"
    assert feeding(traced(Coder, rows(), tracer=tracer, mode="train", method="encode")) == "a"


def test_a_misspelt_method_gets_the_near_name():
    with pytest.raises(RequestError, match="Did you mean 'encode'"):
        traced(Coder, rows(), method="encod")


@pytest.mark.parametrize("tracer", ["eager", "fx", "autograd"])
def test_floats_into_an_embedding_get_the_input_to_type(tracer):
    with pytest.raises(TraceError, match=r":input: int64\[B,T\]"):
        traced(nn.Sequential(nn.Embedding(9, 4)), input="B,T", tracer=tracer)
