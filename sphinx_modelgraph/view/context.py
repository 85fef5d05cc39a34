"""What every view of a Graph starts from, whether it ends as a figure or as a table."""

from functools import cached_property

from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.plumbing import Plumbing
from sphinx_modelgraph.analysis.scopes import select_scope
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.simplify.outline import Outline
from sphinx_modelgraph.view.wording.labels import Labeller


class ViewContext:
    """A graph read under some options. `scope` is the part to draw, with the options marked in it.

    A complete view has a box for every node. Any other is made from `outline`.
    """

    def __init__(self, graph: Graph, view: ViewOptions, is_complete: bool = False) -> None:
        self.graph, self.view = graph, view
        self.flow = Flow(graph)
        self.scope, self.warnings = select_scope(self.flow, view)
        hides = "plumbing" in view.hide if is_complete else "plumbing" not in view.show
        self.plumbing = Plumbing(self.flow, hides)
        self.costs = Costs(self.plumbing)
        details = {"shapes", "paths", "notes", *view.show} - set(view.hide)
        self.labeller = Labeller(self.plumbing, self.costs, details)

    @cached_property
    def outline(self) -> Outline:
        """The tree of items that a simplified view chooses its boxes from."""
        return Outline(self.plumbing, self.scope, self.view)


def wants_every_node(graph: Graph, view: ViewOptions) -> bool:
    """Whether the view is the complete graph, as it is by default for fx and autograd."""
    return view.depth == "all" or (view.depth is None and graph.tracer != "eager")
