"""A script that ends a worker and its process group when its own standard input closes.

The build holds the other end of that pipe, so it closes however the build ends, SIGKILL included.
A thread in the worker could not do this: Graphviz and some models never release the GIL.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress


def guard(worker: int) -> None:
    sys.stdin.buffer.read()
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(worker)], capture_output=True)
    else:
        # macOS answers PermissionError for a group in which only a zombie is left.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(worker, signal.SIGKILL)


if __name__ == "__main__":
    guard(int(sys.argv[1]))
