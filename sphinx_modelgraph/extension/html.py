"""The viewer in HTML pages, and its style and script on just the pages that need them."""

from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.writers.html5 import HTML5Translator

from sphinx_modelgraph.draw import Drawing, figure_html
from sphinx_modelgraph.draw.assets import viewer_script, viewer_style
from sphinx_modelgraph.extension.build import figure_form
from sphinx_modelgraph.extension.directive_uses import DirectiveUse, directive_uses
from sphinx_modelgraph.extension.links import Linker
from sphinx_modelgraph.extension.tables import TABLE_CLASS
from sphinx_modelgraph.runner import write_whole

ERROR_CLASS = "modelgraph-error"
# In a folder of their own, so that a site's files of the same names do not replace them.
_STYLE = "sphinx_modelgraph/modelgraph.css"
_SCRIPT = "sphinx_modelgraph/modelgraph.js"
_TABLE_STYLE = "sphinx_modelgraph/modelgraph-table.css"


class modelgraph_viewer(nodes.General, nodes.Element):
    """Holds finished `markup`. A raw node would put every label into the site's search index."""


def viewer_node(drawing: Drawing, use: DirectiveUse, linker: Linker) -> modelgraph_viewer:
    """The node for one figure, with its links as they are from the page that `linker` is for."""
    links = {key: linker.urls(key, symbol) for key, symbol in drawing.symbols.items()}
    markup = figure_html(drawing, id=use.id, links=links, alt=use.alt, width=use.width)
    return modelgraph_viewer(markup=markup)


def _visit_viewer(translator: HTML5Translator, node: modelgraph_viewer) -> None:
    translator.body.append(node["markup"])
    raise nodes.SkipNode


def has_viewer(app: Sphinx) -> bool:
    """Whether the builder writes pages that run script."""
    return app.builder.format == "html" and figure_form(app.builder) == "drawing"


def _copy_assets(app: Sphinx, env: BuildEnvironment) -> None:
    """Before pages are written, because each page quotes the checksum of its assets."""
    if has_viewer(app) and directive_uses(env):
        assets = {
            _STYLE: viewer_style().encode(),
            _SCRIPT: viewer_script().encode(),
            _TABLE_STYLE: Path(__file__).with_name("modelgraph-table.css").read_bytes(),
        }
        for name, content in assets.items():
            copy = Path(app.outdir, "_static", name)
            if not copy.exists() or copy.read_bytes() != content:
                write_whole(copy, content)


def _add_assets(
    app: Sphinx, page: str, template: str, context: dict[str, Any], doctree: nodes.document | None
) -> None:
    if doctree is None or not has_viewer(app):
        return
    viewer = doctree.next_node(modelgraph_viewer) is not None
    if viewer or any(ERROR_CLASS in node["classes"] for node in doctree.findall(nodes.paragraph)):
        app.add_css_file(_STYLE)
    if viewer:
        app.add_js_file(_SCRIPT, loading_method="defer")
    if any(TABLE_CLASS in node["classes"] for node in doctree.findall(nodes.table)):
        app.add_css_file(_TABLE_STYLE)


def setup_html(app: Sphinx) -> None:
    app.add_node(modelgraph_viewer, html=(_visit_viewer, None))
    app.connect("env-updated", _copy_assets)
    app.connect("html-page-context", _add_assets)
