"""Reads torch's names and arguments into typed steps. No other code knows torch's spellings.

Each file has the readers for one group of operations. A reader takes the same arguments as
torch's function, with an `Operand` for each tensor.
"""

from sphinx_modelgraph.program.spellings import arithmetic, layers, moves, reductions, sources
from sphinx_modelgraph.program.spellings.calls import (
    CallFacts,
    canonical_name,
    is_in_place,
    kind_of,
    read_call,
)

__all__ = [
    "CallFacts",
    "arithmetic",
    "canonical_name",
    "is_in_place",
    "kind_of",
    "layers",
    "moves",
    "read_call",
    "reductions",
    "sources",
]
