"""Puts each result where its directive stood, in the form that the builder can write."""

import os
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
from sphinx_modelgraph.extension.html import ERROR_CLASS, viewer_node
from sphinx_modelgraph.extension.latex import fit_to_page
from sphinx_modelgraph.extension.links import Linker
from sphinx_modelgraph.extension.tables import fill_table, one_cell
from sphinx_modelgraph.runner import OrderResult, Rendered, digest, write_whole


def _fill_slots(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    build = build_of(app)
    for slot in list(doctree.findall(modelgraph_slot)):
        use: DirectiveUse = slot["use"]
        holder = slot.parent
        if build is None or use not in build.results:
            holder.remove(slot)
            continue
        build.pages.note_written(use.docname)
        result, linker = build.results[use], Linker(app, build.sources, docname)
        if result.rendered and result.rendered.table:
            fill_table(slot, result.rendered.table, linker, app.builder.format)
        elif result.rendered:
            _fill_figure(app, slot, result.rendered, linker)
        elif result.problems:
            notice = _notice(app, result)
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


def _notice(app: Sphinx, result: OrderResult) -> nodes.paragraph:
    # The page is published, so it should not say where the project lies on this machine.
    message = result.problems[0].message.replace(f"{app.confdir}{os.sep}", "")
    return nodes.paragraph("", f"This model could not be shown. {message}", classes=[ERROR_CLASS])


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
