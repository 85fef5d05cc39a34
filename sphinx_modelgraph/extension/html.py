"""The viewer in HTML pages, and its style and script on just the pages that need them."""

from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.writers.html5 import HTML5Translator

from sphinx_modelgraph.draw import STATIC, Drawing, figure_html
from sphinx_modelgraph.extension.build import figure_form
from sphinx_modelgraph.extension.directive_uses import DirectiveUse, directive_uses
from sphinx_modelgraph.extension.links import Linker
from sphinx_modelgraph.extension.tables import TABLE_CLASS
from sphinx_modelgraph.runner import write_whole

ERROR_CLASS = "modelgraph-error"
_STYLE, _SCRIPT = Path(STATIC, "modelgraph.css"), Path(STATIC, "modelgraph.js")
_TABLE_STYLE = Path(__file__).with_name("modelgraph-table.css")


class modelgraph_viewer(nodes.General, nodes.Element):
    """Holds finished `markup`. A raw node would put every label into the site's search index."""


def viewer_node(drawing: Drawing, use: DirectiveUse, linker: Linker) -> modelgraph_viewer:
    hrefs = {key: linker.href(key, symbol) for key, symbol in drawing.symbols.items()}
    links = {key: href for key, href in hrefs.items() if href}
    markup = figure_html(drawing, id=use.id, links=links, alt=use.alt, width=use.width)
    return modelgraph_viewer(markup=markup)


def _visit_viewer(translator: HTML5Translator, node: modelgraph_viewer) -> None:
    translator.body.append(node["markup"])
    raise nodes.SkipNode


def _has_viewer(app: Sphinx) -> bool:
    return app.builder.format == "html" and figure_form(app.builder) == "drawing"


def _copy_assets(app: Sphinx, env: BuildEnvironment) -> None:
    """Before pages are written, because each page quotes the checksum of its assets."""
    if _has_viewer(app) and directive_uses(env):
        for asset in (_STYLE, _SCRIPT, _TABLE_STYLE):
            copy = Path(app.outdir, "_static", asset.name)
            if not copy.exists() or copy.read_bytes() != asset.read_bytes():
                write_whole(copy, asset.read_bytes())


def _add_assets(
    app: Sphinx, page: str, template: str, context: dict[str, Any], doctree: nodes.document | None
) -> None:
    if doctree is None or not _has_viewer(app):
        return
    viewer = doctree.next_node(modelgraph_viewer) is not None
    if viewer or any(ERROR_CLASS in node["classes"] for node in doctree.findall(nodes.paragraph)):
        app.add_css_file(_STYLE.name)
    if viewer:
        app.add_js_file(_SCRIPT.name, loading_method="defer")
    if any(TABLE_CLASS in node["classes"] for node in doctree.findall(nodes.table)):
        app.add_css_file(_TABLE_STYLE.name)


def setup_html(app: Sphinx) -> None:
    app.add_node(modelgraph_viewer, html=(_visit_viewer, None))
    app.connect("env-updated", _copy_assets)
    app.connect("html-page-context", _add_assets)
