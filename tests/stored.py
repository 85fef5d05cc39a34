"""Stored traces of real models, so that tests of views and layouts need no torch.

After a change to the tracer, `python -m tests.stored` makes them again.
"""

import gzip
from functools import cache
from pathlib import Path

from sphinx_modelgraph import Trace

FOLDER = Path(__file__).with_name("traces")
#: The model of the zoo that each trace is of.
MODELS = {
    "basicunet": "monai.basicunet",
    "diffusion_unet": "diffusers.unet",
    "fasterrcnn": "detection.fasterrcnn_resnet50_fpn",
    "fpn": "smp.fpn",
    "googlenet": "classification.googlenet",
    "hrnet": "timm.hrnet",
    "llama_405b": "transformers.llama_405b",
    "llama_7b": "transformers.llama",
    "recursive_unet": "monai.unet",
    "resnet152": "classification.resnet152",
    "resnet50": "classification.resnet50",
    "swin_t": "classification.swin_t",
    "transformer": "local.transformer",
    "unet": "local.unet",
    "unetr": "monai.unetr",
}
_LAYERS = "transformers.{0}ForCausalLM(transformers.{1}Config(num_hidden_layers={2}))"
_TOWER = "{'num_hidden_layers': 3}"
_SEGMENTER = "segmentation_models_pytorch.{}('resnet18', encoder_weights=None)"
#: These have fewer layers than in the zoo, which keeps the tests quick.
SHORTENED = {
    "clip": (
        "transformers.CLIPModel(transformers.CLIPConfig("
        f"text_config={_TOWER}, vision_config={_TOWER}))",
        "int64[N,T], pixel_values=float[B,3,224,224]",
    ),
    "deeplabv3plus": (_SEGMENTER.format("DeepLabV3Plus"), "B,3,256,256"),
    "deepseek_v3": (_LAYERS.format("DeepseekV3", "DeepseekV3", 16), "int64[B,T]"),
    "gemma3": (_LAYERS.format("Gemma3", "Gemma3Text", 12), "int64[B,T]"),
    "mixtral": (_LAYERS.format("Mixtral", "Mixtral", 4), "int64[B,T]"),
    "qwen3_next": (_LAYERS.format("Qwen3Next", "Qwen3Next", 8), "int64[B,T]"),
    "unetplusplus": (_SEGMENTER.format("UnetPlusPlus"), "B,3,256,256"),
}


@cache
def stored(name):
    """The trace in `traces/NAME.json.gz`."""
    return Trace.from_json(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()))


if __name__ == "__main__":
    from benchmarks.zoo.catalogue import entries
    from sphinx_modelgraph.graph import to_json
    from sphinx_modelgraph.request import make_request, parse_options
    from sphinx_modelgraph.tracing import trace_request

    zoo = dict(entries(*MODELS.values()))
    requests = {name: zoo[model] for name, model in MODELS.items()}
    for name, (target, shapes) in SHORTENED.items():
        requests[name] = make_request(parse_options({"input": shapes}), target=target)
    for name, request in requests.items():
        text = to_json(trace_request(request))
        (FOLDER / f"{name}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
