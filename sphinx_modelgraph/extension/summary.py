"""The closing summary of a build: what was drawn, what was skipped, and why."""

from collections.abc import Collection, Iterator, Mapping

from sphinx_modelgraph.runner import OrderResult, Traces

#: A longer list of names is cut short, unless the build runs with -v.
_MOST_NAMES = 12


def summary(results: Collection[OrderResult], traces: Traces, verbose: bool) -> Iterator[str]:
    """The lines of the summary. None of this is a reason to fail a build."""

    def names(targets: Collection[str]) -> str:
        shown = sorted(targets)[: None if verbose else _MOST_NAMES]
        more = len(targets) - len(shown)
        return ", ".join(shown) + (f", and {more} more (-v lists them)" if more else "")

    tally = traces.tally
    if results:
        drawn = [result.rendered for result in results if result.rendered]
        tables = sum(rendered.table is not None for rendered in drawn)
        equations = sum(rendered.equations is not None for rendered in drawn)
        figures = len(drawn) - tables - equations
        failed = sum(not result.rendered and bool(result.problems) for result in results)
        origins = {
            "traced": tally.traced,
            "from the cache": tally.from_cache,
            "from stored traces": tally.from_store,
        }
        models = ", ".join(f"{count} {origin}" for origin, count in origins.items() if count)
        yield (
            f"{_counted(figures, 'figure')} and {_counted(tables, 'table')} drawn"
            + (f", {_counted(equations, 'set')} of equations written" if equations else "")
            + (f", {failed} not shown" if failed else "")
            + (f". Models: {models}." if models else ".")
        )
    if tally.failed:
        yield f"failed, as the warnings above say: {names(tally.failed)}"
    if tally.need_arguments:
        yield "skipped, because they need arguments:" + _reasons(tally.need_arguments)
    if tally.not_models:
        yield f"skipped, because they are base classes or no models: {names(tally.not_models)}"
    if tally.not_called:
        yield (
            "skipped, because nothing shows that they build a module (to draw one, annotate it "
            f"with '-> nn.Module', or name it in full): {names(tally.not_called)}"
        )
    if tally.not_stored:
        yield (
            "skipped, because they cannot run here and have no stored trace: "
            + names(tally.not_stored)
        )
    if tally.without_pattern:
        yield "drawn without their patterns' options:" + _reasons(tally.without_pattern)
    if error := traces.cache.error:
        yield f"cannot write the cache {traces.cache.folder}: {error}"
    if traces.store and (unused := traces.store.unused()):
        yield f"this build did not use these files in {traces.store.folder}: {', '.join(unused)}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _reasons(reasons: Mapping[str, str]) -> str:
    entries = (f"{name}: {reason}" for name, reason in sorted(reasons.items()))
    return "".join("\n  " + entry.strip().replace("\n", "\n    ") for entry in entries)
