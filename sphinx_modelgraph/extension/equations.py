"""A model's equations as Sphinx's own math nodes, which every builder and math renderer knows.

The block of mathematics is made when the page is read, so that Sphinx numbers it and loads MathJax.
It gets its text when the order has been filled.
"""

from docutils import nodes
from sphinx.environment import BuildEnvironment

from sphinx_modelgraph.draw.equation_text import aligned, meaning_parts
from sphinx_modelgraph.extension.directive_uses import modelgraph_slot
from sphinx_modelgraph.view.equation_list import Equations

MATH_CLASS = "modelgraph-math"


def math_holder(env: BuildEnvironment, source: str | None, line: int | None) -> nodes.container:
    """A container with an empty block of mathematics."""
    block = nodes.math_block("", "", docname=env.docname, number=None, label=None, nowrap=False)
    holder = nodes.container("", block, classes=[MATH_CLASS])
    for node in (holder, block):
        node.source, node.line = source, line
    return holder


def number_equations(
    holder: nodes.Element, label: str, env: BuildEnvironment, document: nodes.document
) -> None:
    """Give the equations in `holder` a number, and the label by which `:eq:` refers to it."""
    block = next(holder.findall(nodes.math_block))
    if not label and env.config.math_number_all:
        label = f"{env.docname}:{env.new_serialno('sphinx.ext.math#equations')}"
    if label:
        domain = env.get_domain("math")
        domain.note_equation(env.docname, label, location=block)  # type: ignore[attr-defined]
        block["label"], block["number"] = label, domain.get_equation_number_for(label)  # type: ignore[attr-defined]
        target = nodes.target("", "", ids=[nodes.make_id(f"equation-{label}")])
        document.note_explicit_target(target)
        holder.insert(0, target)


def fill_equations(slot: modelgraph_slot, equations: Equations) -> None:
    """Fill the block before `slot`, and put the list of symbols in the slot's place."""
    next(slot.parent.findall(nodes.math_block)).append(nodes.Text(aligned(equations.lines)))
    symbols = nodes.bullet_list(bullet="-", classes=["modelgraph-symbols", "simple"])
    for meaning in equations.meanings:
        parts = (
            nodes.Text(part) if isinstance(part, str) else nodes.math("", part.latex)
            for part in meaning_parts(meaning)
        )
        symbols += nodes.list_item("", nodes.paragraph("", "", *parts))
    slot.replace_self([symbols, *(nodes.paragraph("", note) for note in equations.notes)])
