"""The processor time of tracing: what named axes add, and what the language models take."""

import gc
import pkgutil
import re
import sys
import time
import warnings
from contextlib import suppress
from multiprocessing import get_context
from statistics import median

import torch._dynamo  # noqa: F401  Meta kernels import it at their first use.

from benchmarks.speed.commands import in_imports
from benchmarks.speed.report import Target, print_table
from benchmarks.zoo.catalogue import entries
from sphinx_modelgraph import ModelGraphError, trace

_LLAMA = "transformers.LlamaForCausalLM(transformers.LlamaConfig())"
#: A model's name and target, an input with named axes, and the same input in numbers.
_AXES = (
    ("Llama", _LLAMA, "int64[B,T]", "int64[2,16]"),
    ("ResNet-50", "torchvision.models.resnet50", "B,3,H,W", "2,3,224,224"),
)
_AXES_LIMIT = 2.5
_REPEATS = 5
#: With --quick, one language model in this many is traced.
_SAMPLE_STEP = 8
_SLOWEST = 5


def time_named_axes() -> list[Target]:
    """A trace with named axes against one with numbers."""
    rows, targets = [], []
    for name, target, named, plain in _AXES:
        rounds = [[_seconds(target, text) for text in (plain, named)] for _ in range(_REPEATS)]
        without, with_names = map(median, zip(*rounds, strict=True))
        ratio = with_names / without
        rows.append((f"{name}, {named}", f"{without:.2f}", f"{with_names:.2f}", f"{ratio:.1f}"))
        goal = f"{name}: named axes cost at most {_AXES_LIMIT}×"
        targets.append(Target(goal, f"{ratio:.1f}×", ratio <= _AXES_LIMIT))
    print_table("Named axes", [("", "Plain s", "Named s", "Ratio"), *rows])
    return targets


def time_language_models(quick: bool) -> list[Target]:
    """Every causal language model of transformers that can be traced."""
    seconds = {}
    for name, request in list(entries("causal"))[:: _SAMPLE_STEP if quick else 1]:
        print(f"Timing {name}", file=sys.stderr, flush=True)
        with suppress(ModelGraphError):
            seconds[name] = _seconds(request.target, request.input)
    slowest = sorted(seconds.items(), key=lambda item: -item[1])[:_SLOWEST]
    lines = [(f"All {len(seconds)}", sum(seconds.values())), ("Median", median(seconds.values()))]
    rows = [(name, f"{took:.1f}") for name, took in (*lines, *slowest)]
    print_table("Language models", [("", "Seconds"), *rows])
    return [Target(f"Tracing {len(seconds)} language models", in_imports(sum(seconds.values())))]


def _seconds(target: str, text: str) -> float:
    """The time of one trace after its imports, in a fork, so that it leaves nothing in a cache."""
    trace("torch.nn.Linear(2, 2)", input="B,2")
    for name in re.findall(r"[a-z]\w+(?:\.\w+)+", target):
        with suppress(ImportError, AttributeError):
            pkgutil.resolve_name(name)
    gc.collect()
    gc.freeze()
    with get_context("fork").Pool(1) as child:
        return child.apply(_timed, (target, text))


def _timed(target: str, text: str) -> float:
    warnings.simplefilter("ignore")
    start = time.process_time()
    trace(target, input=text)
    return time.process_time() - start
