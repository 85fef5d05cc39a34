"""Trace every model of the zoo, check it against a plain run, and print each failure."""

import argparse
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.zoo.catalogue import Entry, entries
from benchmarks.zoo.reference import differences, reference
from sphinx_modelgraph import ModelGraphError
from sphinx_modelgraph.graph import to_json
from sphinx_modelgraph.tracing import trace_request


def cannot_run(entry: Entry, error: ModelGraphError) -> bool:
    """Whether a plain run fails just as the trace did, as with a default config that is unsound."""
    try:
        reference(entry.request, None)
    except Exception as own:
        return " ".join(str(own).split())[:60] in " ".join(str(error).split())
    return False


def judge(entry: Entry, options: argparse.Namespace) -> tuple[str, str]:
    """One of "right", "FAILED", "unchecked" and "left out", and the reason."""
    start = time.perf_counter()
    try:
        graph = trace_request(entry.request)
    except ModelGraphError as error:
        return "left out" if cannot_run(entry, error) else "FAILED", " ".join(str(error).split())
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
            if not found:
                return "unchecked", f"the plain run failed with {error!r}"
    return "FAILED" if found else "right", "; ".join(found)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.zoo", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="globs, such as 'timm.res*'")
    parser.add_argument("--save", type=Path, metavar="DIR", help="write each trace there")
    parser.add_argument("--no-check", action="store_true", help="skip the slow plain run")
    parser.add_argument("-v", "--verbose", action="store_true", help="print a line for each model")
    options = parser.parse_args()
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries(*options.patterns):
        verdict, reason = judge(entry, options)
        if reason:
            print(f"{verdict} {entry.name}: {reason}", flush=True)
        counts[entry.name.partition(".")[0]][verdict] += 1
    if not counts:
        parser.error("no model matches")
    for group, count in counts.items():
        print(f"{group}:", ", ".join(f"{number} {verdict}" for verdict, number in count.items()))
    return int(any(count["FAILED"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
