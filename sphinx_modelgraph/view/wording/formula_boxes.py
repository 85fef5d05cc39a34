"""Puts formulas into boxes: as the title of a stretch of arithmetic, or under a module's name."""

from msgspec.structs import replace

from sphinx_modelgraph.analysis.formulas.expressions import Variable, unmoved
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.program.steps import Opaque, Reduce
from sphinx_modelgraph.typeset import joined
from sphinx_modelgraph.view.figure import Box, Name
from sphinx_modelgraph.view.simplify.formula_items import is_arithmetic
from sphinx_modelgraph.view.simplify.fuse import is_loose
from sphinx_modelgraph.view.simplify.items import Item, typical
from sphinx_modelgraph.view.wording.formula_words import Formula, FormulaWriter
from sphinx_modelgraph.view.wording.text import listed, plural, shape_text
from sphinx_modelgraph.view.wording.titles import is_torch_layer, title_of

_MOST_LINES, _MOST_UNDER_NAME, _MOST_OF_LOSS = 4, 2, 6
# In operations. A module with more is left to its name, and a group is not worth working out.
_SMALL_MODULE, _LARGEST = 14, 400
_MOST_MATRICES = 2
_LAYER_FAMILIES = ("conv", "norm", "attention", "recurrent")


def formula_of(item: Item, writer: FormulaWriter) -> Formula | None:
    """The formula that the box of `item` shows, if it shows one."""
    member = typical(item)
    member = member.first or member
    if member not in writer.shown:
        writer.shown[member] = _shown_formula(member, writer)
    return writer.shown[member]


def _shown_formula(member: Item, writer: FormulaWriter) -> Formula | None:
    if len(member.ops) > _LARGEST or not _may_show_formula(member, writer.plumbing):
        return None
    formula = writer.formula(member.ops)
    if not formula.lines or isinstance(unmoved(formula.definitions[-1].expression), Variable):
        return None
    if member.scope and not member.mechanism:
        return formula if len(formula.lines) <= _MOST_UNDER_NAME else None
    # The last line of a long function says less than its name does.
    is_long = len(formula.lines) > _MOST_LINES
    return None if is_long and title_of(member, writer.plumbing)[0].text.endswith("()") else formula


def _may_show_formula(item: Item, plumbing: Plumbing) -> bool:
    # Other mechanisms say what they compute in their own words.
    is_loss = bool(item.mechanism and item.mechanism.kind == "loss")
    if (item.mechanism and not is_loss) or item.is_pill or item.is_row or is_torch_layer(item):
        return False
    flow = plumbing.flow
    if flow.graph.tracer == "autograd" or not (is_loss or all(map(is_loose, item.parts))):
        return False
    ops = [op for op in item.ops if op not in plumbing.reasons]
    computing = sum(is_arithmetic(flow.program, op) for op in ops)
    families = [flow.family(flow.nodes[op]) for op in ops]
    if not computing or (not is_loss and any(family in _LAYER_FAMILIES for family in families)):
        return False
    if item.is_op or (len(ops) == 1 and families[0]):
        # A junction, an activation, a layer and a lone mean are known by their signs and names.
        is_reduction = isinstance(flow.program.steps[ops[0]], Reduce)
        return not (item.family or families[0] or is_reduction)
    is_read = not any(isinstance(flow.program.steps[op], Opaque) for op in ops)
    return is_loss or not item.scope or (is_read and computing == len(ops) <= _SMALL_MODULE)


def with_formula(box: Box, item: Item, writer: FormulaWriter) -> Box:
    """`box` with the formula of `item`, where it has one."""
    formula = formula_of(item, writer) if box.form == "card" else None
    if formula is None:
        return box
    lines, member = formula.lines, typical(item)
    remarks = list(box.remarks)
    if len(lines) > (_MOST_OF_LOSS if member.mechanism else _MOST_LINES):
        inner = [str(symbol) for symbol in formula.given.values() if str(symbol) in lines[-1]]
        others = listed(inner[: len(inner) - (lines[-1].partition(" = ")[0] in inner)], 3)
        more = plural(len(lines) - 1, "more line")
        lines, remarks = (
            lines[-1:],
            [f"{others} from {more}" if others else f"and {more}", *remarks],
        )
    others_alike = {twin.exact: twin for twin in item.twins}.values()
    if any(
        (other := formula_of(t, writer)) is None or other.lines != formula.lines
        for t in others_alike
    ):
        remarks.append("varies")
    box = replace(box, remarks=tuple(remarks), path=box.path if member.path else "")
    sizes = () if "→" in box.settings else _matrices(formula, writer)
    said = (*sizes, *(n for n in box.lines if not n.startswith("uses ")))
    has_name = member.family or member.is_named or (member.scope and not member.mechanism)
    if has_name or (item.is_fold and item.mechanism) or box.heading.endswith("()"):
        return replace(box, lines=(*lines, *said))
    return replace(box, family="op", title=tuple(map(Name, lines)), settings="", lines=said)


def _matrices(formula: Formula, writer: FormulaWriter) -> list[str]:
    """A line with the sizes of a formula's learned matrices, which a layer's box would give."""
    program = writer.names.program
    sizes = [
        symbol + f" is {shape_text(program.result(value))}"
        for value, symbol in formula.taken.items()
        if program.nodes[value[0]].kind == "parameter"
        if sum(size > 1 for size in program.shape(value)) > 1
    ]
    return [joined(", ", sizes)] if 0 < len(sizes) <= _MOST_MATRICES else []
