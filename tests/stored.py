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
    "clip": "transformers.clip",
    "deeplabv3plus": "smp.deeplabv3plus",
    "deepseek_v3": "causal.deepseek_v3",
    "diffusion_unet": "diffusers.unet",
    "fasterrcnn": "detection.fasterrcnn_resnet50_fpn",
    "fpn": "smp.fpn",
    "gemma3": "causal.gemma3_text",
    "googlenet": "classification.googlenet",
    "hrnet": "timm.hrnet",
    "llama_405b": "transformers.llama_405b",
    "llama_7b": "transformers.llama",
    "mixtral": "transformers.mixtral",
    "qwen3_next": "causal.qwen3_next",
    "recursive_unet": "monai.unet",
    "resnet152": "classification.resnet152",
    "resnet50": "classification.resnet50",
    "swin_t": "classification.swin_t",
    "transformer": "local.transformer",
    "unet": "local.unet",
    "unetplusplus": "smp.unetplusplus",
    "unetr": "monai.unetr",
}


@cache
def stored(name):
    """The trace in `traces/NAME.json.gz`."""
    return Trace.from_json(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()))


if __name__ == "__main__":
    from benchmarks.zoo.catalogue import entries
    from sphinx_modelgraph.graph import to_json
    from sphinx_modelgraph.tracing import trace_request

    requests = dict(entries(*MODELS.values()))
    for name, model in MODELS.items():
        text = to_json(trace_request(requests[model]))
        (FOLDER / f"{name}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
