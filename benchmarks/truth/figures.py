"""Runs every check on every panel of a figure."""

import re
from typing import Any

from benchmarks.truth.arrows import check_flow
from benchmarks.truth.boxes import check_boxes
from benchmarks.truth.evidence import Evidence, Report, rounds_to
from benchmarks.truth.reading import PanelReading
from benchmarks.truth.sharing import check_sharing
from benchmarks.truth.training import check_conditions, check_shares, check_training


def check_figure(evidence: Evidence, figure: Any, focus: str = "") -> Report:
    """Read `figure` back against the evidence. `focus` is the module that it is limited to."""
    report = Report()
    readings = [PanelReading(panel, evidence, report) for panel in figure.panels]
    first = readings[0]
    if not focus:
        ops = {node.id for node in evidence.graph.nodes if node.kind == "op"}
        lost = sorted(ops - first.owner.keys() - first.hidden)
        first.expect(not lost, "coverage", None, f"{lost[:3]} are neither in a box nor hidden")
        check_shares(first, figure.notes)
    if stated := re.search(r"([\d.]+[kMBT]?) parameters?", first.panel.subtitle):
        count = evidence.count(evidence.held(focus)) if focus else evidence.graph.parameters
        first.expect(rounds_to(stated[1], count), "parameters", None, f"the model has {count:,}")
    for reading in readings:
        check_flow(reading)
        check_boxes(reading)
        check_sharing(reading)
        check_training(reading)
        check_conditions(reading)
    return report
