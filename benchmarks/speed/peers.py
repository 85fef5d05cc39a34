"""From constructor to SVG, beside other tools."""

import json
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from statistics import geometric_mean
from subprocess import PIPE, Popen
from typing import NamedTuple

from benchmarks.speed.report import Target, print_table


class Contender(NamedTuple):
    """`function` is in `contenders`. `goal` is how many times slower than ours it should be."""

    function: str
    package: str
    goal: int = 0
    #: It takes so long that it gets only one model of each family.
    sampled: bool = False


#: For each model, its seconds (None if the tool failed) and the tool's peak MB so far.
Results = dict[str, tuple[float | None, float]]
_OURS = "modelgraph"
_CONTENDERS = (
    Contender(_OURS, "sphinx_modelgraph"),
    Contender("modelgraph_page", "sphinx_modelgraph"),
    Contender("torchview", "torchview", goal=7),
    Contender("torchview_meta", "torchview", goal=3),
    Contender("torchview_built_on_meta", "torchview", goal=3),
    Contender("plain_fx", "torch", sampled=True),
    Contender("torchlens", "torchlens", sampled=True),
)


def one_of_each_family(names: Sequence[str]) -> list[str]:
    """The first by name of those that begin with the same letters."""
    families: dict[str, str] = {}
    for name in names:
        families.setdefault(re.split(r"[\d_]", name)[0], name)
    return list(families.values())


def _take_turns(tools: Sequence[Contender], names: Sequence[str]) -> dict[str, Results]:
    """Each tool has its own process, because some patch torch. They take each model in turn, so
    that a machine whose speed drifts treats them alike."""
    results: dict[str, Results] = {tool.function: {} for tool in tools}
    sample = one_of_each_family(names)
    with ExitStack() as stack:
        processes = []
        for tool in tools:
            command = [sys.executable, "-m", "benchmarks.speed.contenders", tool.function]
            processes.append(
                stack.enter_context(Popen(command, stdin=PIPE, stdout=PIPE, text=True))
            )
        for process in processes:
            process.stdout.readline()  # It is ready.
        for name in names:
            print(f"Timing {name}", file=sys.stderr, flush=True)
            for tool, process in zip(tools, processes, strict=True):
                if name in sample or not tool.sampled:
                    print(name, file=process.stdin, flush=True)
                    results[tool.function][name] = json.loads(process.stdout.readline())
    return results


def compare_with_peers(names: Sequence[str]) -> list[Target]:
    tools = []
    for tool in _CONTENDERS:
        if find_spec(tool.package) and (tool.package == "sphinx_modelgraph" or shutil.which("dot")):
            tools.append(tool)
        else:
            print(f"Skipped {tool.function}: it needs {tool.package} and Graphviz's dot.")
    results = _take_turns(tools, names)
    ours = {name: took for name, (took, _) in results[_OURS].items() if took}
    drawn = f"{len(ours)} of {len(names)}"
    targets = [Target("Every classifier is drawn", drawn, len(ours) == len(names))]
    rows: list[Sequence[object]] = [("Tool", "Models", "Mean ms", "Times ours", "Peak MB")]
    for function, _, goal, _ in tools:
        seconds = {name: took for name, (took, _) in results[function].items() if took}
        memory = max(peak for _, peak in results[function].values())
        ratio = geometric_mean(seconds[name] / ours[name] for name in seconds.keys() & ours.keys())
        mean = 1000 * geometric_mean(seconds.values())
        done = f"{len(seconds)} of {len(results[function])}"
        rows.append((function, done, f"{mean:.0f}", f"{ratio:.1f}", f"{memory:.0f}"))
        if goal:
            targets.append(
                Target(f"{goal}× faster than {function}", f"{ratio:.1f}×", ratio >= goal)
            )
    print_table("From constructor to SVG (geometric means)", rows)
    return targets
