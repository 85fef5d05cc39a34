"""torch's operations under one name each, and their arguments read back from a trace's text."""

import re
from functools import cache
from typing import NamedTuple

from sphinx_modelgraph.analysis.families import plain_name


def words(text: str) -> frozenset[str]:
    """The set of the words in `text`."""
    return frozenset(text.split())


RESHAPES = words(
    "view view_as reshape reshape_as flatten unflatten permute transpose t m_t swapaxes swapdims"
    " movedim moveaxis squeeze unsqueeze rearrange ravel view_as_real view_as_complex"
)
COPIES = words(
    "to type type_as float half double bfloat16 long int bool cpu cuda to_copy as_subclass"
    " as_tensor clone detach data alias identity contiguous copy dropout stochastic_depth"
)
REPEATS = words("expand expand_as broadcast_to repeat tile repeat_interleave")
SLICES = words("getitem slice select narrow split split_with_sizes tensor_split chunk unbind")
#: Operations that move values about and compute none.
MOVES = RESHAPES | COPIES | REPEATS | SLICES | words("pad roll setitem unfold")
JOINS = words("cat stack")
PRODUCTS = words("matmul einsum baddbmm addmm grouped_mm")
CONVOLUTIONS = words("conv1d conv2d conv3d convolution")
NORMS = words("layer_norm rms_norm group_norm batch_norm instance_norm normalize")
ACTIVATIONS = {
    name.lower(): name
    for name in words(
        "ReLU ReLU6 PReLU RReLU GELU SiLU ELU SELU CELU GLU Mish Sigmoid Tanh Hardswish"
        " Hardsigmoid Hardtanh Softplus Softsign"
    )
} | {"leaky_relu": "LeakyReLU"}

_SPELLINGS = {
    spelling: name
    for name, spellings in {
        "matmul": "mm bmm rmatmul",
        "add": "radd",
        "sub": "subtract",
        "mul": "multiply rmul",
        "div": "truediv true_divide divide",
        "rdiv": "rtruediv",
        "neg": "negative",
        "pow": "ipow",
        "cat": "concat concatenate",
        "clamp": "clip",
        "sigmoid": "expit special_expit",
        "erf": "special_erf",
        "softmax": "special_softmax safe_softmax",
        "norm": "linalg_norm linalg_vector_norm vector_norm",
        "dropout": "dropout1d dropout2d dropout3d alpha_dropout",
        "batch_norm": "batch_norm1d batch_norm2d batch_norm3d sync_batch_norm",
        "linear": "lazy_linear non_dynamically_quantizable_linear",
        "multi_head_attention_forward": "multihead_attention",
        "rms_norm": "rmsnorm",
        # fx names a layer by its class.
        "relu": "re_lu",
        "relu6": "re_lu6",
        "prelu": "pre_lu",
        "leaky_relu": "leaky_re_lu",
        "silu": "si_lu",
    }.items()
    for spelling in spellings.split()
}
_PART = re.compile(r"'[^']*'|[\[(]|[\])]|,|[^'\[\](),]+")
_KEYWORD = re.compile(r"(\w+)=(.*)", re.DOTALL)
_NUMBER = re.compile(r"-?(?:inf|\d+\.?\d*(?:e[-+]?\d+)?)")


@cache
def common_name(op: str) -> str:
    """One name for all spellings of an operation: "bmm" and "__matmul__" are "matmul"."""
    name = plain_name(op)
    return _SPELLINGS.get(name, name)


class CallText(NamedTuple):
    """The arguments of an operation that are not tensors, each as text."""

    positional: tuple[str, ...]
    keywords: dict[str, str]

    def get(self, keyword: str, position: int | None = 0) -> str:
        """An argument that may have been given either way, or ""."""
        if keyword in self.keywords or position is None:
            return self.keywords.get(keyword, "")
        return self.positional[position] if position < len(self.positional) else ""

    def numbers(self, keyword: str, position: int | None = 0) -> list[float]:
        """The numbers in an argument, such as both of `dim=(2, 3)`."""
        text = self.get(keyword, position)
        return [] if "torch." in text else [float(found) for found in _NUMBER.findall(text)]

    def number(self, keyword: str, position: int | None = 0) -> float | None:
        """An argument that is one number."""
        text = self.get(keyword, position)
        return float(text) if _NUMBER.fullmatch(text) else None


@cache
def read_call(text: str, has_names: bool = False) -> CallText:
    """Split "2, dim=(0, 1)" at its outer commas. With `has_names`, tensors stand in it by name."""
    parts, depth = [""], 0
    for part in _PART.findall(text):
        depth += (part in "[(") - (part in "])")
        if part == "," and not depth:
            parts.append("")
        else:
            parts[-1] += part
    positional, keywords = [], {}
    for part in filter(None, map(str.strip, parts)):
        if match := _KEYWORD.fullmatch(part):
            keywords[match[1]] = match[2]
        elif not (has_names and part.isidentifier() and part not in ("None", "True", "False")):
            positional.append(part)
    return CallText(tuple(positional), keywords)
