"""Prints each table, then each target. Exits with 1 if one is missed."""

import argparse
import os
import platform
import sys
from importlib.metadata import version

import torchvision

from benchmarks.speed.builds import time_builds
from benchmarks.speed.peers import compare_with_peers, one_of_each_family
from benchmarks.speed.report import print_table
from benchmarks.speed.scaling import measure_scaling

_PARTS = {
    "peers": compare_with_peers,
    "builds": time_builds,
    "scaling": lambda names: measure_scaling(),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--only", choices=_PARTS, action="append", help="run just this part")
    parser.add_argument("--quick", action="store_true", help="one classifier of each family")
    arguments = parser.parse_args()
    names = torchvision.models.list_models(torchvision.models)
    if arguments.quick:
        names = one_of_each_family(names)
    packages = (f"{name} {version(name)}" for name in ("torch", "torchvision", "sphinx"))
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} processors"
    print(machine, f"Python {platform.python_version()}", *packages, sep=", ", flush=True)
    targets = [target for part in arguments.only or _PARTS for target in _PARTS[part](names)]
    rows = [(goal, measured, "met" if met else "MISSED") for goal, measured, met in targets]
    print_table("Targets", [("", "Measured", ""), *rows])
    return 0 if all(target.met for target in targets) else 1


sys.exit(main())
