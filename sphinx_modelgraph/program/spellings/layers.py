"""Readers of the operations behind torch's layers: convolution, pooling, norms and attention."""

from typing import Any

from sphinx_modelgraph.graph.arguments import UNKNOWN, Operand
from sphinx_modelgraph.program.spellings.calls import (
    CallFacts,
    Unreadable,
    axis_of,
    number,
    reads,
    sizes_of,
)
from sphinx_modelgraph.program.steps import (
    HELD,
    Attend,
    AttentionLayer,
    Normalize,
    Opaque,
    Reduce,
    Step,
    Window,
)

_FLOAT32_EPSILON = 2.0**-23


def _in_ranks(*stems: str) -> str:
    return " ".join(f"{stem}{rank}d" for stem in stems for rank in (1, 2, 3))


@reads(_in_ranks("conv"), "conv")
def _convolution(
    call: CallFacts,
    x: Any,
    weight: Any = None,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
    *,
    kernel_size: Any = None,
    is_transposed: bool = False,
) -> Step:
    kernel = sizes_of(kernel_size) if weight is None else call.shape(weight)[2:]
    rank = len(kernel)
    dilation = sizes_of(dilation, rank)
    if padding == "same":
        padding = tuple(gap * (size - 1) // 2 for gap, size in zip(dilation, kernel, strict=True))
    return Window(
        "conv",
        rank,
        kernel,
        sizes_of(stride, rank),
        dilation,
        sizes_of(0 if padding == "valid" else padding, rank),
        number(groups),
        is_transposed,
        HELD if weight is None else call.number_of(weight),
        call.optional(bias),
    )


@reads(_in_ranks("conv_transpose"), "conv")
def _transposed(
    call: CallFacts,
    x: Any,
    weight: Any = None,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: Any = 1,
    dilation: Any = 1,
    *,
    kernel_size: Any = None,
) -> Step:
    settings = stride, padding, dilation, groups
    return _convolution(
        call, x, weight, bias, *settings, kernel_size=kernel_size, is_transposed=True
    )


@reads("convolution", "conv")
def _kernel(call: CallFacts, *args: Any) -> Step:
    if len(args) < 9:
        raise Unreadable
    return _convolution(call, *args[:6], args[8], is_transposed=args[6] is True)


def _pooling(
    call: CallFacts, function: str, kernel: Any, stride: Any, padding: Any, gap: Any, up: Any
) -> Step:
    rank = int(call.name.removesuffix("_with_indices")[-2])
    kernel, gap, padding = (sizes_of(each, rank) for each in (kernel, gap, padding))
    stride = sizes_of(stride or kernel, rank)
    return Window(function, rank, kernel, stride, gap, padding, rounds_up=up is True)


@reads(_in_ranks("max_pool") + " max_pool2d_with_indices", "resample")
def _max_pool(
    call: CallFacts,
    x: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: Any = False,
    return_indices: Any = False,
) -> Step:
    return _pooling(call, "max", kernel_size, stride, padding, dilation, ceil_mode)


@reads(_in_ranks("avg_pool"), "resample")
def _mean_pool(
    call: CallFacts,
    x: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: Any = False,
    count_include_pad: Any = True,
    divisor_override: Any = None,
) -> Step:
    return _pooling(call, "mean", kernel_size, stride, padding, 1, ceil_mode)


@reads(_in_ranks("adaptive_avg_pool", "adaptive_max_pool"), "resample")
def _adaptive(
    call: CallFacts, x: Any, output_size: Any = None, return_indices: Any = False
) -> Step:
    rank, function = int(call.name[-2]), "mean" if "avg" in call.name else "max"
    if set(call.result[-rank:]) == {1} and len(call.results) == 1:
        return Reduce((function,), tuple(range(len(call.result)))[-rank:])
    return Window(function, rank)


@reads("interpolate", "resample")
def _interpolate(
    call: CallFacts,
    x: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: Any = "nearest",
    **_: Any,
) -> Step:
    if not isinstance(mode, str):
        raise Unreadable
    rank = len(call.shape(x)) - 2
    scale = scale_factor if isinstance(scale_factor, tuple) else (scale_factor,) * rank
    is_known = all(isinstance(factor, int | float) for factor in scale)
    return Window(mode, rank, scale=scale if is_known else ())


@reads("unfold", "")
def _unfold(call: CallFacts, x: Any, *args: Any, **kwargs: Any) -> Step:
    if call.is_method:
        settings = sizes_of((*args, *kwargs.values()), 3)
        return Opaque(axes=(axis_of(settings[0], len(call.shape(x))),), settings=settings[1:])
    given = dict(zip(("kernel_size", "dilation", "padding", "stride"), args, strict=False)) | kwargs
    defaults = {"kernel_size": None, "stride": 1, "dilation": 1, "padding": 0}
    kernel, stride, gap, padding = (sizes_of(given.get(*each), 2) for each in defaults.items())
    return Window("patches", 2, kernel, stride, gap, padding)


@reads("glu", "activation")
def _glu(call: CallFacts, x: Any, dim: Any = -1) -> Step:
    return Opaque(axes=(axis_of(dim, len(call.shape(x))),))


@reads("normalize", "norm")
def _unit_length(call: CallFacts, x: Any, p: Any = 2.0, dim: Any = 1, eps: Any = 1e-12) -> Step:
    return Opaque(axes=(axis_of(dim, len(call.shape(x))),), settings=(number(p), number(eps)))


@reads("layer_norm", "norm")
def _layer_norm(
    call: CallFacts,
    x: Any,
    normalized_shape: Any = None,
    weight: Any = None,
    bias: Any = None,
    eps: Any = 1e-5,
    cudnn_enable: Any = True,
) -> Step:
    axes = tuple(range(len(call.shape(x))))[-len(sizes_of(normalized_shape or 1)) :]
    return Normalize(axes, True, number(eps), 0, call.optional(weight), call.optional(bias))


@reads("rms_norm", "norm")
def _rms_norm(
    call: CallFacts, x: Any, normalized_shape: Any = None, weight: Any = None, eps: Any = None
) -> Step:
    axes = tuple(range(len(call.shape(x))))[-len(sizes_of(normalized_shape or 1)) :]
    return Normalize(axes, False, number(eps or _FLOAT32_EPSILON), 0, call.optional(weight))


@reads("group_norm", "norm")
def _group_norm(
    call: CallFacts, x: Any, num_groups: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Step:
    axes = tuple(range(1, len(call.shape(x))))
    return Normalize(
        axes, True, number(eps), number(num_groups), call.optional(weight), call.optional(bias)
    )


@reads("batch_norm instance_norm", "norm")
def _channel_norm(
    call: CallFacts,
    x: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    training: Any = False,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
    *,
    use_input_stats: Any = True,
) -> Step:
    affine = call.optional(weight), call.optional(bias)
    space = tuple(range(2, len(call.shape(x))))
    if call.name == "instance_norm" and use_input_stats:
        return Normalize(space, True, number(eps), 0, *affine)
    if call.name == "batch_norm" and training:
        return Normalize((0, *space), True, number(eps), 0, *affine)
    statistics = call.number_of(running_mean), call.number_of(running_var)
    return Normalize((), True, number(eps), 0, *affine, statistics)


@reads("scaled_dot_product_attention", "attention")
def _attention(
    call: CallFacts,
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: Any = 0.0,
    is_causal: Any = False,
    scale: Any = None,
    enable_gqa: Any = False,
) -> Step:
    if (query, key, value) != (Operand(0), Operand(1), Operand(2)):
        raise Unreadable
    if min(len(call.shape(each)) for each in (query, key, value)) < 2:
        raise Unreadable
    return Attend(call.optional(attn_mask), scale and number(scale), bool(number(is_causal)))


@reads("multi_head_attention_forward", "attention")
def _attention_layer(
    call: CallFacts,
    query: Any,
    key: Any,
    value: Any,
    *rest: Any,
    num_heads: Any = None,
    batch_first: Any = False,
    attn_mask: Any = None,
    is_causal: Any = False,
    **_: Any,
) -> Step:
    if num_heads is None:
        # The function takes a width, the heads, two weights, and then what it adds to the keys.
        num_heads, adds_keys = rest[1] if len(rest) > 1 else None, any(rest[4:7])
    else:
        attn_mask, adds_keys = attn_mask or (rest[2] if len(rest) > 2 else None), False
    if not min(len(call.shape(each)) for each in (query, key, value)) or not number(num_heads):
        raise Unreadable
    mask = attn_mask if attn_mask is UNKNOWN else call.optional(attn_mask)
    if mask is UNKNOWN and all(len(shape or ()) < 2 for shape in call.shapes[7:]):
        mask = None  # Beside its four weights it was given nothing that could be a mask.
    return AttentionLayer(num_heads, mask, is_causal is True, batch_first is True, adds_keys)
