"""The title of a panel, and the few facts beside it."""

from collections.abc import Sequence

from sphinx_modelgraph.analysis.facts import cache_per_token, idle_parameters
from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.mechanisms import Mechanism
from sphinx_modelgraph.analysis.scopes import Scope
from sphinx_modelgraph.graph import Weight
from sphinx_modelgraph.view.figure import Name
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.wording.labels import Labeller
from sphinx_modelgraph.view.wording.text import cache_text, count_text, parameters_text, short_path
from sphinx_modelgraph.view.wording.titles import title_of


def model_heading(
    scope: Scope, flow: Flow, mechanisms: Sequence[Mechanism] = (), tells_trained: bool = False
) -> tuple[Name, str]:
    """The title and subtitle of the first panel."""
    graph, module = flow.graph, scope.module
    trained = _trained_text(flow.weights_under(module)) if tells_trained else ""
    if module.path:
        count = sum(weight.size for weight in flow.weights_under(module))
        title, parts = module.type, [short_path(module.path, 40), parameters_text(count) + trained]
    else:
        title = graph.model or module.type
        method = [f"{graph.method}()"] * (graph.method not in ("", "forward"))
        parts = [*method, *_sizes(flow, mechanisms, trained)]
    parts += ["training mode"] * (graph.mode == "train")
    return Name(scope.label or title, module.symbol), " · ".join(parts)


def _trained_text(weights: Sequence[Weight]) -> str:
    """What follows the count of parameters where only some train: ", 35.1M trained"."""
    total = sum(weight.size for weight in weights)
    trained = sum(weight.size for weight in weights if weight.trainable)
    if trained in (0, total):
        return ""
    if count_text(trained) == count_text(total):
        return f", {count_text(total - trained)} frozen"
    return f", {count_text(trained)} trained"


def _sizes(flow: Flow, mechanisms: Sequence[Mechanism], trained: str) -> list[str]:
    """How large the model is, how much of it a token uses, and what a token adds to its cache."""
    parameters = flow.graph.parameters
    parts = [parameters_text(parameters) + trained]
    if idle := idle_parameters(flow, mechanisms):
        parts[0] += f", {count_text(parameters - idle)} active for a token"
    if elements := cache_per_token(flow, mechanisms):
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
