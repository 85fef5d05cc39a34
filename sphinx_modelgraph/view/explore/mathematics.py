"""What a box's details say in the author's language: its variables and its equations."""

from msgspec.structs import replace

from sphinx_modelgraph.analysis.formulas.names import is_telling
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.equations.selection import Selection
from sphinx_modelgraph.view.equations.writing import EquationWriter
from sphinx_modelgraph.view.explore.details import PartDetails
from sphinx_modelgraph.view.simplify.borders import model_border
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.formula_boxes import formula_of

# In operations and in lines. A larger block is better read in its own panel.
_LARGEST, _MOST_LINES = 120, 8
_MOST_VARIABLES = 12


def variables_of(item: Item, context: ViewContext) -> tuple[str, ...]:
    """The telling names of what an item gives, and of what a formula holds."""
    if item.kind == "output" and item.ops:
        # A link may still call it by its place among the results: "output[0]".
        unnamed = (pill.path for pill in model_border(context.plumbing)[1] if pill.ops == item.ops)
        return tuple(name for name in unnamed if name != item.path)
    if item.is_pill or item.is_fold or "names" not in context.labeller.details:
        return ()
    example, names = item.first or item, context.labeller.formulas.names
    inner = [(op, 0) for op in example.ops] if example.kind == "formula" else []
    found = (names.of(outlet) for outlet in (*example.results, *inner))
    return tuple(dict.fromkeys(filter(is_telling, found)))[:_MOST_VARIABLES]


def with_mathematics(part: PartDetails, item: Item, context: ViewContext) -> PartDetails:
    """`part`, which describes `item`, with its variables and equations."""
    return replace(part, variables=variables_of(item, context), equations=_equations(item, context))


def _equations(item: Item, context: ViewContext) -> tuple[str, ...]:
    writer, plumbing = context.labeller.formulas, context.plumbing
    if "formulas" not in context.labeller.details or context.graph.tracer == "autograd":
        return ()
    if formula := formula_of(item, writer):
        said = context.labeller.box(item)
        is_shown = formula.lines[0] in (said.title[0].text, *said.lines)
        return () if is_shown else tuple(map(str, formula.lines))
    is_layer = item.family in ("conv", "norm", "resample") and (item.is_row or not item.parts)
    is_whole = (item.scope or item.is_row) and not item.twins
    if not is_whole or is_layer or len(item.ops) > _LARGEST or not plumbing.hides:
        return ()
    selection = Selection(context, writer, item)
    if len(selection.lines) > _MOST_LINES:
        return ()
    return tuple(line.text for line in EquationWriter(selection, is_display=False).lines())
