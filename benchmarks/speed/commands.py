"""The time and memory of a command, with all the processes that it starts."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from statistics import median
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    #: The most that the command and its descendants held at one time, in MB.
    memory: float
    output: str


def run_python(*arguments: object, watch_memory: bool = False) -> Cost:
    """Run Python, which must succeed. Watching its memory takes some of a processor."""
    with tempfile.TemporaryFile("w+") as output:
        start, peak = time.perf_counter(), 0
        command = [sys.executable, *map(str, arguments)]
        process = psutil.Popen(command, stdout=output, env=os.environ | {"PYTHONUTF8": "1"})
        while watch_memory and process.poll() is None:
            peak = max(peak, _held(process))
            time.sleep(0.1)
        if status := process.wait():
            raise subprocess.CalledProcessError(status, command)
        seconds = time.perf_counter() - start
        output.seek(0)
        return Cost(seconds, peak / 1e6, output.read())


def in_imports(seconds: float) -> str:
    """A time that was just measured, with its ratio to an import of torch and torchvision."""
    unit = median(run_python("-c", "import torch, torchvision").seconds for _ in range(3))
    return f"{seconds:.1f} s, {seconds / unit:.2f}× the import"


def _held(process: psutil.Process) -> int:
    total = 0
    with suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                total += member.memory_info().rss
    return total
