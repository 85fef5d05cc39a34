"""The former name of `target_lists`, until the command imports from the package."""

from sphinx_modelgraph.request.target_lists import is_pattern

__all__ = ["is_pattern"]
