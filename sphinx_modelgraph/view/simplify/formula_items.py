"""The pass that puts each connected stretch of arithmetic into one box, for a formula.

A box has one result. It ends at a layer, at a value that the author named and uses again, and where
it would grow too large. A residual sum and a lone gate keep their junctions.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sphinx_modelgraph.analysis.formulas.names import VariableNames, is_telling
from sphinx_modelgraph.analysis.formulas.reading import touches_vmap
from sphinx_modelgraph.program import Origin, Outlet, Program, steps
from sphinx_modelgraph.view.simplify.items import Item, combined
from sphinx_modelgraph.view.simplify.wiring import Level

_COMPUTING = (steps.Elementwise, steps.Contract, steps.Reduce, steps.Gather, steps.Scatter)
# These may lie inside a formula, and make none by themselves.
_CUTTING = (steps.Slice, steps.Join, steps.Shift, steps.Scatter)
# In operations. More would take more than three lines or so.
_LARGEST = 14


def is_arithmetic(program: Program, op: int) -> bool:
    """Whether an operation has a notation, and is no layer."""
    step = program.steps[op]
    if isinstance(step, steps.Scatter) and step.combine == "set":
        return False
    computes = isinstance(step, _COMPUTING) or step.kind == "arithmetic"
    return computes and not touches_vmap(program, op)


def group_formulas(
    level: Level, names: VariableNames, regions: Mapping[Item, object] | None = None
) -> Level:
    """The level with its arithmetic in formulas, none of which straddles two `regions`."""
    program = names.program
    free = [item for item in level.inner if item.is_op and _may_join(item, program)]
    if len(free) < 2:
        return level
    consumers, residuals = level.consumers(), _residual_sums(level, free, program)
    last_of: dict[Item, Item] = {}
    boxes: dict[Item, list[Item]] = defaultdict(list)
    for item in reversed(free):
        computes = is_arithmetic(program, item.ops[0])
        lasts = {last_of.get(user) for user in consumers[item]}
        last = lasts.pop() if len(lasts) == 1 else None
        if last and regions and regions[item] != regions[last]:
            last = None
        is_read_again = len(consumers[item]) > 1 or names.is_carried(item.ops[0])
        is_shared = is_read_again and is_telling(names.of(item.results[0]))
        if item in residuals or not (last or computes):
            continue
        if not last or (computes and (is_shared or len(boxes[last]) >= _LARGEST)):
            last = item
        last_of[item] = last
        boxes[last].insert(0, item)
    return level.merged(
        (parts, combined("formula", parts))
        for parts in boxes.values()
        if _needs_formula(parts, level, program)
    )


def _may_join(item: Item, program: Program) -> bool:
    op = item.ops[0]
    is_cut = isinstance(program.steps[op], _CUTTING)
    return (is_cut or is_arithmetic(program, op)) and op not in program.lost and not item.scope


def _needs_formula(parts: Sequence[Item], level: Level, program: Program) -> bool:
    """Whether parts are more than one operation, or one function beside one junction or pooling."""
    computing = [part for part in parts if is_arithmetic(program, part.ops[0])]
    if len(computing) != 2:
        return len(computing) > 2
    if {part.family for part in computing} == {"activation", "resample"}:
        return False
    has_junction = any(p.family == "junction" and len(level.sources[p]) > 1 for p in computing)
    return not (has_junction and any(part.family == "activation" for part in computing))


def _residual_sums(level: Level, free: Sequence[Item], program: Program) -> set[Item]:
    """The sums of a tensor and of what layers have made from it."""
    adds = [item for item in free if program.steps[item.ops[0]].name == "add"]
    if not (sums := [item for item in adds if len(item.entering) > 1]):
        return set()
    arithmetic, bit = set(free), {item: 1 << at for at, item in enumerate(level.sources)}
    # For each item, a bit for each that feeds it at all, and for each that does so by a layer.
    before: dict[Item, int] = defaultdict(int)
    by_layer: dict[Item, int] = defaultdict(int)
    for item, sources in level.sources.items():
        for source in sources:
            before[item] |= before[source] | bit[source]
            by_layer[item] |= by_layer[source]
        if item not in arithmetic and not isinstance(_step(item, program), _CUTTING):
            by_layer[item] = before[item]

    def is_learned_token(outlet: Outlet) -> bool:
        """Whether a weight was copied for each sample, so that it starts a stream of data."""
        is_copied = isinstance(program.steps[outlet[0]], steps.Repeat)
        return is_copied and program.origins[outlet[0]] == Origin.WEIGHT

    def is_residual(item: Item) -> bool:
        size, terms = program.size(item.results[0]), level.sources[item]
        is_broadcast = any(program.size(operand) != size for operand in item.entering)
        is_skipped = any(by_layer[a] & bit[b] for a in terms for b in terms)
        return not is_broadcast and (is_skipped or any(map(is_learned_token, item.entering)))

    return set(filter(is_residual, sums))


def _step(item: Item, program: Program) -> steps.Step | None:
    return program.steps[item.ops[0]] if item.is_op else None
