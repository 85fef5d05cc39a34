"""The `modelgraph` role, which links prose to a box of a named figure.

    :modelgraph:`the third stage <resnet:layer3>`

The link is checked on every build, because a model can lose the box while no page changes.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import quote

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.errors import NoUri
from sphinx.transforms.post_transforms import SphinxPostTransform
from sphinx.util.docutils import ReferenceRole

from sphinx_modelgraph.errors import suggest
from sphinx_modelgraph.extension.build import build_of
from sphinx_modelgraph.extension.directive_uses import modelgraph_slot
from sphinx_modelgraph.extension.html import has_viewer
from sphinx_modelgraph.extension.warn import warn
from sphinx_modelgraph.runner import Problem
from sphinx_modelgraph.view.explore.details import typed_path


class BoxLink(NamedTuple):
    """One use of the role. `figure` is a label, and `location` is "file:line"."""

    figure: str
    path: str
    location: str


@dataclass(frozen=True)
class PageLinks:
    """The links in one page, and for each anchor of a figure there, its directive's id."""

    links: list[BoxLink]
    figures: dict[str, str]


class modelgraph_link(nodes.Inline, nodes.TextElement):
    """Holds a `link` until the page is written."""


class BoxRole(ReferenceRole):
    """Without a text of its own, the link shows the path."""

    def run(self) -> tuple[list[nodes.Node], list[nodes.system_message]]:
        # A label may hold colons, as in "fig:resnet".
        figure, _, path = (part.strip() for part in self.target.rpartition(":"))
        title = self.title if self.has_explicit_title else path
        link = BoxLink(nodes.fully_normalize_name(figure), typed_path(path), self.get_location())
        kind = nodes.inline if self.has_explicit_title else nodes.literal
        return [modelgraph_link(self.rawtext, "", kind(title, title), link=link)], []


def _pages(env: BuildEnvironment) -> dict[str, PageLinks]:
    return vars(env).setdefault("modelgraph_links", {})


def _collect(app: Sphinx, doctree: nodes.document) -> None:
    links = [node["link"] for node in doctree.findall(modelgraph_link)]
    figures = {
        anchor: slot["use"].id
        for slot in doctree.findall(modelgraph_slot)
        if isinstance(slot.parent, nodes.figure)
        for anchor in slot.parent["ids"]
    }
    if links or figures:
        _pages(app.env)[app.env.docname] = PageLinks(links, figures)


def _purge(app: Sphinx, env: BuildEnvironment, docname: str) -> None:
    _pages(env).pop(docname, None)


def _merge(
    app: Sphinx, env: BuildEnvironment, docnames: Collection[str], other: BuildEnvironment
) -> None:
    _pages(env).update({name: page for name, page in _pages(other).items() if name in docnames})


def _check(app: Sphinx, env: BuildEnvironment) -> None:
    """Warn of each link to a figure or a box that is not there."""
    build, pages = build_of(app), _pages(env)
    if build is None:
        return
    figures = {
        label: pages[docname].figures[anchor]
        for label, (docname, anchor) in env.domaindata["std"]["anonlabels"].items()
        if docname in pages and anchor in pages[docname].figures
    }
    results = {use.id: result.rendered for use, result in build.results.items()}

    @cache
    def names_in(label: str) -> set[str] | None:
        """None where there is only a picture, or a figure that failed and has said so."""
        rendered = results.get(figures[label])
        return rendered.drawing.details.names() if rendered and rendered.drawing else None

    for _, page in sorted(pages.items()):
        for figure, path, location in page.links:
            if not figure or not path:
                message = "A modelgraph link is written `text <figure-name:module.path>`."
            elif figure not in figures:
                hint = suggest(figure, figures) or " Name one with the option :name:."
                message = f"No model's figure is named {figure!r}.{hint}"
            elif (names := names_in(figure)) is not None and path not in names:
                message = f"The figure {figure!r} has no box for {path!r}.{suggest(path, names)}"
            else:
                continue
            warn(Problem("link", message), location)


def _reference(app: Sphinx, docname: str, node: modelgraph_link) -> nodes.Element | None:
    """A link to the figure. In a page with the viewer, its query names the box."""
    link: BoxLink = node["link"]
    xref = addnodes.pending_xref("", refexplicit=True, refdoc=docname)
    try:
        reference = app.env.get_domain("std").resolve_xref(
            app.env, docname, app.builder, "ref", link.figure, xref, node
        )
    except NoUri:
        return None
    if reference is None:
        return None
    reference[:] = node.children
    if has_viewer(app):
        anchor = app.env.domaindata["std"]["anonlabels"][link.figure][1]
        page = "" if app.builder.name == "singlehtml" else reference.get("refuri", "")
        query = f"mg-{quote(anchor)}={quote(link.path, safe='')}"
        reference.attributes.pop("refid", None)
        reference["refuri"] = f"{page.partition('#')[0]}?{query}#{anchor}"
        reference["classes"].append("modelgraph-link")
    return reference


def setup_box_links(app: Sphinx) -> None:
    class ResolveBoxLinks(SphinxPostTransform):
        default_priority = 6

        def run(self, **options: Any) -> None:
            for node in list(self.document.findall(modelgraph_link)):
                node.replace_self(_reference(app, self.env.docname, node) or node.children)

    def keep_text(translator: nodes.NodeVisitor, node: modelgraph_link) -> None:
        """A heading's copy in a table of contents is written without being resolved."""

    formats = dict.fromkeys(("html", "latex", "text", "man", "texinfo"), (keep_text, keep_text))
    app.add_node(modelgraph_link, override=False, **formats)
    app.add_role("modelgraph", BoxRole())
    app.add_post_transform(ResolveBoxLinks)
    app.connect("doctree-read", _collect, priority=900)
    app.connect("env-purge-doc", _purge)
    app.connect("env-merge-info", _merge)
    # After the figures are made.
    app.connect("env-updated", _check, priority=600)
