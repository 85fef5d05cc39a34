"""True, readable diagrams of PyTorch models, for Sphinx, Python and the command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sphinx_modelgraph.errors import ModelGraphError, ModelGraphWarning

if TYPE_CHECKING:
    from sphinx_modelgraph.api import Trace, make_dot, model_graph, trace, variants_table

__version__ = "0.1.0"
__all__ = [
    "ModelGraphError",
    "ModelGraphWarning",
    "Trace",
    "make_dot",
    "model_graph",
    "trace",
    "variants_table",
]


def __getattr__(name: str) -> Any:
    # Workers and Sphinx import this package too, and need none of these.
    if name in __all__:
        return getattr(import_module("sphinx_modelgraph.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def setup(app: Any) -> Any:
    """The entry point that Sphinx calls."""
    return import_module("sphinx_modelgraph.extension").setup(app)
