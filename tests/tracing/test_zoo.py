"""A quick sample of real models. `python -m benchmarks.zoo` checks them all."""

import pytest
import torchvision

from benchmarks.zoo.catalogue import entries
from benchmarks.zoo.reference import differences, reference
from sphinx_modelgraph.errors import TraceError
from sphinx_modelgraph.tracing import trace_request
from tests.tracing.graphs import flops, flows, labels, traced

SAMPLE = """
    local.lstm local.transformer classification.resnet18 classification.swin_t
    segmentation.lraspp_mobilenet_v3_large detection.fasterrcnn_mobilenet_v3_large_320_fpn
    optical_flow.raft_small timm.levit transformers.t5 transformers.whisper
    transformers.mixtral monai.unet
"""


@pytest.mark.parametrize("name", SAMPLE.split())
def test_shapes_and_parameters_are_those_of_a_plain_run(name):
    (entry,) = entries(name)
    graph = trace_request(entry.request)
    assert differences(graph, reference(entry.request, graph)) == []
    assert [note.message for note in graph.notes if note.warns] == []
    assert graph.device == ("cpu" if name.startswith("detection") else "meta")


@pytest.mark.parametrize("tracer", ["eager", "fx", "autograd"])
def test_each_tracer_counts_resnet_as_torchvision_does(tracer):
    graph = traced("torchvision.models.resnet18", input="1,3,224,224", tracer=tracer)
    published = torchvision.models.ResNet18_Weights.DEFAULT.meta
    assert graph.parameters == published["num_params"]
    assert flops(graph) / 2e9 == pytest.approx(published["_ops"], abs=0.001)
    assert flows(graph, "layer1.0.conv1", "layer4.1.bn2")


def test_autograd_follows_a_mixture_of_experts_without_weights():
    target = "transformers.MixtralModel(transformers.MixtralConfig(num_hidden_layers=2))"
    graph = traced(target, input="int64[1,8]", tracer="autograd")
    assert graph.device == "meta"
    assert flows(graph, "layers.0.mlp.experts", "layers.1.mlp.gate")


def test_training_mode_shows_auxiliary_heads():
    graph = traced("torchvision.models.googlenet", input="B,3,224,224", mode="train")
    assert labels(graph) == ["B×1000"] * 3
    assert flows(graph, "aux1", "output")


def test_a_checkpoint_is_loaded_on_the_cpu_or_refused(tmp_path):
    import transformers

    config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2, vocab_size=50)
    transformers.GPT2Model(config).save_pretrained(tmp_path)
    target = f"transformers.AutoModel.from_pretrained({str(tmp_path)!r})"
    graph = traced(target, input="int64[B,T]")
    assert (graph.device, labels(graph)[0]) == ("cpu", "B×T×8")
    with pytest.raises(TraceError, match="loads a checkpoint"):
        traced(target, input="int64[B,T]", max_memory=1000)
