"""Inputs and arguments that only the model's code tells of."""

from dataclasses import dataclass

import pytest
import torch
from torch import Tensor, nn

from sphinx_modelgraph import trace
from sphinx_modelgraph.errors import RequestError, TraceError
from tests.tracing.working_out.test_search import holding, input_of


def test_a_parameter_that_defaults_to_none_is_given_only_if_it_is_needed():
    def embedded(layer, value):
        return layer(value)

    def forward(self, x, extra=None, timestep=None, pooled=None):
        when = timestep.float()[:, None] + embedded(self.b, pooled)
        return self.a(x) + when if extra is None else extra

    model = holding(forward, a=nn.Linear(5, 4), b=nn.Linear(9, 4))
    assert input_of(model) == "float[B,5], timestep=int64[B], pooled=float[B,9]"


def test_a_dict_gets_the_keys_that_are_asked_for_at_any_depth():
    def forward(self, data):
        if "mask" in data:
            raise AssertionError
        return self.a(data["left"]["image"]).mean((2, 3)) + self.b(data["token_ids"]).mean(1)

    model = holding(forward, a=nn.Conv2d(1, 4, 3), b=nn.Embedding(9, 4))
    assert input_of(model) == "{'left': {'image': float[B,1,224,224]}, 'token_ids': int64[B,T]}"


def test_an_unpacked_shape_names_the_axes():
    def forward(self, x):
        batch, frames, height, width, channels = x.shape
        return self.a(x.reshape(batch, frames * height * width, channels))

    assert input_of(holding(forward, a=nn.Linear(3, 4))) == "B,16,224,224,3"


def test_a_bare_assertion_tells_a_size():
    def forward(self, x):
        assert x.shape[1] == self.steps, ""
        return self.a(x)[0]

    assert input_of(holding(forward, a=nn.GRU(3, 4, batch_first=True), steps=37)) == "B,37,3"


def test_a_parameter_that_takes_no_tensor_gets_a_plain_value():
    def forward(self, tokens: Tensor, grid: tuple[int, int]):
        return self.a(tokens).unflatten(1, grid)

    assert input_of(holding(forward, a=nn.Embedding(9, 4))) == "int64[B,T], (4, 4)"


@pytest.mark.parametrize(
    ("layer", "text"),
    [
        (nn.GRU(4, 20, num_layers=2), "int64[T,B], float[2,B,20]"),
        (
            nn.LSTM(4, 20, batch_first=True, bidirectional=True),
            "int64[B,T], (float[2,B,20], float[2,B,20])",
        ),
    ],
    ids=["GRU", "LSTM"],
)
def test_a_recurrent_layer_tells_its_state(layer, text):
    def forward(self, words, before):
        return self.b(self.a(words), before)

    assert input_of(holding(forward, a=nn.Embedding(9, 4), b=layer)) == text


def test_a_graph_has_nodes_and_edges_that_are_no_self_loops():
    def forward(self, x, edge_index, edge_attr):
        source, target = edge_index[:, edge_index[0] != edge_index[1]]
        return self.a(x).index_add(0, target, self.a(x)[source] + self.b(edge_attr))

    model = holding(forward, a=nn.Linear(8, 4), b=nn.Linear(3, 4))
    found = trace(model).graph
    assert found.worked_out == {"dims": "N=20, E=60", "input": "float[N,8], int64[2,E], float[E,3]"}
    assert trace(model, **found.worked_out).graph.nodes == found.nodes


def test_an_input_that_only_runs_while_two_sizes_are_equal_is_not_taken():
    def forward(self, x, y):
        return self.a(x)[0] + y

    model = holding(forward, a=nn.GRU(16, 16, batch_first=True))
    text = input_of(model)
    assert trace(model, input=text, dims="B=3, T=5").graph.nodes[-1].outputs[0].shape == (3, 5, 16)


def test_an_input_that_leaves_an_empty_tensor_is_not_taken():
    def forward(self, words):
        return self.b(self.a(words)[:, 40:]).sum(1)

    assert input_of(holding(forward, a=nn.Embedding(9, 4), b=nn.Linear(4, 2))) == "int64[B,64]"


def test_a_missing_package_is_the_first_thing_said():
    def forward(self, x):
        import no_such_package  # noqa: F401

    with pytest.raises(TraceError, match=r"^Net needs the package no_such_package,"):
        trace(holding(forward))


@dataclass
class OptimiserConfig:
    rate: float = 0.1


@dataclass
class ModelArgs:
    vocab_size: int = -1
    width: int = 8


class Decoder(nn.Embedding):
    def __init__(self, params):
        super().__init__(params.vocab_size, params.width)


class Stages(nn.Sequential):
    def __init__(self, n_layers=3, kernel_sizes=None, out_channels=None):
        assert len(kernel_sizes) == n_layers
        assert len(out_channels) == n_layers
        super().__init__(*map(nn.LazyConv2d, out_channels, kernel_sizes))


class Patches(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.to_patches = nn.Conv2d(3, dim, 16, 16)

    def forward(self, image):
        return self.to_patches(image)


class Masked(nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def forward(self, image):
        return self.encoder.to_patches(image)[:, :, ::2]


@pytest.mark.parametrize(
    ("model", "arguments"),
    [
        (Decoder, f"params={__name__}.ModelArgs(vocab_size=1000)"),
        (Stages, "kernel_sizes=(3, 3, 3), out_channels=(2, 2, 2)"),
        (Masked, f"encoder={__name__}.Patches(dim=64)"),
    ],
    ids=["config", "lists", "module"],
)
def test_a_constructor_gets_what_its_code_uses(model, arguments):
    assert trace(model).graph.worked_out["arguments"] == arguments


def fetched(name):
    return torch.load(f"no such folder/{name}.pt")


class Filled(nn.Linear):
    def __init__(self, weights_file=None):
        super().__init__(3, 2)
        checkpoint = fetched(weights_file or "best")
        state = checkpoint.get("state_dict", checkpoint)
        self.load_state_dict({key.removeprefix("module."): v for key, v in state.items()})


class Shaped(nn.Sequential):
    def __init__(self):
        state = fetched("best")
        super().__init__(*(nn.Linear(3, 3) for _ in range(1 + len(state) // 2)))
        self.load_state_dict(state)


def test_a_checkpoint_that_only_fills_weights_is_done_without():
    assert trace(Filled).graph.parameters == 8
    with pytest.raises(FileNotFoundError):
        Filled()


def test_a_checkpoint_that_shapes_the_model_or_was_asked_for_is_needed():
    with pytest.raises((TraceError, RequestError), match=r"best\.pt"):
        trace(Shaped)
    with pytest.raises((TraceError, RequestError), match=r"mine\.pt"):
        trace(Filled, arguments="weights_file='mine'")
