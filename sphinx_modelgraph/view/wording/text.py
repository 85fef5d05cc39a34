"""Numbers, shapes and settings as the short texts that labels and tables use."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from sphinx_modelgraph.graph import Fact, Result
from sphinx_modelgraph.typeset import Typeset, joined


@lru_cache(maxsize=1024)
def count_text(count: int, units: str = "kMBT") -> str:
    """Three significant digits: "25.6M"."""
    power = 0
    while count >= 999.5 * 1000**power and power < len(units):
        power += 1
    return f"{count / 1000**power:.3g}{units[power - 1]}" if power else str(count)


def parameters_text(count: int) -> str:
    """ "25.6M parameters"."""
    return f"{count_text(count)} parameter{'s' * (count != 1)}"


def cache_text(elements: int) -> str:
    """The size of so many 16-bit numbers: "128 KiB"."""
    size, unit = 2.0 * elements, "bytes"
    for larger in ("KiB", "MiB", "GiB"):
        if size >= 1024:
            size, unit = size / 1024, larger
    return f"{size:.{3 if size < 999.5 else 4}g} {unit}"


def flops_text(flops: int, unknown: bool = False) -> str:
    """A cost: "8.18 G", "8.18 G + ?" where a part of it is not known, or "?"."""
    text = count_text(flops, "kMGTPE")
    text = f"{text[:-1]} {text[-1]}" if text[-1].isalpha() else text
    return (f"{text} + ?" if flops else "?") if unknown else text


def plural(count: int, noun: str) -> str:
    """ "1 operation", "1,200 operations"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(words: Iterable[str], most: int = 4) -> str:
    """ "a, b and c"; past `most` words, "a, b, c and 5 more"."""
    unique = at_most(list(dict.fromkeys(words)), most, lead="")
    return joined(" and ", filter(None, [joined(", ", unique[:-1]), *unique[-1:]]))


def at_most(lines: Sequence[str], most: int, lead: str = "and ") -> tuple[str, ...]:
    """`lines`; or if they are more than `most`, the first few and then "and 5 more"."""
    if len(lines) <= most:
        return tuple(lines)
    return (*lines[: most - 1], f"{lead}{len(lines) - most + 1} more")


def printable(text: str) -> str:
    """`text` on one line, with control characters spelt out and mathematics as plain text."""
    if text.isprintable():
        return str(text)
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in re.sub(r"\s+", " ", text))


def shortened(text: str, most: int) -> str:
    """`text`, cut at the end if it is longer than `most`. Mathematics is never cut."""
    if len(text) <= most or isinstance(text, Typeset):
        return text
    return f"{text[: most - 1]}…"


def short_path(path: str, most: int) -> str:
    """The end of a dotted path, which says the most about it."""
    while len(path) > most and "." in (rest := path.removeprefix("…")):
        # Numbers alone would say nothing.
        if not re.search(r"[^\W\d]", shorter := rest.partition(".")[2]):
            break
        path = f"…{shorter}"
    return shortened(path, most + 12)


@lru_cache(maxsize=1024)
def shape_text(result: Result) -> str:
    """ "B×64×56×56", or the value of what is not a tensor."""
    if result.shape is None:
        return result.value or ""
    text = "×".join(result.labels) or "scalar"
    # The shape of a jagged tensor is that of its longest member.
    return f"jagged ≤{text}" if result.memory_format == "jagged" else text


def result_text(result: Result, details: Collection[str]) -> str:
    """A result with the details that the options ask for."""
    if result.shape is None:
        return shape_text(result)
    parts = {
        "shapes": shape_text(result),
        "dtype": result.dtype or "",
        "grad": "requires grad" if result.requires_grad else "no grad",
        "memory-format": result.memory_format,
    }
    return " ".join(text for detail, text in parts.items() if detail in details)


def settings_text(facts: Mapping[str, Fact], has_children: bool = False) -> str:
    """The few settings that tell one layer from another: "3×3 /2", "768→3072", "12 heads"."""
    if isinstance(heads := facts.get("heads"), int):
        return plural(heads, "head")
    if has_children:
        return ""
    for source, target in (
        ("in_features", "out_features"),
        ("num_embeddings", "embedding_dim"),
        ("input_size", "hidden_size"),
    ):
        if source in facts and target in facts:
            layers = facts.get("num_layers", 1)
            extras = [f"{layers} layers"] * (layers != 1)
            extras += ["bidirectional"] * bool(facts.get("bidirectional"))
            return ", ".join([f"{facts[source]}→{facts[target]}", *extras])
    if "kernel_size" in facts:
        return _kernel_text(facts)
    if "in_channels" in facts and "out_channels" in facts:
        return f"{facts['in_channels']}→{facts['out_channels']}"
    if "scale_factor" in facts:
        return f"scale {sizes_text(facts['scale_factor'], once=True)}"
    return f"p={sizes_text(facts['p'])}" if "p" in facts else ""


def _kernel_text(facts: Mapping[str, Fact]) -> str:
    kernel = sizes_text(facts["kernel_size"])
    words = [kernel if "×" in kernel else f"kernel {kernel}"]
    for name, mark in (("stride", "/"), ("dilation", "dilation ")):
        if (sizes := sizes_text(facts.get(name, 1), once=True)) != "1":
            words.append(mark + sizes)
    text = " ".join(words)
    if (groups := facts.get("groups", 1)) == 1:
        return text
    return f"{text} depthwise" if groups == facts.get("in_channels") else f"{text}, {groups} groups"


def sizes_text(fact: Fact, once: bool = False) -> str:
    """A setting's value: "3×3", or with `once` just "3" where all axes agree."""
    values = fact if isinstance(fact, tuple) else (fact,)
    if once and len(set(values)) == 1:
        values = values[:1]
    return "×".join(f"{value:g}" if isinstance(value, float) else str(value) for value in values)
