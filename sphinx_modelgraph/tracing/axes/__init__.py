"""Labels such as "B·T", "T+3" or "H/32" for the sizes that follow a named axis.

Equal numbers prove nothing, so the model runs again at other sizes. Such a run is a *probe*.
`probing.py` chooses the probes, `sightings.py` lines up what they saw, `fitting.py` finds the
expression that explains a size, and `expressions.py` writes it.
"""

from sphinx_modelgraph.tracing.axes.probing import with_axes
from sphinx_modelgraph.tracing.axes.sightings import AxisSizes

__all__ = ["AxisSizes", "with_axes"]
