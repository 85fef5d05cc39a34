"""How much of the input each tensor's positions depend on, and how far apart they lie in it.

`spans.py` has the arithmetic along one axis, `places.py` follows that axis through reshapes,
`reaches.py` takes both through one step, and `following.py` through a run.
"""

from sphinx_modelgraph.analysis.receptive_fields.following import Extent, ReceptiveFields

__all__ = ["Extent", "ReceptiveFields"]
