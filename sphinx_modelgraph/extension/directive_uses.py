"""Each use of a directive, kept on the environment so that a build can run them all together."""

from collections.abc import Collection
from dataclasses import dataclass

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment

from sphinx_modelgraph.runner import Order, Problem


@dataclass(frozen=True)
class DirectiveUse:
    docname: str
    #: "file:line", for warnings.
    location: str
    #: Unique in the whole site, which singlehtml makes into one page.
    id: str
    #: What to make, or why the directive could not be read.
    order: Order | Problem
    alt: str = ""
    width: str = ""


class modelgraph_slot(nodes.General, nodes.Element):
    """Holds the place, in a figure or a table, of what its `use` will give."""


def directive_uses(env: BuildEnvironment) -> dict[str, list[DirectiveUse]]:
    """The uses in each document."""
    return vars(env).setdefault("modelgraph_uses", {})


def _collect(app: Sphinx, doctree: nodes.document) -> None:
    """From the finished document: some extensions parse a docstring only to throw it away."""
    if uses := [slot["use"] for slot in doctree.findall(modelgraph_slot)]:
        directive_uses(app.env)[app.env.docname] = uses


def _purge(app: Sphinx, env: BuildEnvironment, docname: str) -> None:
    directive_uses(env).pop(docname, None)


def _merge(
    app: Sphinx, env: BuildEnvironment, docnames: Collection[str], other: BuildEnvironment
) -> None:
    directive_uses(env).update(
        {name: uses for name, uses in directive_uses(other).items() if name in docnames}
    )


def setup_directive_uses(app: Sphinx) -> None:
    app.add_node(modelgraph_slot)
    app.connect("doctree-read", _collect, priority=900)
    app.connect("env-purge-doc", _purge)
    app.connect("env-merge-info", _merge)
