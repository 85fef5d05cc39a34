"""The Sphinx extension: directives, autodoc, links and writers."""

from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata

from sphinx_modelgraph import __version__
from sphinx_modelgraph.extension.autodoc import setup_autodoc
from sphinx_modelgraph.extension.box_links import setup_box_links
from sphinx_modelgraph.extension.build import setup_build
from sphinx_modelgraph.extension.diff_directive import setup_diff_directive
from sphinx_modelgraph.extension.directive_uses import setup_directive_uses
from sphinx_modelgraph.extension.directives import setup_directives
from sphinx_modelgraph.extension.html import setup_html
from sphinx_modelgraph.extension.settings import setup_settings
from sphinx_modelgraph.extension.slots import setup_slots
from sphinx_modelgraph.extension.source_links import setup_source_links


def setup(app: Sphinx) -> ExtensionMetadata:
    setup_settings(app)
    setup_directives(app)
    setup_diff_directive(app)
    setup_autodoc(app)
    setup_directive_uses(app)
    setup_build(app)
    setup_slots(app)
    setup_source_links(app)
    setup_html(app)
    setup_box_links(app)
    return {
        "version": __version__,
        "env_version": 2,
        "parallel_read_safe": True,
        "parallel_write_safe": True,
    }
