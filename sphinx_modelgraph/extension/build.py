"""The step between reading and writing: runs the models of the whole site, and gives warnings."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4
from weakref import WeakKeyDictionary

from msgspec.structs import replace
from sphinx.application import Sphinx
from sphinx.builders import Builder
from sphinx.environment import BuildEnvironment
from sphinx.util.display import status_iterator

from sphinx_modelgraph.extension.conditions import holds
from sphinx_modelgraph.extension.directive_uses import DirectiveUse, directive_uses
from sphinx_modelgraph.extension.pages import Pages
from sphinx_modelgraph.extension.settings import settings_of
from sphinx_modelgraph.extension.summary import summary
from sphinx_modelgraph.extension.text_area import text_area
from sphinx_modelgraph.extension.warn import logger, warn
from sphinx_modelgraph.runner import (
    Cache,
    Finished,
    Form,
    Order,
    OrderResult,
    Problem,
    Runner,
    Sources,
    Store,
    Traces,
    WorkerSettings,
)

#: Builders that show no figure and no table, so nothing is traced for them.
_BLIND = ("gettext", "linkcheck", "doctest", "coverage", "changes", "spelling")


@dataclass(frozen=True)
class SiteBuild:
    """The results of one build, kept until its pages are written."""

    results: dict[DirectiveUse, OrderResult]
    pages: Pages
    traces: Traces

    @property
    def sources(self) -> Sources:
        return self.traces.sources


_builds: WeakKeyDictionary[Sphinx, SiteBuild] = WeakKeyDictionary()


def build_of(app: Sphinx) -> SiteBuild | None:
    """None until the orders are filled, and for a builder that needs none."""
    return _builds.get(app)


def figure_form(builder: Builder) -> Form:
    """The form in which `builder` takes figures. Plain text takes a drawing's description."""
    if builder.format == "latex":
        return "pdf"
    # epub and the help formats run no script.
    if builder.format == "html" and getattr(builder, "embedded", False):
        return "svg" if "image/svg+xml" in builder.supported_image_types else "png"
    return "drawing"


def _for_builder(order: Order, width: str, app: Sphinx) -> Order:
    """The order of a figure in the builder's form. LaTeX offers it the room of a page."""
    order = replace(order, form=figure_form(app.builder))
    if app.builder.format != "latex" or order.view.size:
        return order
    return replace(order, view=replace(order.view, size=text_area(app.config, width)))


def _fill_orders(app: Sphinx, env: BuildEnvironment) -> list[str]:
    """Fill the orders of all pages, and name those that must be written again.

    Unchanged pages take part too, since their models may have changed, or have failed last time.
    """
    if app.builder.name in _BLIND:
        return []
    uses = [
        use
        for _, in_page in sorted(directive_uses(env).items())
        for use in in_page
        if all(holds(condition, app) for condition in use.conditions)
    ]
    orders = {
        use: _for_builder(use.order, use.width, app) if use.order.form == "drawing" else use.order
        for use in uses
        if not isinstance(use.order, Problem)
    }
    runner = _make_runner(app)
    filled = runner.fill(set(orders.values())) if orders else {}
    results = {
        use: OrderResult(problems=(use.order,))
        if isinstance(use.order, Problem)
        else filled[orders[use]]
        for use in uses
    }
    runner.traces.cache.prune()
    _warn(results)
    _builds[app] = SiteBuild(results, Pages(app, results), runner.traces)
    return _builds[app].pages.outdated()


def _warn(results: dict[DirectiveUse, OrderResult]) -> None:
    given = set()
    for use, result in results.items():
        for problem in result.problems:
            if not (problem.once and problem in given):
                warn(problem, use.location)
            given.add(problem)


def _make_runner(app: Sphinx) -> Runner:
    settings, root = settings_of(app.config), Path(app.confdir)

    def progress(finished: Iterator[Finished], verb: str, count: int) -> Iterable[Finished]:
        summary = f"{verb} models... "
        return status_iterator(
            finished, summary, "blue", count, app.verbosity, lambda item: str(item[0])
        )

    cache = root / Path(settings.cache or Path(app.doctreedir, "modelgraph")).expanduser()
    checking = settings.traces_mode == "check"
    store = Store(root / settings.traces, checking) if settings.traces else None
    dot = settings.dot if Path(settings.dot).name == settings.dot else str(root / settings.dot)
    outputs = _output_folders(app, cache, *([store.folder] if store else []))
    sources = Sources(
        root, outputs, epoch=vars(app.env).setdefault("modelgraph_epoch", uuid4().hex)
    )
    return Runner(
        WorkerSettings(str(root), settings.timeout, settings.max_memory, dot, outputs),
        Traces(Cache(cache), sources, store, settings.max_memory, _mocked(app)),
        progress,
        settings.jobs,
    )


def _output_folders(app: Sphinx, *ours: Path) -> tuple[str, ...]:
    out = Path(app.outdir)
    # By convention, the other builders write beside this one.
    shared = [out.parent] if out.parent.name in ("_build", "build") else []
    return tuple(map(str, (out, *shared, app.doctreedir, *ours)))


def _mocked(app: Sphinx) -> frozenset[str]:
    """The packages that conf.py has autodoc mock, or has put mocks for in `sys.modules`."""
    settings = ("autodoc_mock_imports", "autosummary_mock_imports")
    listed = [name for setting in settings for name in getattr(app.config, setting, None) or ()]
    # This is asked only of a package that is not installed, so any module of its name is a mock.
    return frozenset(name.partition(".")[0] for name in [*listed, *sys.modules])


def _finish(app: Sphinx, error: Exception | None) -> None:
    if error is None and (build := build_of(app)):
        build.pages.save()
        if build.traces.store:
            build.traces.store.remove_drafts()
        for line in summary(build.results.values(), build.traces, app.verbosity > 0):
            logger.info("modelgraph: %s", line)


def setup_build(app: Sphinx) -> None:
    app.connect("env-updated", _fill_orders)
    app.connect("build-finished", _finish)
