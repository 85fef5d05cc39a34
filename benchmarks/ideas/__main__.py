"""Draw the default figure of each model, and print what to look for in it."""

import argparse
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.ideas.papers import SHOWN_IN_PAPER
from sphinx_modelgraph import ModelGraphError, Trace


def traced(name: str, folder: Path, again: bool) -> Trace:
    """The trace of a model, which is kept in `folder`."""
    path = folder / f"{name}.json"
    if again or not path.exists():
        # Stored traces are drawn without torch.
        from benchmarks.ideas.models import tracer_of

        tracer_of(name)().save(path)
    return Trace.load(path)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ideas", description=__doc__)
    parser.add_argument("traces", type=Path, help="the folder in which traces are kept")
    parser.add_argument("patterns", nargs="*", default=["*"], help="globs, such as 'timm.*'")
    parser.add_argument("--retrace", action="store_true", help="replace the traces that are kept")
    parser.add_argument("--figures", type=Path, metavar="DIR", help="write a PNG of each there")
    options = parser.parse_args()
    for folder in filter(None, (options.traces, options.figures)):
        folder.mkdir(parents=True, exist_ok=True)
    names = [n for n in SHOWN_IN_PAPER if any(fnmatchcase(n, p) for p in options.patterns)]
    if not names:
        parser.error("no model matches")
    failures = 0
    for name in names:
        try:
            result = traced(name, options.traces, options.retrace)
        except (ImportError, ModelGraphError) as error:
            print(f"FAILED {name}: {error}", flush=True)
            failures += 1
            continue
        if options.figures:
            result.save(options.figures / f"{name}.png")
        print(name, *SHOWN_IN_PAPER[name], sep="\n  - ", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
