"""Stored traces of real models, so that tests of views and layouts need no torch."""

import gzip
from functools import cache
from pathlib import Path

from sphinx_modelgraph import Trace

FOLDER = Path(__file__).with_name("traces")


@cache
def stored(name):
    """The trace in `traces/NAME.json.gz`."""
    return Trace.from_json(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()))
