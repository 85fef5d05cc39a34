"""Between reading and writing: fill every order of the site, warn, and name the pages to redo."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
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
from sphinx_modelgraph.extension.warn import logger, warn
from sphinx_modelgraph.runner import (
    Cache,
    Finished,
    Form,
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
    """What the writing phase needs to know."""

    results: dict[DirectiveUse, OrderResult]
    pages: Pages
    sources: Sources


_builds: WeakKeyDictionary[Sphinx, SiteBuild] = WeakKeyDictionary()


def build_of(app: Sphinx) -> SiteBuild | None:
    """None until the orders are filled, and for a builder that needs none."""
    return _builds.get(app)


def figure_form(builder: Builder) -> Form:
    """A builder with neither the viewer nor pictures takes the drawing's description."""
    if builder.format == "latex":
        return "pdf"
    # epub and the help formats run no script.
    if builder.format == "html" and getattr(builder, "embedded", False):
        return "svg" if "image/svg+xml" in builder.supported_image_types else "png"
    return "drawing"


def _fill_orders(app: Sphinx, env: BuildEnvironment) -> list[str]:
    """Runs on every build, not only for changed pages: a source may be backdated, and a failure
    is tried and reported again."""
    if app.builder.name in _BLIND:
        return []
    uses = [
        use
        for _, in_page in sorted(directive_uses(env).items())
        for use in in_page
        if all(holds(condition, app) for condition in use.conditions)
    ]
    form = figure_form(app.builder)
    orders = {
        use: replace(use.order, form=form) if use.order.form == "drawing" else use.order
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
    _remark(runner.traces)
    for use, result in results.items():
        for problem in result.problems:
            warn(problem, use.location)
    _builds[app] = SiteBuild(results, Pages(app, results), runner.traces.sources)
    return _builds[app].pages.outdated()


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
    return Runner(
        WorkerSettings(str(root), settings.timeout, settings.max_memory, dot),
        Traces(Cache(cache), Sources(root), store, settings.max_memory),
        progress,
        settings.jobs,
    )


def _remark(traces: Traces) -> None:
    """Say what is worth knowing and is no reason to fail a build."""
    if error := traces.cache.error:
        logger.info("modelgraph: cannot write the cache %s: %s", traces.cache.folder, error)
    if traces.passed_over:
        names = ", ".join(sorted(traces.passed_over))
        logger.info("modelgraph: passed over, because they need other arguments: %s", names)
    if traces.store and (unused := traces.store.unused()):
        logger.info(
            "modelgraph: this build did not use these files in %s: %s",
            traces.store.folder,
            ", ".join(unused),
        )


def _finish(app: Sphinx, error: Exception | None) -> None:
    if error is None and (build := build_of(app)):
        build.pages.save()


def setup_build(app: Sphinx) -> None:
    app.connect("env-updated", _fill_orders)
    app.connect("build-finished", _finish)
