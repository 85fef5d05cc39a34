"""From what a directive says, and what it inherits from conf.py, to an order for the runner."""

from dataclasses import dataclass

from msgspec.structs import replace

from sphinx_modelgraph.errors import RequestError
from sphinx_modelgraph.extension.patterns import Match, Options, match_patterns
from sphinx_modelgraph.extension.settings import Settings
from sphinx_modelgraph.request import (
    TraceRequest,
    is_pattern,
    make_request,
    make_view,
    parse_target,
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
        requests = tuple(self._request(target, body, options) for target in targets or [""])
        alone = targets[0] if len(targets) == 1 else ""
        return Order(requests, make_view(*self._layers(alone, options)), form)

    def documented(self, name: str) -> str:
        """The target for the documented object `name`."""
        arguments = self._match(name).arguments
        return f"{name}({arguments})" if arguments else name

    def _layers(self, target: str, options: Options) -> list[Options]:
        """The options for `target`, the weakest first."""
        return [self.settings.defaults, *self._match(target).layers, options]

    def _match(self, target: str) -> Match:
        name = target.partition("(")[0].strip().replace(":", ".")
        names = [name, f"{self.scope}.{name}"] if self.scope else [name]
        return match_patterns(self.settings.autodoc, *names) if name else Match()

    def _request(self, target: str, body: str, options: Options) -> TraceRequest:
        # A plain name from the scope's own package needs no scope, and so shares its trace.
        absolute = "(" not in target and target.startswith(self.scope.partition(".")[0] + ".")
        scope = "" if absolute else self.scope
        layers = self._layers(target, options)
        if not is_pattern(target):
            return make_request(*layers, target=target, body=body, scope=scope)
        glob, bracket, rest = target.partition("(")
        call = repr(parse_target("model" + bracket + rest)).removeprefix("model")
        return replace(make_request(*layers, scope=scope), target=glob.strip() + call)


def check_one_source(targets: list[str], body: str) -> None:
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
