"""Layer families, which decide a box's colour and which layers may share a box."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import takewhile

from sphinx_modelgraph.program.steps import Step

# family: (pattern for operation names, pattern for the words of a class name). First match wins.
_FAMILIES = {
    "attention": (r".*attention.*", r"^(?!.*\bblock\b).*\b(attention|attn|mha|mhsa)"),
    "recurrent": (r"(mkldnn_)?(lstm|gru|rnn).*", r"lstm|gru|rnn"),
    "conv": (r"(\w+_)?conv(olution|[123]d|_transpose[123]d)?", r"conv|convolution|deconv"),
    "norm": (
        r"(native_)?(batch|layer|group|instance|rms|local_response)_norm.*|normalize",
        r"norm|layernorm|rmsnorm|batchnorm|bn|grn",
    ),
    "resample": (
        r".*pool.*|interpolate|upsample.*|pixel_(un)?shuffle|grid_sample.*|roi_align",
        r"pool|pooling|upsample|downsample",
    ),
    "embedding": (r"embedding.*", r"embeddings?|embed"),
    "activation": (
        r"(leaky_|p|r)?relu6?|[gsc]?elu|silu|mish|glu|(log_|hard)?(sigmoid|tanh|swish)"
        r"|(log_)?softmax|softplus|softsign",
        r"activation|act|(leaky |p|r)?re ?lu|[gsc]?elu|si ?lu|swish|mish|sigmoid|tanh|softmax",
    ),
    "linear": (r"(bi)?linear|addmm|grouped_mm", r"linear|mlp|ffn|feed ?forward|ff"),
    "dropout": (r".*dropout.*|stochastic_depth", r"dropout|drop path|stochastic depth"),
}
_OPS = {family: re.compile(ops) for family, (ops, _) in _FAMILIES.items()}
_CLASSES = {family: re.compile(rf"\b(?:{words})\b") for family, (_, words) in _FAMILIES.items()}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

JUNCTIONS = {
    "add": "+",
    "sub": "−",
    "rsub": "−",
    "mul": "×",
    "div": "÷",
    "truediv": "÷",
    "cat": "concat",
    "concat": "concat",
    "concatenate": "concat",
    "hstack": "concat",
    "vstack": "concat",
    "stack": "stack",
}
_SIGNS = {"add": "+", "sub": "−", "mul": "×", "div": "÷"}


def junction_sign(step: Step) -> str:
    """The sign of an operation that is drawn as a junction, such as "+" or "concat"; else ""."""
    if step.kind == "join":
        return "stack" if step.name == "stack" else "concat"
    return _SIGNS.get(step.name, "")


@cache
def plain_name(op: str) -> str:
    """One spelling for an operation in all three tracers: "add_", "iadd" and "Add" are "add"."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", op).lower().strip("_")
    return name[1:] if name[:1] == "i" and name[1:] in JUNCTIONS else name


@cache
def family_of_op(op: str) -> str:
    """The family of an operation, or ""."""
    name = plain_name(op)
    return next((family for family, ops in _OPS.items() if ops.fullmatch(name)), "")


@cache
def family_of_class(*names: str) -> str:
    """The family that the first telling one of a class's name and its bases' suggests, or ""."""
    for name in names:
        words = " ".join(_WORD.findall(name)).lower()
        for family, pattern in _CLASSES.items():
            if pattern.search(words):
                return family
    return ""


def class_words(name: str) -> list[str]:
    """The words of a class's name: "Qwen3MoeMLP" is "Qwen3", "Moe" and "MLP"."""
    return re.findall(r"[A-Z]+(?![a-z])[^A-Za-z]*|[A-Z]?[^A-Z]+", name)


def shared_start(names: Sequence[Sequence[str]]) -> list[str]:
    """The words with which all of `names` begin."""
    columns = zip(*names, strict=False)
    return [words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns)]
