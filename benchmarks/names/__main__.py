"""Count the models that are traced with no input and no arguments, and what working out costs.

    python -m venv --system-site-packages .venv-names    # or any environment with the dev extra
    .venv-names/bin/pip install -r benchmarks/names/requirements.txt
    .venv-names/bin/python -m benchmarks.names [LIBRARY...] [--every N] [--only GLOB...]

Each model is traced in a fork that may open no connection, so nothing is downloaded. For the cost,
a second fork traces it with what was worked out pasted in, which must give the same graph.
"""

import argparse
import hashlib
import logging
import multiprocessing
import os
import statistics
import sys
import time
import warnings
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import msgspec

from benchmarks.names.libraries import LIBRARIES
from sphinx_modelgraph.errors import ModelGraphError
from sphinx_modelgraph.graph import to_json
from sphinx_modelgraph.request import DottedName, make_request, parse_options
from sphinx_modelgraph.tracing import Resolver, trace_request

#: The default of `modelgraph_timeout`, counted here in processor seconds.
TIME_LIMIT = 120


class Verdict(NamedTuple):
    """One trace: its processor time, and the error or else what was worked out."""

    seconds: float
    error: str = ""
    worked_out: Mapping[str, str] = {}
    digest: str = ""


def _refuse_connections(event: str, arguments: Any) -> None:
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise PermissionError("This benchmark downloads nothing.")


def _trace(target: str, options: dict[str, Any], pipe: Connection) -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_CPU, (TIME_LIMIT, TIME_LIMIT))
    sys.stdout = sys.stderr
    request, start = make_request(parse_options(options), target=target), time.process_time()
    try:
        graph = trace_request(request, optional=options["values"] is not None)
    except ModelGraphError as error:
        pipe.send(Verdict(time.process_time() - start, str(error)))
        return
    seconds = time.process_time() - start
    text = to_json(msgspec.structs.replace(graph, worked_out={}))
    pipe.send(Verdict(seconds, "", graph.worked_out, hashlib.sha256(text.encode()).hexdigest()))


def _in_fork(target: str, options: dict[str, Any]) -> Verdict:
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=_trace, args=(target, options, writer))
    process.start()
    writer.close()
    try:
        verdict: Verdict = reader.recv()
    except EOFError:
        verdict = Verdict(TIME_LIMIT, "It crashed, or ran out of time.")
    process.join()
    return verdict


def _default_config_builds(target: str) -> bool:
    """Asked of transformers itself, so that no fault of ours can shrink the count."""
    import torch

    try:
        model = Resolver().resolve(DottedName(target))
        with torch.device("meta"):
            model(model.config_class())
    except Exception:
        return False
    return True


def _measure(name: str, arguments: argparse.Namespace) -> list[float]:
    """Print a line for each model and one for the library. Returns the costs of working out."""
    library, drawn, counted, costs = LIBRARIES[name], 0, 0, []
    targets = [t for t in library.targets() if any(fnmatchcase(t, g) for g in arguments.only)]
    for number, target in enumerate(targets[arguments.start :: arguments.every]):
        with suppress(ModelGraphError):
            Resolver().resolve(DottedName(target.partition("(")[0]))  # Imports are not timed.
        verdict = _in_fork(target, {"values": library.values})
        if verdict.error and name == "transformers" and not _default_config_builds(target):
            print(f"left out {target}: its default config cannot be built", flush=True)
            continue
        if "which is missing or cannot be imported" in verdict.error:
            print(f"left out {target}: {' '.join(verdict.error.split())}", flush=True)
            continue
        counted += 1
        drawn += not verdict.error
        said = " ".join(verdict.error.split()) or str(verdict.worked_out)
        print("FAILED" if verdict.error else "drawn", target, f"{verdict.seconds:.1f}s", said)
        if "input" in verdict.worked_out and arguments.cost and number % arguments.cost == 0:
            plain = _in_fork(target, {"values": library.values, **verdict.worked_out})
            costs.append(verdict.seconds / plain.seconds - 1)
            print(f"cost {target} {costs[-1]:.2f}")
            if plain.digest != verdict.digest:
                print(f"DIFFERS {target} with what was worked out pasted in. {plain.error}")
        sys.stdout.flush()
    print(f"== {name}: {drawn} of {counted} drawn ({drawn / max(counted, 1):.1%})", flush=True)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", help=f"default: {' '.join(LIBRARIES)}")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth model")
    parser.add_argument("--start", type=int, default=0, help="the first model to take, from 0")
    parser.add_argument("--only", nargs="+", default=["*"], help="globs on the targets to take")
    parser.add_argument("--cost", type=int, default=5, help="time every Nth model; 0 for none")
    arguments = parser.parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"
    sys.addaudithook(_refuse_connections)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    # What torch loads at its first weightless run belongs to no model.
    layers = "torch.nn.Conv2d(2, 2, 1), torch.nn.BatchNorm2d(2), torch.nn.LazyLinear(2)"
    trace_request(make_request(target=f"torch.nn.Sequential({layers})"))
    costs = [
        cost for name in arguments.libraries or LIBRARIES for cost in _measure(name, arguments)
    ]
    if len(costs) > 1:
        ninth = statistics.quantiles(costs, n=10)[-1]
        print(
            f"== Working out cost {statistics.median(costs):.2f} plain traces at the median, and "
            f"{ninth:.2f} at the ninth decile, over {len(costs)} models."
        )


if __name__ == "__main__":
    main()
