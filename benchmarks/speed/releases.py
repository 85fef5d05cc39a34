"""The processor time of tracing, beside that of the last release."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from subprocess import DEVNULL, PIPE, Popen, run
from typing import NamedTuple

from benchmarks.speed.report import Target, print_table
from benchmarks.zoo.catalogue import entries

#: The commit of the last release.
RELEASE = "e56eb4e"
_ROOT = Path(__file__).parents[2]
_LLAMA = "transformers.LlamaForCausalLM(transformers.LlamaConfig())"
#: A model's name and target, an input with named axes, and the same input in numbers.
_AXES = (
    ("Llama", _LLAMA, "int64[B,T]", "int64[2,16]"),
    ("ResNet-50", "torchvision.models.resnet50", "B,3,H,W", "2,3,224,224"),
)
_AXES_LIMIT = 2.5
_REPEATS = 5
#: With --quick, one language model in this many is traced.
_SAMPLE_STEP = 8
_SLOWEST = 5


class Timing(NamedTuple):
    seconds: float
    #: A hash of all axis labels.
    labels: str


#: Traces a target with an input, with cold caches or not. None means that it failed.
Timer = Callable[[str, str, bool], Timing | None]


@contextmanager
def _timer(source: Path) -> Iterator[Timer]:
    """A process that traces with the package in the folder `source`."""
    command = [sys.executable, str(Path(__file__).with_name("timer.py"))]
    settings = os.environ | {
        "PYTHONPATH": str(source),
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
        "PYTHONHASHSEED": "0",
    }
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True, env=settings) as child:

        def timer(target: str, text: str, cold: bool) -> Timing | None:
            print(json.dumps([target, {"input": text}, cold]), file=child.stdin, flush=True)
            answer = json.loads(child.stdout.readline())
            return answer and Timing(*answer)

        yield timer


@contextmanager
def _timers() -> Iterator[tuple[Timer, Timer]]:
    """A timer for the last release, which is taken from git, and one for this checkout."""
    with tempfile.TemporaryDirectory() as folder:
        archive = ["git", "archive", RELEASE, "sphinx_modelgraph"]
        files = run(archive, cwd=_ROOT, stdout=PIPE, check=True).stdout
        run(["tar", "-x", "-C", folder], input=files, check=True)
        with _timer(Path(folder)) as released, _timer(_ROOT) as current:
            yield released, current


def time_named_axes() -> list[Target]:
    """A trace with named axes against one with numbers. Neither finds anything in a cache."""
    rows, targets = [], []
    with _timers() as timers:
        for name, target, named, plain in _AXES:
            runs = [(timer, text) for timer in timers for text in (plain, named)]
            rounds = [[timer(target, text, True) for timer, text in runs] for _ in range(_REPEATS)]
            seconds = [median(t.seconds for t in column) for column in zip(*rounds, strict=True)]
            before, now = seconds[1] / seconds[0], seconds[3] / seconds[2]
            same = rounds[0][1].labels == rounds[0][3].labels
            times = (f"{took:.2f}" for took in seconds[2:])
            rows.append((f"{name}, {named}", *times, f"{now:.1f}", f"{before:.1f}"))
            goal = f"{name}: named axes cost at most {_AXES_LIMIT}×, with the same labels"
            measured = f"{now:.1f}×, {'the same' if same else 'other'} labels"
            targets.append(Target(goal, measured, now <= _AXES_LIMIT and same))
    print_table("Named axes", [("", "Plain s", "Named s", "Ratio", "Last release"), *rows])
    return targets


def time_language_models(quick: bool) -> list[Target]:
    """Every causal language model of transformers that the last release traces."""
    pairs, lost = {}, []
    with _timers() as (released, current):
        for name, request in list(entries("causal"))[:: _SAMPLE_STEP if quick else 1]:
            print(f"Timing {name}", file=sys.stderr, flush=True)
            if before := released(request.target, request.input, False):
                if now := current(request.target, request.input, False):
                    pairs[name] = (before, now)
                else:
                    lost.append(name)
    seconds = {name: (before.seconds, now.seconds) for name, (before, now) in pairs.items()}
    columns = list(zip(*seconds.values(), strict=True))
    slowest = sorted(seconds.items(), key=lambda item: -item[1][0])[:_SLOWEST]
    totals = [sum(column) for column in columns]
    lines = [(f"All {len(pairs)}", totals), ("Median", [median(c) for c in columns]), *slowest]
    rows = [(name, f"{old:.1f}", f"{new:.1f}", f"{new / old:.2f}") for name, (old, new) in lines]
    print_table("Language models, seconds", [("", "Last release", "Now", "Ratio"), *rows])
    if relabelled := [name for name, (old, new) in pairs.items() if old.labels != new.labels]:
        print("  Axis labels differ in", ", ".join(relabelled))
    ratio = totals[1] / totals[0]
    return [
        Target("Language models take a third of the time or less", f"{ratio:.2f}", ratio <= 1 / 3),
        Target("All of them are still traced", ", ".join(lost) or "all", not lost),
    ]
