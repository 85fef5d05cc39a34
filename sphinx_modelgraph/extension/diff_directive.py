"""`modelgraph-diff`, which draws what changed between two models or stored traces."""

from os.path import relpath
from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace
from sphinx.application import Sphinx

from sphinx_modelgraph.errors import RequestError
from sphinx_modelgraph.extension.directives import FigureDirective
from sphinx_modelgraph.extension.orders import Context
from sphinx_modelgraph.extension.patterns import Options
from sphinx_modelgraph.extension.syntax import Typed
from sphinx_modelgraph.request import OPTIONS, TraceRequest, is_pattern, make_view, split_targets
from sphinx_modelgraph.runner import Order


class DiffDirective(FigureDirective):
    """Its order has two requests, the old model and the new."""

    #: The folder of conf.py, from which the runner reads stored traces.
    root: ClassVar[Path]

    def read_targets(self, typed: Typed) -> tuple[list[str], str]:
        targets = split_targets(typed.target) + split_targets(typed.body)
        return [target.strip("\"'") if _is_stored(target) else target for target in targets] or [
            ""
        ], ""

    def make_order(
        self, context: Context, targets: list[str], body: str, options: Options
    ) -> Order:
        if len(targets) != 2 or any(is_pattern(t) and not _is_stored(t) for t in targets):
            raise RequestError(
                "modelgraph-diff takes two models, the old and the new, each as a target or as "
                "the path of a stored .json trace: mypkg.NetV1, mypkg.NetV2."
            )
        models = [target for target in targets if not _is_stored(target)]
        if models:
            order = context.order(models, "", options, "drawing")
        elif name := next((name for name in options if OPTIONS[name].group == "trace"), ""):
            raise RequestError(
                f"The option {name!r} decides how a model is traced, and both sides are traces "
                "already. Remove the option, or name a model in place of a file."
            )
        else:
            order = Order((), make_view(context.settings.defaults, options), "drawing")
        if options.get("style") == "maps":
            raise RequestError("A diff is drawn in the style boxes. Remove the option 'style'.")
        traced = iter(order.requests)
        requests = (self._stored(t) if _is_stored(t) else next(traced) for t in targets)
        return replace(order, requests=tuple(requests))

    def _stored(self, path: str) -> TraceRequest:
        """A path starts at the document, as an image's does. The runner's start at conf.py."""
        _, whole = self.env.relfn2path(path)
        return TraceRequest(target=Path(relpath(whole, self.root)).as_posix())


def _is_stored(target: str) -> bool:
    return target.strip("\"'").lower().endswith(".json")


def setup_diff_directive(app: Sphinx) -> None:
    class SiteDiffDirective(DiffDirective):
        root = Path(app.confdir)

    app.add_directive("modelgraph-diff", SiteDiffDirective)
