"""A run that keeps only the shapes of the eager tracer's nodes, at about half of its cost."""

import sys
from typing import Any

from torch import Tensor

from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.calls import CallStack
from sphinx_modelgraph.tracing.recording.containers import leaves
from sphinx_modelgraph.tracing.recording.interception import Interceptor, Observer
from sphinx_modelgraph.tracing.recording.labels import shape_of
from sphinx_modelgraph.tracing.recording.measurement import Measurement
from sphinx_modelgraph.tracing.recording.runs import ModelRun
from sphinx_modelgraph.tracing.running.execution import Executed
from sphinx_modelgraph.tracing.running.operations import Operation
from sphinx_modelgraph.tracing.tracers.steps import gets_node, place_of, results_of


def measure_eager(run: ModelRun) -> Measurement:
    """Run the model and record its shapes."""
    recorder = _ShapeRecorder(run)
    run.stack, measurement = recorder.stack, recorder.measurement
    for leaf in run.inputs():
        measurement.add("input", leaf.key or "input", "", "", (shape_of(leaf.tensor),))
    with recorder.stack.watching():
        interceptor = Interceptor(run.executor, recorder, recorder.stack)
        result = interceptor.call(run.call, run.args, run.kwargs)
    for leaf in leaves(result):
        shapes = (shape_of(leaf.tensor),)
        key = measurement.add("output", leaf.key or "output", "", "", shapes)
        measurement.add_operand(key, 0, shapes)
    return measurement


class _ShapeRecorder(Observer):
    def __init__(self, run: ModelRun) -> None:
        self._run = run
        self.stack = CallStack(run.inventory.modules)
        self.measurement = Measurement()

    def ran(self, op: Operation, args: Any, kwargs: Any, outcome: Executed, hidden: bool) -> Any:
        with internals.unobserved():
            if gets_node(op, outcome, hidden):
                place = place_of(self._run, sys._getframe(3), outcome, hidden)
                shapes = tuple([shape_of(leaf.tensor) for leaf in results_of(outcome)])
                key = self.measurement.add("op", op.name, place.call.path, place.source, shapes)
                for number, operand in enumerate(outcome.operands):
                    if type(operand) is Tensor and not operand.is_meta:
                        self.measurement.add_operand(key, number, (shape_of(operand),))
        return outcome.result
