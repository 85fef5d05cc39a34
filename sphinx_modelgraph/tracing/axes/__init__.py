"""Labels such as "B·T", "T+3" or "H/32" for the sizes that follow a named axis.

Equal numbers prove nothing, so the model runs again at other sizes. Such a run is a *probe*.
`probing.py` chooses the probes, and `sightings.py` lines up what they saw. `labelling.py` follows
each size through the trace. Where an operation makes a new one, `deriving.py` works it out from
the arguments, or else `fitting.py` looks for a formula. `expressions.py` writes it.
"""

from sphinx_modelgraph.tracing.axes.probing import with_axes
from sphinx_modelgraph.tracing.axes.sightings import AxisSizes

__all__ = ["AxisSizes", "with_axes"]
