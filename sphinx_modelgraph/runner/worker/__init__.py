"""The program of a worker process. The build starts it by name, and never imports it."""

import faulthandler
import os
import sys
from collections.abc import Callable
from functools import cache
from typing import BinaryIO

import msgspec

from sphinx_modelgraph.errors import OldTorchError, missing_torch
from sphinx_modelgraph.runner.jobs import (
    Failed,
    Job,
    ModelJob,
    Problem,
    RenderJob,
    Reply,
    WorkerSettings,
)
from sphinx_modelgraph.runner.worker.limits import Limits, kept_for_good, log_exception


def main() -> None:
    """Answer each line of standard input with one of standard output, until it closes."""
    settings = msgspec.json.decode(sys.argv.pop(), type=WorkerSettings)
    jobs, replies, log = _take_streams()
    faulthandler.enable(log)
    sys.excepthook = lambda *error: log_exception(log, error[1])
    limits = Limits(log, settings.timeout, settings.max_memory)

    @cache
    def model_host() -> Callable[[ModelJob], Reply]:
        try:
            with kept_for_good():
                from sphinx_modelgraph.runner.worker.host import Host
        except OldTorchError as error:
            failure = Failed(Problem.of(error), missing="a newer torch")
            return lambda job: failure
        except Exception as error:
            absent = isinstance(error, ModuleNotFoundError) and error.name == "torch"
            message = str(missing_torch()) + ("" if absent else f" Importing it gave: {error}")
            return lambda job: Failed(Problem("trace", message), missing="torch")
        return Host(settings, limits).run

    @cache
    def renderer() -> Callable[[RenderJob, str], Reply]:
        with kept_for_good():
            from sphinx_modelgraph.runner.worker.render import render
        return render

    for line in jobs:
        job = msgspec.json.decode(line, type=Job)
        if isinstance(job, RenderJob):
            render = renderer()
            with limits.running():
                reply: Reply = render(job, settings.dot)
        else:
            reply = model_host()(job)
        # Typeset text is a subclass of str, and travels as plain text.
        replies.write(msgspec.json.encode(reply, enc_hook=str.__str__) + b"\n")
        replies.flush()


def _take_streams() -> tuple[BinaryIO, BinaryIO, BinaryIO]:
    """Keep the standard streams for ourselves; a model reads nothing and prints to nowhere."""
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"), os.fdopen(os.dup(2), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(nowhere, descriptor)
    return streams
