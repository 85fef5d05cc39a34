"""Layer families, which decide a box's colour and which layers may share a box."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import takewhile

from sphinx_modelgraph.program.spellings import canonical_name, kind_of
from sphinx_modelgraph.program.steps import Step

# For each family, a pattern for the words of a class's name. The first match wins.
_FAMILIES = {
    "attention": r"^(?!.*\bblock\b).*\b(attention|attn|mha|mhsa)",
    "recurrent": r"lstm|gru|rnn",
    "conv": r"conv|convolution|deconv",
    "norm": r"norm|layernorm|rmsnorm|batchnorm|bn|grn",
    "resample": r"pool|pooling|upsample|downsample",
    "embedding": r"embeddings?|embed",
    "activation": (
        r"activation|act|(leaky |p|r)?re ?lu|[gsc]?elu|si ?lu|swish|mish|sigmoid|tanh|softmax"
    ),
    "linear": r"linear|mlp|ffn|feed ?forward|ff",
    "dropout": r"dropout|drop path|stochastic depth",
}
_CLASSES = {family: re.compile(rf"\b(?:{words})\b") for family, words in _FAMILIES.items()}
_LINEAR = ("linear", "bilinear", "addmm", "grouped_mm")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SIGNS = {"add": "+", "sub": "−", "mul": "×", "div": "÷"}


def junction_sign(step: Step) -> str:
    """The sign of an operation that is drawn as a junction, such as "+" or "concat"; else ""."""
    if step.kind == "join":
        return "stack" if step.name == "stack" else "concat"
    return _SIGNS.get(step.name, "")


@cache
def family_of_op(op: str) -> str:
    """The family of an operation, or "". As a rule it is the operation's kind in the Program."""
    name, kind = canonical_name(op), kind_of(op)
    if name in _LINEAR:
        return "linear"
    if name.startswith("embedding"):
        return "embedding"
    if kind == "softmax":
        return "activation"
    return kind if kind in _FAMILIES else ""


@cache
def family_of_class(*names: str) -> str:
    """The family that the first telling one of a class's name and its bases' suggests, or ""."""
    for name in names:
        words = " ".join(_WORD.findall(name)).lower()
        for family, pattern in _CLASSES.items():
            if pattern.search(words):
                return family
    return ""


@cache
def class_words(name: str) -> tuple[str, ...]:
    """The words of a class's name: "Qwen3MoeMLP" is "Qwen3", "Moe" and "MLP"."""
    return tuple(re.findall(r"[A-Z]+(?![a-z])[^A-Za-z]*|[A-Z]?[^A-Z]+", name))


def shared_start(names: Sequence[Sequence[str]]) -> list[str]:
    """The words with which all of `names` begin."""
    columns = zip(*names, strict=False)
    return [words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns)]
