"""The settings in a box, and the lines that say what it computes."""

import re
from collections.abc import Container, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sphinx_modelgraph.graph import Fact
from sphinx_modelgraph.program.steps import Step, Window
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.operands import Operands
from sphinx_modelgraph.view.wording.patterns import values_text, where_text
from sphinx_modelgraph.view.wording.text import listed, settings_text
from sphinx_modelgraph.view.wording.titles import is_torch_layer, title_of


class BoxSettings(NamedTuple):
    """What stands beside a box's title, and the lines below it."""

    beside: str = ""
    lines: tuple[str, ...] = ()


def settings_of(item: Item, operands: Operands) -> BoxSettings:
    """The settings of an item. Where it stands for several, each says which of them have it."""
    members = item.twins or (item.parts if item.is_fold and not item.mechanism else ())
    if not members:
        return _own_settings(item, operands)
    title = item.mechanism.title if item.mechanism else ""
    is_other = [bool(m.mechanism and m.mechanism.title != title) for m in item.twins]
    if any(is_other):
        return _with_stand_in(item, is_other, operands)
    examples = {member.exact: member for member in members}
    found = {exact: settings_of(member, operands) for exact, member in examples.items()}
    each = [found[member.exact] for member in members]
    # A shut fold tells how its members differ in its remarks.
    if not item.twins:
        return _common(list(found.values()))
    parts = (part for member in examples.values() for part in (member, *member.parts))
    return _merged(each, {word for p in parts if p.mechanism for word in p.mechanism.unsettled})


def _with_stand_in(item: Item, is_other: list[bool], operands: Operands) -> BoxSettings:
    """The settings of most twins, and a last line for the few that are something else."""
    usual = [twin for twin, other in zip(item.twins, is_other, strict=True) if not other]
    other = item.twins[is_other.index(True)].mechanism
    assert other
    beside, lines = settings_of(replace(item, twins=usual), operands)
    what = ", ".join([other.title, *other.lines[:1]])
    return BoxSettings(beside, (*lines, f"{where_text(is_other).removeprefix('only ')}: {what}"))


def _common(each: Sequence[BoxSettings]) -> BoxSettings:
    """What all have. Of "3×3 dilation 12" and "3×3 dilation 24", that is "3×3"."""
    besides = {settings.beside for settings in each}
    kernels = {match[0] if (match := re.match(r"\d+(×\d+)+", text)) else "" for text in besides}
    beside = next((found.pop() for found in (besides, kernels) if len(found) == 1), "")
    lines = (line for line in each[0].lines if all(line in other.lines for other in each))
    return BoxSettings(beside, tuple(lines))


def _merged(each: Sequence[BoxSettings], unsettled: Container[str]) -> BoxSettings:
    """What all have, and then what only some have, unless the others may have it too."""
    besides = [settings.beside for settings in each]
    lines = [line for line in each[0].lines if all(line in other.lines for other in each)]
    if len(set(besides)) > 2:
        lines.insert(0, values_text([beside or "none" for beside in besides]))
        besides = [""] * len(each)
    beside = [p for p in besides[0].split(", ") if all(p in b.split(", ") for b in besides)]
    phrases = [
        [p for text in (own, *settings.lines) if text not in lines for p in text.split(", ")]
        for own, settings in zip(besides, each, strict=True)
    ]
    presence = {
        p: [p in own for own in phrases] for some in phrases for p in some if p not in beside
    }
    lines += (
        p if all(has) else f"{p} {where_text(has)}"
        for p, has in presence.items()
        if p and (all(has) or p not in unsettled)
    )
    return BoxSettings(", ".join(beside), tuple(lines))


def _own_settings(item: Item, operands: Operands) -> BoxSettings:
    if item.mechanism:
        lines = item.mechanism.lines
        if is_torch_layer(item) and not title_of(item, operands.plumbing)[0].text.startswith(
            item.type
        ):
            # A convolution that is titled as a patch embedding still says what it is.
            lines = (" ".join([item.type, *lines[:1]]), *lines[1:])
        return BoxSettings(item.mechanism.settings, (*lines, *_other_layers(item)))
    if item.is_row:
        parts = [_own_settings(part, operands) for part in item.parts]
        lines = tuple(line for part in parts for line in part.lines)
        return BoxSettings(next((part.beside for part in parts if part.beside), ""), lines)
    if item.is_op:
        op = item.ops[0]
        return BoxSettings(_pooling_text(operands.flow.program.steps[op]) or operands.operation(op))
    inner = [part for part in item.parts if part.mechanism and part.mechanism.is_telling]
    if item.is_block and len(inner) == 1 and inner[0].family == item.family:
        # A block of attention that does a little more than its mechanism has its settings too.
        return _own_settings(inner[0], operands)
    if item.scope is None or (item.is_block and item.family != "attention"):
        return BoxSettings()
    module = item.scope.module
    facts = dict(module.facts)
    axes = re.search(r"([23])d$", module.type)
    if axes and isinstance(kernel := facts.get("kernel_size"), int):
        facts["kernel_size"] = (kernel,) * int(axes[1])
    if item.family != "dropout":
        facts.pop("p", None)
    if item.is_block:
        return BoxSettings(settings_text(facts, has_children=True))
    return BoxSettings(settings_text(facts), operands.computed_weights(item))


def _other_layers(item: Item) -> list[str]:
    """A line for the layers that a mechanism's module runs beside it, such as a table of biases."""
    own = set(item.mechanism.ops if item.mechanism else item.ops)
    others = (part for part in item.parts if part.path and own.isdisjoint(part.ops))
    names = listed((part.path.removeprefix(f"{item.path}.") for part in others), 2)
    return [f"with {names}"] if names else []


def _pooling_text(step: Step) -> str:
    """The settings of a function such as `max_pool2d`, in the words that its layer would have."""
    if not (isinstance(step, Window) and step.kernel and step.function in ("max", "mean")):
        return ""
    facts: dict[str, Fact] = {
        "kernel_size": step.kernel,
        "stride": step.stride,
        "dilation": step.dilation,
    }
    return settings_text(facts)
