"""Whole runs of sphinx-build: cold, then again with little or nothing changed."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from benchmarks.speed.commands import Cost, in_imports, run_python
from benchmarks.speed.report import Target, print_table
from benchmarks.zoo.catalogue import GROUPS
from tests.extension.models import WATCH, is_idle
from tests.sites import Site, with_index

_REPEATS = 3
_COLD_LIMIT = 3.6
#: How many models the site of four libraries takes from each of these groups of the zoo.
_FROM_GROUP = {"classification": 8, "timm": 8, "transformers": 8, "monai": 6}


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
    cold, idle = ratios["Cold"], ratios["Nothing changed"]
    goal = f"A cold build takes at most {_COLD_LIMIT}× the import"
    targets = [
        Target(goal, f"{cold:.1f}×", cold <= _COLD_LIMIT),
        Target("A rebuild with nothing to do", f"{idle:.2f}× the import"),
    ]
    for step in ("Nothing changed", "Prose changed", "-E, warm cache"):
        goal = f"{step}: no torch and no worker"
        targets.append(Target(goal, "some" if busy(step) else "none", not busy(step)))
    return targets


def time_four_libraries() -> list[Target]:
    """A cold build of models that are taken at even steps from four groups of the zoo."""
    directives = {}
    for group, count in _FROM_GROUP.items():
        rows = list(GROUPS[group]())
        for step in range(count):
            name, target, shape = rows[step * len(rows) // count]
            directives[f"{group}_{name}"] = f".. modelgraph:: {target}\n   :input: {shape}"

    def cold() -> float:
        with tempfile.TemporaryDirectory() as name:
            write_site(Path(name), directives)
            return build(Path(name)).seconds

    seconds = median(cold() for _ in range(_REPEATS))
    goal = f"A cold build of {len(directives)} models from four libraries"
    return [Target(goal, in_imports(seconds))]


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
