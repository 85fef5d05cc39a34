"""The title of a panel, and the few facts beside it."""

from sphinx_modelgraph.analysis.facts import ModelFacts
from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.view.figure import Name
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.labels import Labeller
from sphinx_modelgraph.view.wording.text import cache_text, count_text, parameters_text, short_path
from sphinx_modelgraph.view.wording.titles import title_of


def model_heading(scope: Scope, flow: Flow, facts: ModelFacts | None = None) -> tuple[Name, str]:
    """The title and subtitle of the first panel."""
    graph, module = flow.graph, scope.module
    if module.path:
        count = sum(weight.size for weight in flow.weights_under(module))
        title, parts = module.type, [short_path(module.path, 40), parameters_text(count)]
    else:
        title = graph.model or module.type
        method = [f"{graph.method}()"] * (graph.method not in ("", "forward"))
        parts = [*method, *(_sizes(facts) if facts else [parameters_text(graph.parameters)])]
    parts += ["training mode"] * (graph.mode == "train")
    return Name(scope.label or title, module.symbol), " · ".join(parts)


def _sizes(facts: ModelFacts) -> list[str]:
    """How large the model is, how much of it a token uses, and what a token adds to its cache."""
    parts = [parameters_text(facts["parameters"])]
    if facts["active_parameters"] < facts["parameters"]:
        parts[0] += f", {count_text(facts['active_parameters'])} active for a token"
    if elements := facts["cache_per_token"]:
        parts.append(f"cache {cache_text(elements)} a token at 16 bits")
    return parts


def block_heading(block: Item, labeller: Labeller) -> tuple[Name, str]:
    """The title and subtitle of the panel that shows the inside of `block`."""
    title = title_of(block, labeller.plumbing)
    name = title[0] if len(title) == 1 else Name(" · ".join(name.text for name in title))
    inner = next((part.path for part in block.parts if part.path), "")
    if block.scope and block.scope.is_call:
        where = short_path(block.path, 30)
    elif inner and not block.scope:
        where = f"at {short_path(inner, 30)}"
    else:
        module = block.path or labeller.flow.nodes[block.ops[0]].module
        where = module and f"in {short_path(module, 30)}"
    where = where if "paths" in labeller.details else ""
    count = labeller.costs.parameters(block)
    return name, " · ".join(filter(None, [where, parameters_text(count) if count else ""]))
