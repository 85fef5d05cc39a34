"""Check the figures and tables of stored traces at several depths, and print what is false."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.truth import Evidence, Report, check_figure, check_table
from sphinx_modelgraph import ModelGraphError, Trace
from sphinx_modelgraph.layout.fitting.build import build_figure
from sphinx_modelgraph.request import make_view, parse_options
from sphinx_modelgraph.view.tables import layer_table


def reports(path: Path, depths: list[str]) -> Iterator[tuple[str, Report | None]]:
    """A report on each figure and table of a trace; None for one that is refused as too large."""
    graph = Trace.load(path).graph
    evidence = Evidence(graph)
    for depth in depths:
        # The default figure is checked as it comes, with every panel that opens on request.
        options = {} if depth == "auto" else {"depth": depth, "show": "params, flops"}
        view = make_view(parse_options(options))
        try:
            figure = build_figure(graph, view, insides=depth == "auto")
            yield f"figure at depth {depth}", check_figure(evidence, figure)
        except ModelGraphError:
            yield f"figure at depth {depth}", None
        try:
            yield f"table at depth {depth}", check_table(evidence, layer_table(graph, view))
        except ModelGraphError:
            yield f"table at depth {depth}", None


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.truth", description=__doc__)
    parser.add_argument("folder", type=Path, help="traces, as `benchmarks.zoo --save` writes them")
    parser.add_argument("patterns", nargs="*", default=["*"], help="globs, such as 'timm.res*'")
    parser.add_argument("--depths", default="auto,1,3", help="the default is auto,1,3")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth model")
    options = parser.parse_args()
    paths = [
        path
        for path in sorted(options.folder.glob("*.json"))
        if any(fnmatchcase(path.stem, pattern) for pattern in options.patterns)
    ][:: options.every]
    if not paths:
        parser.error("no trace matches")
    checked, false, views = Counter(), Counter(), Counter()
    wrong = set()
    for path in paths:
        for name, report in reports(path, options.depths.split(",")):
            views[name.partition(" ")[0] if report else "refused"] += 1
            if report is None:
                continue
            checked += report.checked
            false.update(each.kind for each in report.false)
            for each in {each.kind: each for each in reversed(report.false)}.values():
                print(
                    f"FALSE {each.kind}: {path.stem}, {name}: {each.where}: {each.why}", flush=True
                )
                wrong.add(path)
    for kind, count in checked.most_common():
        print(f"{kind:12}{count:10,} checked {false[kind]:7,} false")
    print(f"{views['figure']} figures and {views['table']} tables; {views['refused']} refused")
    print(f"{len(paths) - len(wrong)} of {len(paths)} models have nothing false")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
