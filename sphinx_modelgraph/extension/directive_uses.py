"""Remembers each use of a directive, so that a build can run all of them together.

Reading a page leaves a `modelgraph_slot` node where the figure or table will go. The slot's
`DirectiveUse` is also kept on Sphinx's environment, which outlives the build.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment

from sphinx_modelgraph.extension.conditions import Condition, conditions_around
from sphinx_modelgraph.runner import Order, Problem


@dataclass(frozen=True)
class DirectiveUse:
    """One directive in one page, or one figure that `modelgraph_autodoc` added."""

    docname: str
    #: "file:line", for warnings.
    location: str
    #: Unique in the whole site, which singlehtml makes into one page.
    id: str
    #: What to make, or why the directive could not be read.
    order: Order | Problem
    alt: str = ""
    width: str = ""
    #: The `only` and `ifconfig` directives that it stands in.
    conditions: tuple[Condition, ...] = ()


class modelgraph_slot(nodes.General, nodes.Element):
    """Holds the place, in a figure or a table, of what its `use` will give."""


class optional_figure(nodes.figure):
    """A figure that is dropped, and takes no number, if its target turns out to be no model."""


def directive_uses(env: BuildEnvironment) -> dict[str, list[DirectiveUse]]:
    """The uses in each document."""
    return vars(env).setdefault("modelgraph_uses", {})


def _collect(app: Sphinx, doctree: nodes.document) -> None:
    """Read the finished document, since some extensions parse a docstring only to discard it."""
    slots = list(doctree.findall(modelgraph_slot))
    for slot in slots:
        slot["use"] = replace(slot["use"], conditions=conditions_around(slot))
    if slots:
        directive_uses(app.env)[app.env.docname] = [slot["use"] for slot in slots]


def _purge(app: Sphinx, env: BuildEnvironment, docname: str) -> None:
    directive_uses(env).pop(docname, None)


def _merge(
    app: Sphinx, env: BuildEnvironment, docnames: Collection[str], other: BuildEnvironment
) -> None:
    read = {name: uses for name, uses in directive_uses(other).items() if name in docnames}
    directive_uses(env).update(read)


def setup_directive_uses(app: Sphinx) -> None:
    app.add_node(modelgraph_slot)
    app.connect("doctree-read", _collect, priority=900)
    app.connect("env-purge-doc", _purge)
    app.connect("env-merge-info", _merge)
