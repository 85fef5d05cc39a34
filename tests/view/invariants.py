"""Holds a figure or a table to the checker in `benchmarks.truth`."""

from benchmarks import truth


def check_figure(graph, figure, focus=""):
    _require(truth.check_figure(truth.Evidence(graph), figure, focus))


def check_table(graph, table, focus=""):
    _require(truth.check_table(truth.Evidence(graph), table, focus))


def _require(report):
    assert not report.false, "\n".join(": ".join(each) for each in report.false[:5])
