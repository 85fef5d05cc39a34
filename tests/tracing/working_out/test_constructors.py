"""Constructor arguments that nobody gave."""

import socket
from dataclasses import dataclass

import pytest
from torch import nn

from sphinx_modelgraph import trace
from sphinx_modelgraph.errors import MissingArgumentsError, NotAModelError, RequestError, TraceError
from sphinx_modelgraph.request import make_request, parse_options
from sphinx_modelgraph.tracing import trace_request


class Segmenter(nn.Sequential):
    def __init__(self, spatial_dims: int, in_channels: int, out_channels: int, bias=True):
        kind = {2: nn.Conv2d, 3: nn.Conv3d}[spatial_dims]
        super().__init__(kind(in_channels, out_channels, 1, bias=bias))


class Forwarding(Segmenter):
    def __init__(self, **kwargs):
        super().__init__(bias=False, **kwargs)


class Documented(nn.Linear):
    """Its example is read, and not run.

    >>> raise SystemExit
    >>> fan = 3 * 4
    >>> net = Documented(fan, num_classes=5,
    ...                  pretrained=True)
    """

    def __init__(self, fan, num_classes, pretrained=False):
        assert not pretrained
        super().__init__(fan, num_classes)


@dataclass
class Sizes:
    vocab_size: int
    hidden_size: int = 6


class Configured(nn.Embedding):
    def __init__(self, config: Sizes):
        super().__init__(config.vocab_size, config.hidden_size)


class Decoder(nn.Conv1d):
    """Takes None for everything, and then complains."""

    def __init__(self, n_chans=None, n_outputs=None, n_times=None):
        for name, value in {"n_chans": n_chans, "n_outputs": n_outputs, "n_times": n_times}.items():
            if value is None:
                raise ValueError(f"{name} could not be inferred.")
        super().__init__(n_chans, n_outputs, n_times)
        self.input_shape = (1, n_chans, n_times)


class Odd(nn.Linear):
    def __init__(self, flavour, in_features):
        super().__init__(in_features, 2)


class Base(nn.Module):
    pass


def fetching(pretrained=True, encoder_weights="imagenet", weights=(1, 2)):
    if pretrained or encoder_weights:
        raise ConnectionError("It would download.")
    return nn.Linear(3, sum(weights))


def worked_out(model, **options):
    return trace(model, **options).graph.worked_out


def as_chosen_by_a_glob(name, **options):
    request = make_request(parse_options(options), target=f"{__name__}.{name}")
    return trace_request(request, optional=True)


def test_conventional_names_get_modest_values():
    assert worked_out(Segmenter) == {
        "arguments": "spatial_dims=2, in_channels=3, out_channels=2",
        "input": "B,3,224,224",
    }


def test_arguments_come_before_values_and_values_before_conventions():
    found = worked_out(Segmenter, arguments="in_channels=7", values="in_channels=1, spatial_dims=3")
    assert found["arguments"] == "in_channels=7, out_channels=2"
    assert found["input"].count(",") == 4


def test_a_given_input_decides_the_arguments_that_describe_it():
    found = worked_out(Segmenter, input="B,5,8,8,8")
    assert found == {"arguments": "spatial_dims=3, in_channels=5, out_channels=2"}


def test_keywords_reach_a_base_class_unless_the_subclass_sets_them():
    found = worked_out(Forwarding, values="in_channels=4, bias=True")
    assert found["arguments"] == "spatial_dims=2, out_channels=2"
    assert found["input"].startswith("B,in_channels,")


def test_a_docstrings_call_gives_arguments_but_turns_on_no_download():
    assert worked_out(Documented)["arguments"] == "fan=12, num_classes=5"


def test_a_config_class_is_built_and_takes_values_too():
    found = worked_out(Configured, values="hidden_size=3")["arguments"]
    assert found == f"config={__name__}.Sizes(hidden_size=3, vocab_size=1000)"
    assert trace(Configured, arguments=found).graph.parameters == 3000


def test_an_optional_argument_is_given_once_the_constructor_asks_for_it():
    assert worked_out(Decoder) == {
        "arguments": "n_chans=22, n_outputs=10, n_times=1000",
        "input": "B,22,1000",
    }


@pytest.mark.parametrize("input", [None, "B,n_chans,n_times"])
def test_values_size_and_name_axes_and_are_not_called_worked_out(input):
    graph = trace(Decoder, values="n_chans=3, n_outputs=4, n_times=50, other=1", input=input).graph
    assert "arguments" not in graph.worked_out
    given = graph.nodes[0].outputs[0]
    assert (given.shape, given.axes) == ((2, 3, 50), ("B", "n_chans", "n_times"))


def test_dims_overrule_values_for_an_axis():
    options = {"values": "n_chans=3, n_outputs=4, n_times=50", "input": "B,n_chans,n_times"}
    assert trace(Decoder, dims="n_times=70", **options).graph.dims["n_times"] == 70


def test_downloads_are_turned_off_unless_they_are_asked_for():
    assert worked_out(fetching)["arguments"] == "pretrained=False, encoder_weights=None"
    with pytest.raises(TraceError, match="It would download"):
        trace(fetching, arguments="pretrained=True")


def test_arguments_that_were_worked_out_open_no_connection():
    def from_hub(num_classes):
        socket.create_connection(server.getsockname()).close()
        return nn.Linear(2, num_classes)

    with socket.create_server(("127.0.0.1", 0)) as server:
        with pytest.raises(RequestError, match="would use the network"):
            trace(from_hub)
        assert trace(from_hub, arguments="3").graph.parameters == 9


def test_an_unknown_argument_is_named_with_what_to_write():
    with pytest.raises(RequestError, match=r"(?s)needs the argument flavour,.*Odd\(flavour=...\)"):
        trace(Odd)


def test_a_glob_works_out_arguments_only_if_it_gives_values():
    with pytest.raises(MissingArgumentsError, match="needs the arguments spatial_dims"):
        as_chosen_by_a_glob("Segmenter")
    assert as_chosen_by_a_glob("Segmenter", values={}).parameters == 8
    with pytest.raises(MissingArgumentsError, match="flavour"):
        as_chosen_by_a_glob("Odd", values={})
    with pytest.raises(NotAModelError, match="base class"):
        as_chosen_by_a_glob("Base", values={})


def test_a_speech_model_gets_its_config_and_both_its_inputs():
    found = worked_out("transformers.WhisperModel", values="encoder_layers=1, decoder_layers=1")
    assert found == {
        "arguments": "config=transformers.WhisperConfig(encoder_layers=1, decoder_layers=1)",
        "input": "input_features=float[B,80,3000], decoder_input_ids=int64[B,T]",
    }
