"""Whole runs of sphinx-build: cold, then again with little or nothing changed."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from benchmarks.speed.commands import Cost, run_python
from benchmarks.speed.report import Target, print_table
from tests.extension.models import WATCH, is_idle
from tests.sites import Site, with_index

_REPEATS = 3


def write_site(folder: Path, directives: Mapping[str, str]) -> None:
    """A site with a page for each directive."""
    pages = {f"{name}.rst": f"{directive}\n" for name, directive in directives.items()}
    Site(folder).write(with_index(pages)).configure(code=WATCH)


def build(folder: Path, *flags: str, watch_memory: bool = False) -> Cost:
    command = ("-m", "sphinx", "-q", "-W", *flags, folder, folder / "_build")
    return run_python(*command, watch_memory=watch_memory)


def time_builds(names: Sequence[str]) -> list[Target]:
    """Medians of three rounds, each with the import that it is compared to."""
    directives = {}
    for name in names:
        side = 299 if name == "inception_v3" else 224
        directives[name] = f".. modelgraph:: torchvision.models.{name} :input: 1,3,{side},{side}"
    rounds = [_round(directives) for _ in range(_REPEATS)]
    seconds = {step: median(each[step].seconds for each in rounds) for step in rounds[0]}
    ratios = {step: took / seconds["import torch, torchvision"] for step, took in seconds.items()}
    rows = [(step, f"{seconds[step]:.1f}", f"{ratios[step]:.2f}") for step in seconds]
    print_table(f"sphinx-build of {len(names)} pages", [("", "Seconds", "Times the import"), *rows])

    def busy(step: str) -> bool:
        return not all(is_idle(each[step].output) for each in rounds)

    assert busy("Cold"), "conf.py no longer notices a worker"
    cold = ratios["Cold"]
    targets = [Target("A cold build takes at most 6× the import", f"{cold:.1f}×", cold <= 6)]
    for step in ("Nothing changed", "Prose changed", "-E, warm cache"):
        goal = f"{step}: no torch and no worker"
        targets.append(Target(goal, "some" if busy(step) else "none", not busy(step)))
    return targets


def _round(directives: Mapping[str, str]) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_site(folder, directives)
        costs = {"import torch, torchvision": run_python("-c", "import torch, torchvision")}
        costs["Cold"] = build(folder)
        costs["Nothing changed"] = build(folder)
        with (folder / f"{next(iter(directives))}.rst").open("a") as page:
            page.write("\nOne more sentence.\n")
        costs["Prose changed"] = build(folder)
        costs["-E, warm cache"] = build(folder, "-E")
        write_site(folder, dict.fromkeys(directives, ""))
        costs["The same pages with no figures"] = build(folder, "-E")
        return costs
