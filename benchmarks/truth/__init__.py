"""Reads finished figures and tables back against their graphs, and lists what is false in them.

The checks see a figure as a reader does, as words and arrows, and work everything out afresh from
the graph's nodes and edges. They import nothing from the package's view or analysis.
"""

from benchmarks.truth.evidence import Evidence, Report
from benchmarks.truth.figures import check_figure
from benchmarks.truth.tables import check_table

__all__ = ["Evidence", "Report", "check_figure", "check_table"]
