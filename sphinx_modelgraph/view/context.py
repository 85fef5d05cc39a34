"""What every view of a Graph starts from, whether it ends as a figure or as a table."""

from functools import cached_property

from sphinx_modelgraph.analysis.costs import Costs
from sphinx_modelgraph.analysis.enclosing import ScopeTree
from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.learned import learned_sources
from sphinx_modelgraph.analysis.mechanisms import Mechanism, find_mechanisms
from sphinx_modelgraph.analysis.plumbing import KINDS, Plumbing, hidden_kinds
from sphinx_modelgraph.analysis.scopes import CallTree, select_scope
from sphinx_modelgraph.analysis.single_steps import find_single_steps
from sphinx_modelgraph.graph import Graph
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.compose.contents import Contents, contents_of
from sphinx_modelgraph.view.edits import apply_edits
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.marking import mark_mechanisms
from sphinx_modelgraph.view.simplify.outline import Outline
from sphinx_modelgraph.view.wording.labels import Labeller


class ViewContext:
    """A graph read under some options. `scope` is the part to draw, with the options marked in it.

    A complete view has a box for every node. Any other is made from `outline`.
    """

    def __init__(self, graph: Graph, view: ViewOptions, is_complete: bool = False) -> None:
        self.graph, self.view = graph, view
        self.flow = Flow(graph)
        self.calls = CallTree(self.flow)
        self.scope, self.warnings = select_scope(self.calls, view)
        self.plumbing = Plumbing(self.flow, hidden_kinds(view, is_complete))
        self.edits = apply_edits(self.scope, self.plumbing, view, lambda: self.mechanisms)
        self.warnings += self.edits.warnings
        self.costs = Costs(self.plumbing)
        details = {"shapes", "paths", "notes", "names", "formulas", *view.show} - set(view.hide)
        self.labeller = Labeller(self.plumbing, self.costs, details, view.symbols)
        self._contents: dict[tuple[Item, frozenset[Item]], Contents] = {}

    @cached_property
    def outline(self) -> Outline:
        """The tree of items that a simplified view chooses its boxes from."""
        hidden = self.plumbing.reasons
        if KINDS["indices"] in self.plumbing.kinds:
            routing = (op for mechanism in self.mechanisms for op in mechanism.routing)
            hidden.update(dict.fromkeys(routing, KINDS["indices"]))
        self.plumbing.show(op for mechanism in self.mechanisms for op in mechanism.shown)
        steps = find_single_steps(self.plumbing, self.mechanisms)
        if "slices" not in self.view.hide:
            self.plumbing.show(op for step in steps for op in step.shown)
        tree = ScopeTree(self.scope, self.flow, hidden)
        mark_mechanisms(
            tree, [*self.mechanisms, *steps], keeps_modules=isinstance(self.view.depth, int)
        )
        return Outline(self.plumbing, self.scope, self.view)

    def contents(self, subject: Item, opened: frozenset[Item] = frozenset()) -> Contents:
        """The inside of `subject` with some items open. Every try at a page gets the same one."""
        if (subject, opened) not in self._contents:
            self._contents[subject, opened] = contents_of(self.outline, subject, opened)
        return self._contents[subject, opened]

    @cached_property
    def mechanisms(self) -> list[Mechanism]:
        """The mechanisms of the whole run."""
        return find_mechanisms(self.flow)

    @cached_property
    def learned_sources(self) -> dict[int, list[int]]:
        """The parameters that are a source of data, each with the operations that read it."""
        return learned_sources(self.plumbing)


def wants_every_node(graph: Graph, view: ViewOptions) -> bool:
    """Whether the view is the complete graph, as it is by default for fx and autograd."""
    return view.depth == "all" or (view.depth is None and graph.tracer != "eager")
