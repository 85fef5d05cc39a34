"""From constructor to SVG, beside other tools."""

import json
import re
import shutil
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.speed.commands import run_python
from benchmarks.speed.report import Target, print_table


class Contender(NamedTuple):
    """`function` is in `contenders`. `goal` is how many times slower than ours it should be."""

    function: str
    package: str
    goal: int = 0
    #: It takes so long that it gets only one model of each family.
    sampled: bool = False


_OURS = "modelgraph"
_CONTENDERS = (
    Contender(_OURS, "sphinx_modelgraph"),
    Contender("modelgraph_page", "sphinx_modelgraph"),
    Contender("torchview", "torchview", goal=10),
    Contender("torchview_meta", "torchview", goal=2),
    Contender("torchview_built_on_meta", "torchview", goal=2),
    Contender("plain_fx", "torch", sampled=True),
    Contender("torchlens", "torchlens", sampled=True),
)


def one_of_each_family(names: Sequence[str]) -> list[str]:
    """The first by name of those that begin with the same letters."""
    families: dict[str, str] = {}
    for name in names:
        families.setdefault(re.split(r"[\d_]", name)[0], name)
    return list(families.values())


def compare_with_peers(names: Sequence[str]) -> list[Target]:
    """Each tool runs in a process of its own, because some patch torch."""
    rows: list[Sequence[object]] = [("Tool", "Models", "Mean ms", "Times ours", "Peak MB")]
    targets = []
    ours: dict[str, float] = {}
    for function, package, goal, sampled in _CONTENDERS:
        if not find_spec(package) or (package != "sphinx_modelgraph" and not shutil.which("dot")):
            print(f"Skipped {function}: it needs {package} and Graphviz's dot.")
            continue
        print(f"Timing {function}", file=sys.stderr, flush=True)
        chosen = one_of_each_family(names) if sampled else names
        cost = run_python("-m", "benchmarks.speed.contenders", function, *chosen, watch_memory=True)
        seconds = {name: took for name, took in json.loads(cost.output).items() if took}
        if function == _OURS:
            ours = seconds
            drawn = f"{len(ours)} of {len(names)}"
            targets.append(Target("Every classifier is drawn", drawn, len(ours) == len(names)))
        ratio = geometric_mean(seconds[name] / ours[name] for name in seconds.keys() & ours.keys())
        mean = 1000 * geometric_mean(seconds.values())
        done = f"{len(seconds)} of {len(chosen)}"
        rows.append((function, done, f"{mean:.0f}", f"{ratio:.1f}", f"{cost.memory:.0f}"))
        if goal:
            targets.append(
                Target(f"{goal}× faster than {function}", f"{ratio:.1f}×", ratio >= goal)
            )
    print_table("From constructor to SVG (geometric means)", rows)
    return targets
