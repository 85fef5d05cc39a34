"""Weights that `parameters()` does not list are counted, or a note says that they are not."""

import pytest
import torch
from torch import nn
from torch.ao import quantization

from tests.tracing.graphs import Layers, flops, flows, notes, rows, traced

pytestmark = pytest.mark.filterwarnings("ignore")
LAYERS = 4 * 20


def count(model):
    return sum(parameter.numel() for parameter in model.parameters())


@pytest.mark.parametrize(
    "model",
    [
        nn.Sequential(nn.Linear(4, 32), nn.Linear(32, 2, bias=False)),
        nn.LSTM(4, 8, 2),
        nn.GRUCell(4, 8),
    ],
)
def test_dynamic_quantization_keeps_the_number_of_weights(model):
    graph = traced(
        quantization.quantize_dynamic(nn.Sequential(model)),
        rows()[:, None].squeeze(1 if isinstance(model, nn.GRUCell) else 0),
    )
    assert graph.parameters == count(model) <= graph.size < 4 * count(model)
    assert not graph.notes


def test_static_quantization_keeps_the_number_of_weights_and_the_cost():
    model = quantization.QuantWrapper(nn.Sequential(nn.Conv1d(3, 8, 2), nn.Linear(3, 2))).eval()
    model.qconfig = quantization.default_qconfig
    quantized = quantization.convert(quantization.prepare(model))
    graph = traced(quantized, rows()[None])
    assert (graph.parameters, flops(graph)) == (count(model), flops(traced(model, rows()[None])))


def test_weights_that_are_packed_in_an_unknown_way_have_a_note():
    packed = Layers(lambda m, x: x @ m.qweight.float())
    packed.register_buffer("qweight", torch.ones(4, 2, dtype=torch.int32))
    scripted = torch.jit.script(quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 2))))
    for model in (nn.Sequential(packed), scripted):
        (note,) = traced(model, rows()).notes
        assert note.kind == "uncounted" and note.message.endswith("packed form: 0.")


@pytest.mark.parametrize("tracer", ["eager", "autograd"])
def test_layers_and_parameters_in_plain_containers_are_counted_where_they_run(tracer):
    def make():
        model = Layers(
            lambda m, x: m.named["last"][0](m.rest[0](m.a(x))) * m.gains[0],
            rest=[nn.Linear(4, 8), nn.Linear(100, 100)],
            named={"last": (nn.Sequential(nn.Linear(8, 2)),)},
            gains=[nn.Parameter(torch.ones(2))],
        )
        outer = nn.Sequential(model)
        model.owner = [nn.Sequential(outer, nn.Linear(7, 7))]
        return outer

    graph = traced(make, input="B,4", tracer=tracer)
    assert graph.parameters == LAYERS + 40 + 18 + 2 and not graph.notes
    assert flows(graph, "0.rest.0", "0.named.last.0.0")
    unlisted = {module.path: module.type for module in graph.modules if not module.registered}
    assert unlisted == {
        "0.rest": "list",
        "0.rest.0": "Linear",
        "0.named": "dict",
        "0.named.last": "tuple",
        "0.named.last.0": "Sequential",
        "0.named.last.0.0": "Linear",
    }


def test_a_plain_container_without_weights_holds_no_layers():
    graph = traced(Layers(lambda m, x: m.helpers["act"](x), helpers={"act": nn.ReLU()}), rows())
    assert [module.path for module in graph.modules] == ["", *"abcd"]


def test_a_layer_that_the_model_does_not_hold_has_a_note():
    stranger = nn.Linear(4, 4)
    graph = traced(Layers(lambda m, x: stranger(m.a(x))), rows())
    assert (graph.parameters, notes(graph)) == (LAYERS, ["uncounted"])
