"""Prints each table, then each target. Exits with 1 if one is missed."""

import argparse
import os
import platform
import sys
from importlib.metadata import version

import torchvision

from benchmarks.speed.builds import time_builds, time_four_libraries
from benchmarks.speed.peers import compare_with_peers, one_of_each_family
from benchmarks.speed.report import print_table
from benchmarks.speed.scaling import measure_scaling, time_equal_blocks
from benchmarks.speed.tracing import time_language_models, time_named_axes


def _classifiers(quick: bool) -> list[str]:
    names = torchvision.models.list_models(torchvision.models)
    return one_of_each_family(names) if quick else names


_PARTS = {
    "peers": lambda quick: compare_with_peers(_classifiers(quick)),
    "builds": lambda quick: time_builds(_classifiers(quick)),
    "libraries": lambda quick: time_four_libraries(),
    "blocks": lambda quick: time_equal_blocks(),
    "scaling": lambda quick: measure_scaling(),
    "axes": lambda quick: time_named_axes(),
    "language": time_language_models,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--only", choices=_PARTS, action="append", help="run just this part")
    parser.add_argument("--quick", action="store_true", help="take a sample of the models")
    arguments = parser.parse_args()
    packages = (f"{name} {version(name)}" for name in ("torch", "torchvision", "sphinx"))
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} processors"
    print(machine, f"Python {platform.python_version()}", *packages, sep=", ", flush=True)
    parts = arguments.only or _PARTS
    targets = [target for part in parts for target in _PARTS[part](arguments.quick)]
    rows = [(target.goal, target.measured, target.verdict) for target in targets]
    print_table("Targets", [("", "Measured", ""), *rows])
    return int(any(target.met is False for target in targets))


sys.exit(main())
