"""Peak memory of a process that traces one model of the zoo, beside that of its imports."""

import argparse
import resource
import sys
import time

from benchmarks.zoo.catalogue import entries
from sphinx_modelgraph.request import format_bytes
from sphinx_modelgraph.tracing import is_model, trace_request

GOAL = 1_500_000_000


def peak() -> int:
    """Bytes. Linux counts in kilobytes, and macOS in bytes."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.zoo.memory", description=__doc__)
    parser.add_argument("model", nargs="?", default="transformers.llama_405b")
    found = list(entries(parser.parse_args().model))
    if len(found) != 1:
        parser.error("name one model of the zoo, such as transformers.mixtral")
    name, request = found[0]
    is_model(request.target)  # This imports it.
    imports, start = peak(), time.process_time()
    graph = trace_request(request)
    print(
        f"{name}: {graph.parameters:,} parameters ({format_bytes(graph.size)}), "
        f"{len(graph.nodes):,} nodes in {time.process_time() - start:.1f} s of CPU time\n"
        f"peak {format_bytes(peak())}, of which imports {format_bytes(imports)}; "
        f"the goal is under {format_bytes(GOAL)}"
    )
    return int(peak() >= GOAL)


if __name__ == "__main__":
    sys.exit(main())
