"""Compares a weightless trace's table with a real training step, and with fields from gradients.

Each model trains once whole, and once with the first half of its parameters frozen. The exit status
is 1 if a target is missed.
"""

import argparse
import csv
import sys
import warnings
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from fractions import Fraction
from typing import Any

import torch
import transformers
from torch import nn
from torchvision import models

from benchmarks.costs.oracles import gradient_field, training_step
from sphinx_modelgraph import Trace, trace

FLOPS_TOLERANCE, MEMORY_TOLERANCE = 0.01, 0.05
#: The smallest of each family. Larger ones repeat the same blocks.
_CLASSIFIERS = """alexnet convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_s googlenet
    inception_v3 maxvit_t mnasnet0_5 mobilenet_v2 mobilenet_v3_small regnet_x_400mf regnet_y_400mf
    resnet18 resnet50 resnext50_32x4d shufflenet_v2_x0_5 squeezenet1_1 swin_t swin_v2_t vgg11_bn
    vit_b_32 wide_resnet50_2"""
_TRANSFORMERS = "Bert GPT2 Llama Mistral Qwen3 Gemma2 GPTNeoX OPT T5 Bart"
_SMALL = {"hidden_size": 256, "num_hidden_layers": 3, "num_attention_heads": 4, "vocab_size": 1000}
_SMALL_IF_KNOWN = {"intermediate_size": 512, "num_key_value_heads": 2, "decoder_layers": 2}
#: A classifier, the module whose result is measured, and an input that is wider than its field.
_FIELDS = [
    ("vgg16", "features", 256),
    ("resnet50", "layer4", 544),
    ("resnet18", "layer3", 288),
    ("alexnet", "features", 288),
    ("densenet121", "features.denseblock2", 384),
    ("googlenet", "inception4b", 384),
    ("inception_v3", "Mixed_6b", 599),
    ("mobilenet_v2", "features", 608),
    ("shufflenet_v2_x0_5", "stage3", 448),
    ("squeezenet1_1", "features", 288),
    ("convnext_tiny", "features.3", 352),
    ("efficientnet_b0", "features.2", 128),
]


def _classifier(name: str) -> nn.Module:
    slow_start = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    return models.get_model(name, **slow_start)


def _transformer(name: str) -> nn.Module:
    kind = getattr(transformers, f"{name}Config")
    defaults = kind()
    sizes = _SMALL | {key: n for key, n in _SMALL_IF_KNOWN.items() if hasattr(defaults, key)}
    return getattr(transformers, f"{name}Model")(kind(**sizes, use_cache=False))


def _trained() -> Iterator[tuple[str, Callable[[], nn.Module], dict[str, Any]]]:
    for name in _CLASSIFIERS.split():
        size = 299 if name == "inception_v3" else 224
        yield name, lambda name=name: _classifier(name), {"x": torch.rand(2, 3, size, size)}
    for name in _TRANSFORMERS.split():
        inputs = ["input_ids", "decoder_input_ids"] if name in ("T5", "Bart") else ["input_ids"]
        tokens = {key: torch.randint(5, 1000, (2, 128)) for key in inputs}
        yield name, lambda name=name: _transformer(name), tokens


def _rows(traced: Trace, **options: Any) -> list[list[str]]:
    return list(csv.reader(traced.table("csv", **options).splitlines()))[1:]


def check_training(pattern: str) -> bool:
    print(f"{'Errors of':28} {'backward FLOPs':>15} {'by raw counter':>15} {'activations':>12}")
    misses = 0
    for name, build, inputs in _trained():
        if not fnmatchcase(name, pattern):
            continue
        model = build().train()
        args, kwargs = ((inputs["x"],), {}) if "x" in inputs else ((), inputs)
        for state in ("whole", "half frozen"):
            traced = trace(model, args, kwargs, mode="train")
            cells = _rows(traced, columns="backward-flops, activations")[-1][1:]
            flops, memory = (int(cell.removesuffix(" + ?")) for cell in cells)
            real = training_step(model, *args, **kwargs)
            errors = flops / real.backward_flops - 1, flops / real.counted_flops - 1
            off = memory / real.activations - 1
            is_met = abs(errors[0]) <= FLOPS_TOLERANCE and abs(off) <= MEMORY_TOLERANCE
            is_met &= "?" not in "".join(cells) and traced.graph.device == "meta"
            misses += not is_met
            figures = f"{errors[0]:15.2%} {errors[1]:15.2%} {off:12.2%}"
            print(f"{f'{name}, {state}':28} {figures}{'' if is_met else '  MISSED'}", flush=True)
            weights = list(model.parameters())
            for weight in weights[: len(weights) // 2]:
                weight.requires_grad_(False)
    return not misses


def check_fields(pattern: str) -> bool:
    misses = 0
    for name, path, size in _FIELDS:
        if fnmatchcase(name, pattern):
            model = _classifier(name)
            traced = trace(model, input="1,3,299,299" if "incep" in name else "1,3,224,224")
            *rows, _ = _rows(traced, focus=path, columns="receptive-field, stride")
            # A join of branches has no row, and sees as much as the widest of them.
            widths = [(field.rpartition("×")[2], stride) for _, field, stride in rows if field]
            field, stride = max(reversed(widths), key=lambda pair: (len(pair[0]), pair[0]))
            real, real_stride = gradient_field(model, (1, 3, 96, size), path)
            is_met = field == str(real) and real_stride in (None, Fraction(stride))
            misses += not is_met
            figures = f"{field} /{stride}; by gradients {real} /{real_stride}"
            print(f"{name} {path}: {figures}{'' if is_met else '  MISSED'}", flush=True)
    return not misses


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.costs", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="*", help="a glob, such as 'resnet*'")
    parser.add_argument("--only", choices=("training", "fields"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    checks = {"training": check_training, "fields": check_fields}
    chosen = [checks[arguments.only]] if arguments.only else checks.values()
    passed = [check(arguments.pattern) for check in chosen]
    return int(not all(passed))


sys.exit(main())
