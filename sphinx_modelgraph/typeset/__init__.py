"""Mathematics in text: the part of TeX that figures can set, and names as symbols."""

from sphinx_modelgraph.typeset.runs import Math, Run, Typeset, joined
from sphinx_modelgraph.typeset.symbols import (
    function_name,
    read_symbol,
    symbol_of,
    upright,
    with_script,
)
from sphinx_modelgraph.typeset.tex import math_text, read_math, read_text

__all__ = [
    "Math",
    "Run",
    "Typeset",
    "function_name",
    "joined",
    "math_text",
    "read_math",
    "read_symbol",
    "read_text",
    "symbol_of",
    "upright",
    "with_script",
]
