"""Explains why a worker gave no result, from its exit status and the stack that it left."""

import re
import signal
from pathlib import Path

from sphinx_modelgraph.runner.installed import is_library
from sphinx_modelgraph.runner.jobs import Failed, Job, Problem, RenderJob, WorkerSettings

_FRAME = re.compile(r'^  File "(.+)", line (\d+) in (.+)$', re.MULTILINE)


def explain_crash(job: Job, status: int, log: str, settings: WorkerSettings) -> Failed:
    """`log` holds what faulthandler wrote, or why Python could not start the worker."""
    drawing = isinstance(job, RenderJob)
    if re.search(r"^Timeout \(", log, re.MULTILINE):
        cause = f"timed out: it passed the time limit of {settings.timeout:g} s"
        advice = "Raise modelgraph_timeout in conf.py if it only needs longer"
        advice += ", or draw less with :depth: or :focus:." if drawing else "."
    elif status == -9:
        cause = "was killed (SIGKILL), most often for want of memory"
        advice = "Use a smaller model or input, or lower modelgraph_jobs."
    elif status < 0 or "fatal" in log.lower():
        cause = f"crashed its worker process ({_status_name(status)})"
        advice = "" if drawing else "Run the model by itself to find the fault."
    else:
        cause = f"ended its worker process with exit status {status}"
        advice = log.strip().rpartition("\n")[2]
    message = f"{'Drawing' if drawing else 'Tracing'} {job} {cause}{_place(log)}. {advice}"
    return Failed(Problem("view" if drawing else "trace", message.strip()))


def _status_name(status: int) -> str:
    try:
        number = signal.Signals(-status)
    except ValueError:
        return f"status {status:#x}"
    return f"{number.name}, {signal.strsignal(number)}"


def _place(log: str) -> str:
    """The innermost line of the project's own code in a dumped stack."""
    # The thread that crashed, or else each thread, since a model may run in any.
    _, crashed, stack = log.rpartition("Current thread 0x")
    stacks = [stack.partition("\n\n")[0]] if crashed else log.split("Thread 0x")
    frames = (frame for stack in reversed(stacks) for frame in _FRAME.findall(stack))
    for file, line, function in frames:
        if not file.startswith("<") and not is_library(Path(file)):
            return f", at {'/'.join(Path(file).parts[-2:])}:{line} in {function}"
    return ""
