"""What a run computes, with one spelling for one computation.

A `Program` has a typed step for each operation of a Graph, and knows where each tensor comes
from. `spellings/` is the only reader of torch's names and arguments. `regions.py` cuts a piece
out of a Program, and `evaluation.py` runs such a piece with NumPy.
"""

from sphinx_modelgraph.program.program import Origin, Outlet, Program

__all__ = ["Origin", "Outlet", "Program"]
