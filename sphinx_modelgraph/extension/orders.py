"""From what a directive says, and what it inherits from conf.py, to an order for the runner."""

from dataclasses import dataclass

from msgspec.structs import replace

from sphinx_modelgraph.errors import RequestError
from sphinx_modelgraph.extension.patterns import Match, Options, by_specificity, match_patterns
from sphinx_modelgraph.extension.settings import Settings
from sphinx_modelgraph.request import (
    Rules,
    TraceRequest,
    full_names,
    is_pattern,
    make_request,
    make_view,
    trace_layer,
)
from sphinx_modelgraph.runner import Form, Order


@dataclass(frozen=True)
class Context:
    """What a directive inherits from conf.py and from its place in the document."""

    settings: Settings
    #: The current Python module, in which names are looked up first.
    scope: str = ""

    def merged(self, target: str, options: Options) -> Options:
        """The strongest value of each option for `target`."""
        layers = self._layers(target, options)
        return {name: value for layer in layers for name, value in layer.items()}

    def order(self, targets: list[str], body: str, options: Options, form: Form) -> Order:
        """The order for a directive's targets, or for its Python body."""
        requests = tuple(self._request(target, body, options) for target in targets or [""])
        alone = targets[0] if len(targets) == 1 else ""
        view = make_view(*self._layers(alone, options))
        inherited = "" if "arguments" in options else self.settings.defaults.get("arguments")
        call = f"({inherited})" if inherited else ""
        return Order(requests, view, form, rules=self._rules(targets, options), inherited_call=call)

    def documented(self, name: str, options: Options) -> str:
        """The target for the documented object `name`."""
        arguments = self.merged(name, options).get("arguments")
        return f"{name}({arguments})" if arguments else name

    def _layers(self, target: str, options: Options) -> list[Options]:
        """The options for `target`, the weakest first."""
        return [self.settings.defaults, *self._match(target).layers, options]

    def _match(self, target: str) -> Match:
        return match_patterns(self.settings.autodoc, *full_names(target, self.scope))

    def _rules(self, targets: list[str], options: Options) -> Rules:
        """Any pattern may turn out to name one of a glob's matches."""
        patterns = by_specificity(self.settings.autodoc)
        if not any(map(is_pattern, targets)):
            matching = [pattern for target in targets for pattern in self._match(target).patterns]
            patterns = tuple(pattern for pattern in patterns if pattern in matching)
        layers = tuple((p.glob, trace_layer(p.options)) for p in patterns if p.options)
        if not layers:
            return Rules()
        return Rules(trace_layer(self.settings.defaults), layers, trace_layer(options))

    def _request(self, target: str, body: str, options: Options) -> TraceRequest:
        """The request without the patterns' `arguments`, under which a trace may be stored."""
        # A plain name from the scope's own package needs no scope, and so shares its trace.
        absolute = "(" not in target and target.startswith(self.scope.partition(".")[0] + ".")
        scope = "" if absolute else self.scope
        patterns = (
            {name: value for name, value in layer.items() if name != "arguments"}
            for layer in self._match(target).layers
        )
        layers = [self.settings.defaults, *patterns, options]
        if not is_pattern(target):
            return make_request(*layers, target=target, body=body, scope=scope)
        glob, bracket, rest = target.partition("(")
        request = make_request(*layers, target="model" + bracket + rest, scope=scope)
        return replace(request, target=glob.strip() + request.target.removeprefix("model"))


def check_one_source(targets: list[str], body: str, options: Options) -> None:
    """Raise unless the directive says in exactly one way where its model comes from."""
    if body and not targets and options.get("arguments"):
        raise RequestError("A Python body builds its model itself, so it takes no 'arguments'.")
    if targets and body:
        raise RequestError(
            f"The directive has both a target, {targets[0]!r}, and a Python body. Keep one of "
            "them; a caption goes in the :caption: option."
        )
    if not targets and not body:
        raise RequestError(
            "The directive needs a target, such as mypkg.Net, or after a blank line a Python "
            "body that sets `model`."
        )
