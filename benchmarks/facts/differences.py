"""Models whose code does not do what a plain reading of their config says.

Each was read in the library's source. Their facts are listed, and count as neither right nor wrong.
"""

#: For a model, the facts that differ and why.
DIFFERENCES: dict[str, tuple[tuple[str, ...], str]] = {}
