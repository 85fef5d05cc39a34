"""A model as equations, with a list of their symbols.

`selection.py` decides what is written out and what goes by its name, `repeats.py` finds what one
member of a stack or a loop takes from the one before, and `writing.py` makes the lines.
"""

from sphinx_modelgraph.view.equations.writing import equations_of

__all__ = ["equations_of"]
