"""Puts each result where its directive stood, in the form that the builder can write."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.transforms.post_transforms import SphinxPostTransform
from sphinx.util.nodes import clean_astext

from sphinx_modelgraph.extension.build import build_of, figure_form
from sphinx_modelgraph.extension.directive_uses import (
    DirectiveUse,
    modelgraph_slot,
    optional_figure,
)
from sphinx_modelgraph.extension.equations import fill_equations
from sphinx_modelgraph.extension.html import ERROR_CLASS, viewer_node
from sphinx_modelgraph.extension.latex import fit_to_page
from sphinx_modelgraph.extension.links import Linker
from sphinx_modelgraph.extension.tables import fill_table, one_cell
from sphinx_modelgraph.runner import Rendered, digest, write_whole

#: An error's text may hold tokens and local paths, so it goes to the log alone.
_NOTICE = "This model could not be shown. The log of the build says why."


def _fill_slots(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    build = build_of(app)
    for slot in list(doctree.findall(modelgraph_slot)):
        use: DirectiveUse = slot["use"]
        holder = slot.parent
        if build is None or use not in build.results:
            holder.remove(slot)
            continue
        build.pages.note_written(use.docname)
        # LaTeX and its like join all pages under the root's name, and still link by page.
        page = docname if app.builder.format == "html" else use.docname
        result, linker = build.results[use], Linker(app, build.sources, page)
        if result.rendered and result.rendered.table:
            fill_table(slot, result.rendered.table, linker, app.builder.format)
        elif result.rendered and result.rendered.equations:
            fill_equations(slot, result.rendered.equations)
        elif result.rendered:
            _fill_figure(app, slot, result.rendered, linker)
        elif result.problems:
            notice = nodes.paragraph("", _NOTICE, classes=[ERROR_CLASS])
            slot.replace_self(one_cell(notice) if isinstance(holder, nodes.table) else notice)
        else:
            holder.parent.remove(holder)


def _fill_figure(app: Sphinx, slot: modelgraph_slot, rendered: Rendered, linker: Linker) -> None:
    use: DirectiveUse = slot["use"]
    if rendered.drawing is None:
        image = _image(app, use, rendered)
        slot.replace_self(image)
        if app.builder.format == "latex":
            fit_to_page(image)
    elif app.builder.format == "html":
        if use.width.endswith("%") and slot.parent.get("align") in ("left", "right"):
            # A share of the column, and not of a float that is only as wide as its content.
            slot.parent["width"], use = use.width, replace(use, width="100%")
        slot.replace_self(viewer_node(rendered.drawing, use, linker))
    else:
        slot.replace_self(nodes.paragraph("", use.alt or rendered.drawing.description))


def _image(app: Sphinx, use: DirectiveUse, rendered: Rendered) -> nodes.image:
    name = f"modelgraph-{digest(rendered.picture)[:16]}.{figure_form(app.builder)}"
    path = Path(app.doctreedir, "modelgraph-pictures", name)
    write_whole(path, rendered.picture)
    app.env.images.add_file(use.docname, str(path))
    image = nodes.image(uri=str(path), candidates={"*": str(path)})
    image["alt"] = use.alt or rendered.description
    if use.width:
        image["width"] = use.width
    return image


def _numbered_title(app: Sphinx, figure: nodes.Element) -> str:
    """The caption of an `optional_figure`. Sphinx gives no number to a figure without one."""
    build, slot = build_of(app), figure.next_node(modelgraph_slot)
    result = build.results.get(slot["use"]) if build and slot is not None else None
    dropped = result is not None and not (result.rendered or result.problems)
    caption = figure.next_node(nodes.caption)
    return "" if dropped or caption is None else clean_astext(caption)


def setup_slots(app: Sphinx) -> None:
    app.add_enumerable_node(optional_figure, "figure", partial(_numbered_title, app))

    class FillSlots(SphinxPostTransform):
        # First, so that the builder's own transforms see ordinary figures and tables.
        default_priority = 5

        def run(self, **options: Any) -> None:
            _fill_slots(app, self.document, self.env.docname)

    app.add_post_transform(FillSlots)
