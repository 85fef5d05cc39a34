"""Reports a problem as a Sphinx warning of type `modelgraph`."""

from sphinx.util import logging

from sphinx_modelgraph.runner import Problem

logger = logging.getLogger("sphinx_modelgraph")


def warn(problem: Problem, location: str) -> None:
    """`location` is "file:line", or "file:" for a file as a whole."""
    logger.warning(
        "%s", problem.message, type="modelgraph", subtype=problem.subtype, location=location
    )
