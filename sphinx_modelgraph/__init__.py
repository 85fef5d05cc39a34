"""True, readable diagrams of PyTorch models, for Sphinx, Python and the command line."""

from sphinx_modelgraph.errors import ModelGraphError

__version__ = "0.1.0"
__all__ = ["ModelGraphError"]
