"""Which of the computations beside the data are worth writing out.

`−exp(A_log)` is. A mask that takes twenty steps to build is not, and stands as the symbol `M`.
"""

from sphinx_modelgraph.analysis.formulas.names import VariableNames
from sphinx_modelgraph.analysis.plumbing import Content, Plumbing
from sphinx_modelgraph.program import Outlet, steps

_WRITABLE = (steps.Elementwise, steps.Contract, steps.Reduce, steps.Slice, steps.Gather)


def is_aside(plumbing: Plumbing, op: int) -> bool:
    """Whether an operation only prepares a weight, a mask, an index or a constant."""
    return plumbing.content[op] < Content.DATA and op in plumbing.reasons


def is_brief(plumbing: Plumbing, names: VariableNames, op: int, most: int) -> bool:
    """Whether `most` steps or fewer make an aside from inputs, stored tensors and numbers."""
    program = names.program
    todo = [op]
    for current in todo:
        step = program.steps[current]
        if len(todo) > most or not isinstance(step, _WRITABLE):
            return False
        for source in program.sources[current]:
            maker = names.value(source)[0]
            is_number = getattr(program.steps[maker], "function", "") == "full"
            if program.nodes[maker].kind == "op" and not is_number and maker not in todo:
                todo.append(maker)
    return True


def aside_symbol(plumbing: Plumbing, value: Outlet) -> str:
    """The usual letter for a mask or an index that has no name; "" for anything else."""
    dtype = plumbing.flow.result(value).dtype or ""
    if dtype == "bool" or plumbing.content[value[0]] == Content.MASK:
        return "M"
    return "k" if "int" in dtype else ""
