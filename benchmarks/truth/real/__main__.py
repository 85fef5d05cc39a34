"""Test the claims about small models on the real modules, and print those that differ."""

import argparse
import sys
from collections import Counter, defaultdict

import torch

from benchmarks.truth.real.judging import Verdict, judge_mechanisms, judge_remarks
from benchmarks.truth.real.models import Built, models
from benchmarks.truth.real.recording import RealRun
from sphinx_modelgraph import trace
from sphinx_modelgraph.analysis.flow import Flow
from sphinx_modelgraph.analysis.mechanisms import find_mechanisms
from sphinx_modelgraph.layout.fitting.build import build_figure
from sphinx_modelgraph.request import make_view, parse_options

OUTCOMES = ("agreed", "differed", "unchecked")


def verdicts(built: Built) -> list[Verdict]:
    """The verdicts on a model's mechanisms, and on the remarks in its default figure."""
    model, inputs = built
    first, *others = inputs.items()
    graph = trace(model, (first[1],), dict(others)).graph
    run = RealRun(model, inputs, graph)
    figure = build_figure(graph, make_view(parse_options({})))
    return [*judge_mechanisms(run, find_mechanisms(Flow(graph))), *judge_remarks(run, figure)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.truth.real", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="globs, such as 'causal.gem*'")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth model")
    parser.add_argument("--first", type=int, default=0, metavar="N", help="start at the Nth")
    parser.add_argument("-v", "--verbose", action="store_true", help="say why claims are unchecked")
    options = parser.parse_args()
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    judged = left_out = 0
    for name, build in list(models(options.patterns))[options.first :: options.every]:
        torch.manual_seed(0)
        try:
            model, inputs = built = build()
            first, *others = inputs.items()
            with torch.no_grad():
                model(first[1], **dict(others))
        except Exception as error:  # A config that was made small may be unsound in any way.
            print(f"left out {name}: {error!r:.100}", flush=True)
            left_out += 1
            continue
        judged += 1
        found = verdicts(built)
        for verdict in found:
            counts[verdict.claim][verdict.outcome] += 1
        for claim, outcome, detail in dict.fromkeys(found):
            if outcome == "differed" or (options.verbose and outcome == "unchecked"):
                print(f"{outcome.upper()} {claim}: {name}: {detail}", flush=True)
    total = sum(counts.values(), Counter())
    for claim, count in [*sorted(counts.items()), ("All claims", total)]:
        print(f"{claim:34}", *(f"{count[outcome]:6,} {outcome}" for outcome in OUTCOMES))
    print(
        f"{judged} models; {left_out} left out, since they are too large or do not run when small"
    )
    return int(total["differed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
