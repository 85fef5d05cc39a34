"""Checks of the settings that a box or a row states for its layers."""

import re
from collections.abc import Callable, Iterator

from sphinx_modelgraph.graph import Module


def _sizes(module: Module, name: str, default: int | None = None) -> set[str]:
    """The ways to write a setting: "3×3", and "3" where all its sizes agree."""
    value = module.facts.get(name, default)
    sizes = [f"{v:g}" for v in (value if isinstance(value, tuple) else [value]) if v is not None]
    if len(set(sizes)) != 1:
        return {"×".join(sizes)}
    counts = (1, len(sizes)) if isinstance(value, tuple) else (1, 2, 3)
    return {"×".join(sizes[:1] * count) for count in counts}


def _maps(module: Module, source: str, target: str) -> bool:
    pairs = (
        ("in_features", "out_features"),
        ("num_embeddings", "embedding_dim"),
        ("input_size", "hidden_size"),
        ("in_channels", "out_channels"),
    )
    return any(source in _sizes(module, a) and target in _sizes(module, b) for a, b in pairs)


# A phrase, the facts that a module must have for it to apply, and its test.
_PHRASES: tuple[tuple[str, str, Callable[..., bool]], ...] = (
    (
        r"(?:^|kernel )(\d+(?:×\d+)+|(?<=kernel )\d+)",
        "kernel_size",
        lambda m, size: size in _sizes(m, "kernel_size"),
    ),
    (r" /([\d×]+)", "kernel_size", lambda m, size: size in _sizes(m, "stride", 1)),
    (r"dilation ([\d×]+)(?![\d,])", "kernel_size", lambda m, n: n in _sizes(m, "dilation", 1)),
    (r"(\d+) groups", "kernel_size", lambda m, n: n in _sizes(m, "groups")),
    ("depthwise", "kernel_size", lambda m: m.facts.get("groups") == m.facts.get("in_channels")),
    (r"^(\d+)→(\d+)(?![\d→])", "in_features num_embeddings input_size in_channels", _maps),
    (r"(\d+) layers", "input_size", lambda m, n: n in _sizes(m, "num_layers")),
    ("bidirectional", "input_size", lambda m: bool(m.facts.get("bidirectional"))),
    (r"scale ([\d.×]+)", "scale_factor", lambda m, n: n in _sizes(m, "scale_factor")),
    (r"\bp=([\d.]+)", "p", lambda m, p: p in _sizes(m, "p")),
)


def layer_settings(text: str, layers: list[list[Module]]) -> Iterator[tuple[str, bool]]:
    """Each setting in `text`, and whether all the layers that it is about have it.

    `layers` holds the modules of each class in the title. A setting is about the first class to
    which it applies.
    """
    for pattern, facts, holds in _PHRASES:
        if found := re.search(pattern, text):
            concerned = (
                modules
                for modules in layers
                if modules and not modules[0].facts.keys().isdisjoint(facts.split())
            )
            if modules := next(concerned, None):
                yield found[0], all(holds(module, *found.groups()) for module in modules)
