"""Trace every model of the zoo, check it against a plain run, and print each failure."""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

from benchmarks.zoo.catalogue import Entry, entries
from benchmarks.zoo.reference import differences, reference
from sphinx_modelgraph import ModelGraphError
from sphinx_modelgraph.graph import to_json
from sphinx_modelgraph.tracing import trace_request


def faults(entry: Entry, options: argparse.Namespace) -> list[str]:
    start = time.perf_counter()
    try:
        graph = trace_request(entry.request)
    except ModelGraphError as error:
        return [str(error)]
    if options.verbose:
        seconds, notes = time.perf_counter() - start, " ".join(n.kind for n in graph.notes)
        print(
            f"{entry.name:48} {graph.device:4} {len(graph.nodes):6} nodes {seconds:6.2f} s", notes
        )
    if options.save:
        (options.save / f"{entry.name}.json").write_text(to_json(graph), encoding="utf-8")
    found = [note.message for note in graph.notes if note.warns]
    if not options.no_check:
        try:
            found += differences(graph, reference(entry.request, graph))
        except Exception as error:
            found.append(f"the plain run failed, so the trace is unchecked: {error!r}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.zoo", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="globs, such as 'timm.res*'")
    parser.add_argument("--save", type=Path, metavar="DIR", help="write each trace there")
    parser.add_argument("--no-check", action="store_true", help="skip the slow plain run")
    parser.add_argument("-v", "--verbose", action="store_true", help="print a line for each model")
    options = parser.parse_args()
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)
    total, right = Counter(), Counter()
    for entry in entries(*options.patterns):
        found = faults(entry, options)
        for fault in found:
            print(f"FAILED {entry.name}: {fault}")
        sys.stdout.flush()
        group = entry.name.partition(".")[0]
        total[group] += 1
        right[group] += not found
    if not total:
        parser.error("no model matches")
    for group, count in total.items():
        print(f"{group}: {right[group]} of {count} right")
    return int(right.total() != total.total())


if __name__ == "__main__":
    sys.exit(main())
