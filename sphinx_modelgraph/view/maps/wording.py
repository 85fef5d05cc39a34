"""The words of a figure in the style `maps`: its boxes, their captions and the legend."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from sphinx_modelgraph.analysis.families import shared_start
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.figure import Box, Name
from sphinx_modelgraph.view.maps.slabs import Slab
from sphinx_modelgraph.view.maps.stacks import SlabStack
from sphinx_modelgraph.view.simplify.paths import siblings_path
from sphinx_modelgraph.view.wording.basis import flops_line
from sphinx_modelgraph.view.wording.text import (
    listed,
    parameters_text,
    plural,
    short_path,
    shortened,
)

#: Of a longer run of like layers, only this many slabs are drawn.
MOST_SLABS = 4
_LONGEST_NAME = 22
_MOST_RUNS_TOLD = 8


class Caption(NamedTuple):
    """The text of a stack. Its `name` and `tally` stand above it, and the rest beneath."""

    name: Name
    tally: str
    channels: str
    lines: tuple[str, ...]
    note: str


class LegendEntry(NamedTuple):
    """A colour, and the layers that have it."""

    family: str
    names: tuple[Name, ...]


def caption_of(stack: SlabStack, context: ViewContext, names_blocks: bool) -> Caption:
    """With `names_blocks`, a stack of blocks says their class, which else only the legend does."""
    body, view = stack.body, context.view
    first, blocks = body[0], {slab.title[0] for slab in body if slab.is_block}
    name = Name(shortened(first.label, 40), first.title[0].symbol) if first.label else Name("")
    if first.family == "input":
        more = ", …" * (len(body) + len(stack.rest) > 1)
        name = Name(shortened(first.title[0].text, _LONGEST_NAME) + more)
    elif names_blocks and not first.label and len(blocks) == 1 and not stack.rest:
        name = blocks.pop()
        name = name if len(name.text) <= _LONGEST_NAME else Name("")
    channels = [text for text, _ in groupby(slab.size.channels_text for slab in body)]
    lines = [stack.size.space_text, f"→ {stack.pool.size.space_text}" if stack.pool else ""]
    if "shapes" in view.hide:
        channels, lines = [], []
    if "paths" in view.show:
        lines.append(short_path(_path(stack, context), 18))
    if "params" in view.show and (count := _parameters(stack, context)):
        lines.append(parameters_text(count))
    if "flops" in view.show:
        lines.append(flops_line(context.costs, _ops(stack)))
    channels_text = (
        ", ".join(filter(None, channels))
        if len(channels) < 4
        else f"{channels[0]} … {channels[-1]}"
    )
    note = " ".join(dict.fromkeys(filter(None, (slab.note for slab in stack.slabs))))
    return Caption(name, _count(stack), channels_text, tuple(filter(None, lines)), note)


def box_of(stack: SlabStack, context: ViewContext) -> Box:
    """What the viewer and the description know of a stack."""
    main = max(stack.runs, key=lambda run: (run[0].is_block, run[0].family != "junction", len(run)))
    first, nodes = main[0], context.flow.nodes
    titles = (first.title,) if first.label else (run[0].title[:1] for run in stack.runs)
    title = (
        first.title if len(stack.runs) == 1 else tuple(dict.fromkeys(n for t in titles for n in t))
    )
    parameters = _parameters(stack, context)
    details = [_run_text(run, context) for run in stack.runs[:_MOST_RUNS_TOLD]]
    if stack.rest:
        details.append(f"Also here: {listed(slab.title[0].text for slab in stack.rest)}")
    ops = _ops(stack)
    box = Box(
        "pill" if first.family == "input" else "card",
        first.family,
        (Name(first.label, first.title[0].symbol),) if first.label else title,
        repeat=len(main) if len(stack.runs) == 1 else 1,
        path=_path(stack, context),
        lines=() if first.family == "input" else (_size_text(stack.slabs[-1]),),
        results=(_size_text(stack.slabs[-1]),),
        tooltip=(*details, *[plural(parameters, "parameter")] * bool(parameters)),
        id=stack.slabs[0].path or (nodes[ops[0]].id if ops else "input"),
        nodes=tuple(nodes[op].id for op in ops),
        resolution=stack.size.space,
        note=first.note,
        emphasis="highlight" if first.is_highlighted else "",
    )
    return context.labeller.alerted(box, ops)


def legend_of(stacks: Sequence[SlabStack]) -> list[LegendEntry]:
    """The colours in use. A layer's settings are told where all of its like agree."""
    families: dict[str, dict[Name, list[Slab]]] = {}
    for slab in (slab for stack in stacks for slab in stack.slabs if slab.family != "input"):
        families.setdefault(slab.family, {}).setdefault(slab.title[0], []).append(slab)
    entries = []
    for family, kinds in families.items():
        names = [name._replace(text=_shared_text(slabs)) for name, slabs in kinds.items()]
        entries.append(LegendEntry(family, (*names[:3], *[Name("…")] * (len(names) > 3))))
    return entries


def _shared_text(slabs: Sequence[Slab]) -> str:
    settings = {slab.settings for slab in slabs}
    text = f"{shortened(slabs[0].title[0].text, 36)} {settings.pop() if len(settings) == 1 else ''}"
    # What only some of them are followed by stands in brackets: "Conv2d · BatchNorm2d (· ReLU)".
    sequels = [[shortened(name.text, 24) for name in slab.title[1:]] for slab in slabs]
    shared = shared_start(sequels)
    rests = dict.fromkeys(" · ".join(sequel[len(shared) :]) for sequel in sequels)
    some = [
        rest for rest in rests if rest and not any(rest in other for other in {*rests} - {rest})
    ]
    text = " · ".join([text.strip(), *shared])
    return f"{text} (· {' or '.join([*some[:2], *['…'] * len(some[2:3])])})" if some else text


def _count(stack: SlabStack) -> str:
    """How many blocks it stands for, or how many layers if not all are drawn."""
    blocks = [slab for slab in (*stack.slabs, *stack.rest) if slab.is_block]
    drawn = {slab.title[0] for slab in stack.slabs if slab.is_block}
    if len(drawn) == 1 and len(blocks) > 1 and not stack.rest:
        return f"×{len(blocks)}"
    if stack.rest or (len(stack.runs) > 1 and any(len(run) > MOST_SLABS for run in stack.runs)):
        every = [s for s in (*stack.slabs, *stack.rest) if s.family != "junction"]
        is_blocks = 2 * len(blocks) > len(every)
        count = len(blocks) if is_blocks else len(every)
        return f"{count} {'blocks' if is_blocks else 'steps'}" if count > 1 else ""
    return f"×{len(stack.slabs)}" if len(stack.runs) == 1 and len(stack.slabs) > MOST_SLABS else ""


def _run_text(run: Sequence[Slab], context: ViewContext) -> str:
    title = f"{_shared_text(run)}{f' ×{len(run)}' * (len(run) > 1)}"
    path = siblings_path((slab.path for slab in run), context.flow.modules)
    return f"{title}{f' ({path})' * bool(path)}: {_size_text(run[0])}"


def _size_text(slab: Slab) -> str:
    channels, space = slab.size.channels_text, slab.size.space_text
    if channels and space:
        return f"{channels} channel{'s' * (channels != '1')} of {space}"
    return channels or space


def _path(stack: SlabStack, context: ViewContext) -> str:
    slabs = sorted((*stack.slabs, *stack.rest), key=lambda slab: slab.ops[:1])
    return siblings_path((slab.path for slab in slabs), context.flow.modules)


def _ops(stack: SlabStack) -> list[int]:
    return sorted(op for slab in (*stack.slabs, *stack.rest) for op in slab.ops)


def _parameters(stack: SlabStack, context: ViewContext) -> int:
    weights = (weight for op in _ops(stack) for weight in context.flow.weights_used(op))
    return sum({weight.name: weight.size for weight in weights}.values())
