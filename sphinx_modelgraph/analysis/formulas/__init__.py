"""Arithmetic as formulas in the author's own names.

`reading.py` turns each step of a Program into a small expression, and `definitions.py` joins those
into lines. `notation.py` chooses a symbol for each value, and `printing.py` writes a line as LaTeX.
"""
