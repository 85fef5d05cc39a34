"""The value of a formula's expression tree, for comparing it with torch and with its own text."""

import numpy as np

from sphinx_modelgraph.analysis.formulas.expressions import (
    Applied,
    Constant,
    Moved,
    Named,
    NamedOperation,
    Product,
    Variable,
)
from sphinx_modelgraph.program.functions import FUNCTIONS
from sphinx_modelgraph.program.kernels import Unevaluable, apply
from sphinx_modelgraph.program.steps import Scatter


def value_of(expression, tensor):
    """`tensor(outlet)` gives the array for a variable, and for a layer that goes by its name."""
    match expression:
        case Variable(outlet) | Named(outlet=outlet):
            return tensor(outlet)
        case Constant(None):
            raise Unevaluable("a number that the trace does not hold")
        case Constant(value):
            return np.asarray(value)
    given = [value_of(argument, tensor) for argument in expression.arguments]
    match expression:
        case Applied(function):
            return np.asarray(FUNCTIONS[function](*given))
        case Product(is_layer=True):
            return given[1] @ given[0].T
        case Product():
            return given[0] @ given[1]
        case Moved(step) if not (step.name or step.kind or expression.shape):
            return given[0]
        case NamedOperation(Scatter() as step, shape):
            # A number such as 0 does not say that it fills a tensor of reals.
            return apply(step, [given[0].astype(np.result_type(*given)), *given[1:]], [shape])[0]
        case Moved(step, shape) | NamedOperation(step, shape):
            return apply(step, given, [shape])[0]
