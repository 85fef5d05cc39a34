"""How the members of a fold differ, so that the fold never claims more than is true."""

import re
from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from sphinx_modelgraph.analysis.axes import AxisRoles
from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.analysis.families import junction_sign
from sphinx_modelgraph.analysis.plumbing import Content
from sphinx_modelgraph.graph import Module
from sphinx_modelgraph.view.simplify.items import Item, commonest
from sphinx_modelgraph.view.simplify.paths import without_indices
from sphinx_modelgraph.view.wording.patterns import values_text, where_text
from sphinx_modelgraph.view.wording.stacks import stack_patterns
from sphinx_modelgraph.view.wording.text import listed, sizes_text

_CONCAT = "a concat"
_SUMS = _SKIP, _BIAS = "a skip connection", "a mask or bias"
#: The settings whose values are listed where members differ in them, and their names.
_LISTED = {
    "dilation": "dilation",
    "kernel_size": "kernel",
    "output_size": "pooled to",
    "scale_factor": "scale",
    "stride": "stride",
}
_PLURALS = {"is": "are", "has": "have", "adds": "add", "lacks": "lack"}
# In characters: a longer phrase goes below the panel.
_LONGEST_REMARK = 38


class Difference(NamedTuple):
    """Remarks for the box, and the end of a sentence for the panel's notes."""

    remarks: tuple[str, ...] = ()
    explanation: str = ""


def difference(
    members: Sequence[Item], costs: Costs, axes: AxisRoles, is_parallel: bool = False
) -> Difference:
    """What sets some of `members` apart; nothing if they are all the same."""
    exacts = [member.exact for member in members]
    if len(set(exacts)) == 1:
        return Difference()
    shrinking = [_downsamples(member, axes) for member in members]
    if not is_parallel and shrinking[0] and not any(shrinking[1:]):
        rest = difference(members[1:], costs, axes)
        return Difference(
            ("first downsamples", *(stack_patterns(members) or _about_the_rest(rest)))
        )
    if lines := stack_patterns(members) or _setting_lists(members):
        return Difference(tuple(lines))
    usual = commonest(members)
    contrasts = [_contrast(member, usual, costs) for member in members]
    alike = [member for member, contrast in zip(members, contrasts, strict=True) if not contrast]
    sizes = _size_remarks(alike, costs, is_parallel)
    kinds = set(contrasts) - {""}
    if not kinds or (kinds == {f"lacks {_CONCAT}"} and not any(contrasts[1:])):
        # The first layer of a dense block has only one tensor to join.
        return Difference(sizes)
    presence = [bool(contrast) for contrast in contrasts]
    how = kinds.pop() if len(kinds) == 1 else "is built differently"
    if len(remark := _statement(presence, how)) <= _LONGEST_REMARK:
        return Difference((remark, *sizes))
    remark = _statement(presence, "is built differently")
    return Difference(
        (remark, *sizes), re.sub("^(first|last)", r"the \1", _statement(presence, how))
    )


def _about_the_rest(rest: Difference) -> list[str]:
    """Remarks on all members but the first, which must not seem to count from the first."""
    is_counting = any("first" in remark or ", " in remark for remark in rest.remarks)
    return ["the others vary"] if is_counting else list(rest.remarks)


def _statement(presence: Sequence[bool], predicate: str) -> str:
    """That some members do what `predicate` says of one: "first adds se", "3 of 8 add se"."""
    who = re.sub("^(only )?in (the )?", "", where_text(presence))
    if sum(presence) > 1 and not who.startswith("1 "):
        predicate = re.sub(
            rf"\b({'|'.join(_PLURALS)})\b", lambda verb: _PLURALS[verb[0]], predicate
        )
    return f"{who} {predicate}"


def _resizes(odd: Item, usual: Item, costs: Costs) -> str:
    """How `odd` changes the shape that it takes, if `usual` takes another shape than it."""
    (taken, given), (usually_taken, usually_given) = _shapes(odd, costs), _shapes(usual, costs)
    if taken == usually_taken or not given == usually_taken == usually_given:
        return ""
    axes = sum(a != b for a, b in zip(taken, given, strict=False))
    return "resizes" if axes != 1 else "widens" if sum(taken) < sum(given) else "narrows"


def _size_remarks(members: Sequence[Item], costs: Costs, is_parallel: bool) -> tuple[str, ...]:
    """How members of one structure differ."""
    exacts = [member.exact for member in members]
    if len(set(exacts)) == 1:
        return ()
    if len(set(exacts[1:])) == 1 and (verb := _resizes(members[0], members[1], costs)):
        # That the first of several layers sets the width goes without saying.
        return (f"first {verb}",) if members[0].is_block or verb == "resizes" else ()
    sizes = [costs.parameters(member) for member in members]
    if len(set(sizes)) == 1 and len({_shapes(member, costs) for member in members}) == 1:
        if len({frozenset(costs.weights(member)) for member in members}) == 1 and sizes[0]:
            # The same layers, called again on the next piece of the data.
            return ()
        if len({tuple(_settings(member)) for member in members}) == 1:
            is_odd = [exact != commonest(members).exact for exact in exacts]
            is_reshaped = len({_reshapes(member, costs) for member in members}) > 1
            how = "has other reshapes" if is_reshaped else "is wired differently"
            return (_statement(is_odd, how),)
        return ("constants vary",) if _have_same_layers(members) else ("settings vary",)
    grows = sizes == sorted(sizes) and sizes[0] < sizes[-1] and not is_parallel
    return ("widths grow" if grows else "sizes differ",)


def _settings(item: Item) -> list[object]:
    return [part.exact for part in item.walk() if not part.parts]


def _reshapes(item: Item, costs: Costs) -> tuple[str, ...]:
    hidden = costs.plumbing.reasons
    return tuple(costs.flow.nodes[op].op for op in item.ops if hidden.get(op) == "reshapes")


def _layers(item: Item) -> list[Module]:
    return [part.scope.module for part in item.walk() if part.scope and not part.parts]


def _have_same_layers(members: Sequence[Item]) -> bool:
    return len({tuple((m.type, m.settings) for m in _layers(each)) for each in members}) == 1


def _setting_lists(members: Sequence[Item]) -> list[str]:
    """The values of the settings that differ between members which have the same layers."""
    layers = list(map(_layers, members))
    if len({tuple(module.type for module in each) for each in layers}) > 1:
        return []
    lines: dict[str, list[str]] = {}
    for modules in zip(*layers, strict=True):
        for name, word in _LISTED.items():
            is_kernel = name == "kernel_size"
            values = [sizes_text(m.facts.get(name, 1), once=not is_kernel) for m in modules]
            if len(set(values)) > 1 and lines.setdefault(word, values) != values:
                return []
    return [f"{word} {values_text(values)}" for word, values in lines.items()]


def _contrast(odd: Item, usual: Item, costs: Costs) -> str:
    """How `odd` is built unlike `usual`, as the predicate of a sentence; "" if it is not."""
    if odd.structure == usual.structure:
        return ""
    mine, theirs = _contents(odd, costs), _contents(usual, costs)
    added = list(mine - theirs)
    # To have fewer of a kind is not to lack it, though it is to lack "a" skip connection.
    lacked = [name for name in theirs - mine if name not in mine or ":a " in name]
    if all(any(name.endswith(_SUMS) for name in names) for names in (added, lacked)):
        # It is one sum, whose first term is learned in one member and computed in the other.
        added, lacked = ([n for n in names if not n.endswith(_SUMS)] for names in (added, lacked))
    changes = [
        f"{verb} {listed(_outermost(names), 3)}"
        for verb, names in (("adds", added), ("lacks", lacked))
        if names
    ]
    return ", and ".join(changes) or "is wired differently"


def _shapes(item: Item, costs: Costs) -> tuple[tuple[int, ...], ...]:
    """The shapes of an item's first operand and its main result."""
    return tuple(
        (costs.flow.result(outlets[0]).shape or ()) if outlets else ()
        for outlets in (item.entering, item.results)
    )


def _downsamples(item: Item, axes: AxisRoles) -> bool:
    """Whether an item's main result has fewer positions than its first operand."""
    if not (item.entering and item.results):
        return False
    taken, given = axes.resolution(item.entering[0]), axes.resolution(item.results[0])
    return bool(given) and prod(given) < prod(taken)


def _contents(item: Item, costs: Costs) -> Counter[str]:
    """The names of the modules, mechanisms and loose operations in an item."""
    names: Counter[str] = Counter()
    todo = [(part, "") for part in item.parts]
    for part, within in todo:
        # Each call of one module may run its own entry of a list, such as "skips.3".
        name = without_indices(part.path.removeprefix(f"{item.path}."))
        if part.is_op:
            names[f"{within}.:{_op_name(part, costs)}"] += 1
        elif part.scope and not part.scope.is_call:
            names[f"{within}.:{part.type.lower()}"] += 1
        elif (part.is_step or part.is_block) and part.path:
            within = name
            names[(part.layers[-1].type or name) if name.endswith("*") else name] += 1
        # The inside of a layer or a mechanism is no news beside its name.
        if not part.is_layer and not part.mechanism:
            todo += ((inner, within) for inner in part.parts)
    return names


def _op_name(op: Item, costs: Costs) -> str:
    step = costs.flow.program.steps[op.ops[0]]
    if step.name == "add":
        kinds = [costs.plumbing.content[source] for source, _ in op.entering]
        return _SKIP if kinds.count(Content.DATA) > 1 else _BIAS
    return _CONCAT if junction_sign(step) == "concat" else step.name


def _outermost(names: list[str]) -> list[str]:
    prefixes = tuple(f"{name}." for name in names)
    # What is no module is named "path.:name", so that it goes with the module around it.
    modules = [name.rpartition(":")[2] for name in names if not name.startswith(prefixes)]
    # Layers that only have a class name are the inside of one that has a path.
    return [name for name in modules if not name[:1].isupper()] or modules
