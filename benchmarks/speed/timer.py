"""Times traces with whichever release is on the import path. It is run as a script.

Each line of input is a JSON list of a target, its options, and whether the trace must start with
cold caches. Each answer holds the processor seconds and a hash of the axis labels, or is null if
the model cannot be traced.
"""

import gc
import hashlib
import json
import pkgutil
import re
import sys
import time
import warnings
from contextlib import redirect_stdout, suppress
from multiprocessing import get_context

import torch._dynamo  # noqa: F401  Meta kernels import it at their first use.

from sphinx_modelgraph import ModelGraphError
from sphinx_modelgraph.request import make_request, parse_options
from sphinx_modelgraph.tracing import trace_request


def timed(target: str, options: dict[str, str]) -> tuple[float, str] | None:
    request = make_request(parse_options(options), target=target)
    start = time.process_time()
    try:
        traced = trace_request(request)
    except ModelGraphError:
        return None
    seconds = time.process_time() - start
    graph = getattr(traced, "graph", traced)  # The last release returns it in a wrapper.
    labels = [(n.id, r.axes) for n in graph.nodes if n.kind == "op" for r in n.outputs if r.axes]
    return seconds, hashlib.sha256(repr(labels).encode()).hexdigest()


def main() -> None:
    warnings.simplefilter("ignore")
    answers = sys.stdout
    with redirect_stdout(sys.stderr):
        timed("torch.nn.Linear(2, 2)", {"input": "B,2"})
        for line in sys.stdin:
            target, options, cold = json.loads(line)
            for name in re.findall(r"[a-z]\w+(?:\.\w+)+", target):
                with suppress(ImportError, AttributeError):  # Imports are not timed.
                    pkgutil.resolve_name(name)
            gc.collect()
            gc.freeze()
            if cold:
                with get_context("fork").Pool(1) as child:
                    answer = child.apply(timed, (target, options))
            else:
                answer = timed(target, options)
            print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
