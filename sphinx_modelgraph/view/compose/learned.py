"""Gives a box to each learned tensor that is a source of data in a panel."""

from collections.abc import Sequence

from msgspec.structs import replace

from sphinx_modelgraph.analysis.learned import is_searched
from sphinx_modelgraph.analysis.plumbing import Content
from sphinx_modelgraph.view.compose.contents import Contents, chain
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.figure import Box, Name
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.wiring import Level, readers
from sphinx_modelgraph.view.wording.text import result_text

# The last words of a path that say nothing about what the tensor is for.
_VAGUE = ("weight", "embedding", "default")


def with_learned_sources(contents: Contents, context: ViewContext) -> Contents:
    """The contents with an input for each learned tensor that no shut block keeps to itself."""
    if not context.learned_sources:
        return contents
    level, nodes = contents.level, context.flow.nodes
    owner = {op: item for item in level.inner for op in item.ops}
    fed = {item: list(sources) for item, sources in level.sources.items()}
    regions, added = dict(contents.regions), list[Item]()
    for stored, ops in context.learned_sources.items():
        node = nodes[stored]
        takers = list(dict.fromkeys(owner[op] for op in ops if op in owner))
        takers = [taker for taker in takers if _takes_from_outside(taker, node.name)]
        # A shut block that prepares its own tensor hands it on by its own arrow.
        preparing = (owner[op] for op in context.flow.program.users[stored] if op in owner)
        if not takers or not all(_takes_from_outside(item, node.name) for item in preparing):
            continue
        source = Item("input", [stored], [], [(stored, 0)], node.name, family="parameter")
        added.append(source)
        for taker in takers:
            fed[taker].append(source)
        holding = (
            region
            for region in chain(contents.regions[takers[0]])
            if node.name.startswith(f"{region.block.path}.")
            if all(outer.count == 1 for outer in chain(region))
        )
        regions[source] = next(holding, None)
    inputs = [item for item in fed if item.kind == "input"]
    order = {item: list[Item]() for item in (*inputs, *added)}
    return Contents(contents.subject, Level(order | fed), regions)


def _takes_from_outside(item: Item, name: str) -> bool:
    """Whether a tensor is neither inside an item's module, nor one of many for its repeats."""
    members = item.twins or (item.parts if item.is_fold else [item])
    modules = (m for m in members if m.is_block and m.scope and m.scope.is_call)
    is_inside = any(name.startswith(f"{module.path}.") for module in modules)
    is_one_of_many = members[1:] and any(word.isdigit() for word in name.split("."))
    return not (is_inside or is_one_of_many)


def with_learned_boxes(level: Level, boxes: Sequence[Box], context: ViewContext) -> list[Box]:
    """The boxes of `level`, with the words of its learned sources."""
    found = []
    for (item, sources), box in zip(level.sources.items(), boxes, strict=True):
        names = [source.path for source in sources if source.family == "parameter"]
        # A concat need not name what an arrow brings it.
        is_said = box.form == "junction" and any(
            n.endswith(box.settings.lstrip("…")) for n in names
        )
        found.append(replace(box, settings="") if is_said else _learned_box(item, box, context))
    return found


def _learned_box(item: Item, box: Box, context: ViewContext) -> Box:
    """The box of a learned source, or of a layer that only hands on all of its own table."""
    flow = context.flow
    if item.family == "parameter":
        name = item.path
        shape = result_text(flow.result(item.results[0]), context.labeller.details)
        box = replace(box, results=(shape,), path="")
        if is_searched(context.plumbing, context.learned_sources[item.ops[0]]):
            name = "codebook"
    elif _is_whole_table(item, context):
        name, box = item.path, replace(box, lines=())
    else:
        return box
    words = [word for word in name.split(".") if word not in _VAGUE and not word.isdigit()]
    title = Name(words[-1] if words else name)
    return replace(box, form="card", family="parameter", title=(title,), settings="learned")


def _is_whole_table(item: Item, context: ViewContext) -> bool:
    """Whether an embedding looks up each of its rows whatever the input, as a prompt does."""
    if not item.is_layer or item.family != "embedding" or item.mechanism or item.is_named:
        return False
    flow, op = context.flow, item.ops[-1]
    contents = {context.plumbing.content[source] for source, _ in flow.operands[op]}
    if len(flow.stored[op]) != 1 or not contents <= {Content.CONSTANT}:
        return False
    table, result = (flow.result((node, 0)).shape or () for node in (flow.stored[op][0], op))
    # What is added to the data is a table of positions.
    is_added = any(
        flow.program.steps[r].name == "add" for r in readers(context.plumbing, [(op, 0)])
    )
    return result[-2:] == table and not is_added
