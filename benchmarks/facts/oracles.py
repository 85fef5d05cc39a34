"""What a library says of its own models. Only this benchmark reads configs."""

import re
from contextlib import suppress
from typing import Any

from sphinx_modelgraph.graph import Graph

#: The facts that a module should have, by its path, or by the number of the layer that it is in.
Expected = dict[str | int, dict[str, Any]]

_HEADS = ("num_attention_heads_per_layer", "decoder_attention_heads", "num_decoder_attention_heads")
_EXPERTS = ("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts")
_ACTIVE = ("num_experts_per_tok", "num_experts_per_token", "moe_topk", "moe_k", "top_k_experts")
_WINDOWS = (
    *("sliding_window", "sliding_window_size", "attention_window_size"),
    *("local_attention_window", "window_size"),
)
_ATTENDING = re.compile(r"^(?!linear).*(attention|hybrid)|^(local|global)$")


class OneOf(tuple):
    """Values that all say the same."""


def language_model(name: str) -> Expected:
    """For each layer of a causal language model of transformers, what its default config says."""
    from transformers import AutoConfig

    config = AutoConfig.for_model(name).get_text_config(decoder=True)
    count = _first(config, 0, "decoder_layers", "num_decoder_layers", "num_hidden_layers") or 0
    return {layer: _layer(config, layer) for layer in range(count)}


def _first(config: Any, layer: int, *names: str) -> Any:
    """The first of these settings that the config has. A list holds one value for each layer."""
    for name in names:
        value = None
        with suppress(AttributeError, RuntimeError):  # It may differ from layer to layer.
            value = getattr(config, name)
        if isinstance(value, list | tuple):
            value = value[layer] if layer < len(value) else None
        if value:
            return value
    return None


def _layer(config: Any, layer: int) -> dict[str, Any]:
    with suppress(AttributeError, LookupError, TypeError):
        config = config.per_layer_config[layer]
    kind = _first(config, layer, "layer_types", "attention_layers", "layers_block_type")
    # Compressed layers have a sliding window too, beside their summaries of earlier tokens.
    is_local = kind is None or "sliding" in kind or "compressed" in kind or kind == "local"
    prefix = ["swa_"] if is_local else []
    names = [f"{start}num_attention_heads" for start in prefix]
    heads = _first(config, layer, *_HEADS, *names, "num_attention_heads")
    names = [f"{start}num_key_value_heads" for start in prefix]
    kv_heads = _first(config, layer, *names, "num_key_value_heads") or heads
    expected = {}
    if heads and kind != "linear_attention":
        expected = {
            "heads": heads,
            "kv_heads": 1 if _first(config, layer, "multi_query") else kv_heads,
            "window": _first(config, layer, *_WINDOWS) if is_local else None,
            "attends": bool(kind and _ATTENDING.search(kind)),
        }
    if kind == "indexed_attention":
        # An indexer picks the keys, so the layer has no window and does not see all keys either.
        expected.pop("window", None)
    experts, active = _first(config, layer, *_EXPERTS), _first(config, layer, *_ACTIVE)
    if experts and active and experts > 1:
        expected |= {"experts": experts, "active": active}
    return expected


def vision_transformer(target: str, graph: Graph) -> Expected:
    """timm has no configs, so this reads each innermost module that has `num_heads`."""
    import timm
    import torch

    with torch.device("meta"):
        model = timm.create_model(target.split("'")[1])
    modules = dict(model.named_modules())
    ran = {call.module for call in graph.calls}
    paths = [p for p, m in modules.items() if type(getattr(m, "num_heads", None)) is int]
    batch = next(node.outputs[0].shape[0] for node in graph.nodes if node.kind == "input")
    softmaxes = {
        node.module: node.outputs[0].shape
        for node in graph.nodes
        if node.op in ("softmax", "scaled_dot_product_attention")
    }
    expected: Expected = {}
    for path in paths:
        is_innermost = not any(other.startswith(f"{path}.") for other in paths)
        shapes = [s for inner, s in softmaxes.items() if f"{inner}.".startswith(f"{path}.")]
        if path and path in ran and is_innermost and shapes:
            heads = modules[path].num_heads
            kv_heads = getattr(modules[path], "num_kv_heads", heads)
            expected[path] = {"heads": heads, "kv_heads": kv_heads, "attends": True}
            window = _window_of(modules, path)
            if len(shapes[0]) == 4 and shapes[0][0] == batch:
                # A window that holds the whole image may be stated either way.
                expected[path]["window"] = OneOf((None, window))
            elif window:
                expected[path]["window"] = window
    return expected


def _window_of(modules: dict[str, Any], path: str) -> int | None:
    """The number of pixels in the window that a module or its block names."""
    for holder in (path, path.rpartition(".")[0]):
        names = ("window_size", "ws")
        size = next(filter(None, (getattr(modules[holder], name, None) for name in names)), None)
        if isinstance(size, tuple | list):
            return size[0] * size[1]
        if size:
            return size * size
    return None
