"""Finding out whether the model would catch an error that only real values can raise.

A weightless Cholesky factorisation always succeeds. If the model falls back on something else
when it fails, a run without values could take a path that no real run takes.
"""

import ast
import builtins
import inspect
import re
import sys
import textwrap
from functools import lru_cache
from types import CodeType, FrameType

from sphinx_modelgraph.tracing.recording.sources import code_of, is_outermost

#: These raise a RuntimeError for a singular matrix, an invalid probability and the like.
_MAY_FAIL = frozenset(
    {"cholesky", "cholesky_inverse", "inverse", "pinverse", "svd", "lu", "multinomial"}
    | {"linalg_cholesky", "linalg_inv", "linalg_pinv", "linalg_solve", "linalg_lstsq"}
    | {"linalg_lu_factor", "linalg_ldl_factor", "linalg_tensorinv", "linalg_tensorsolve"}
    | {"linalg_eig", "linalg_eigh", "linalg_eigvals", "linalg_eigvalsh", "linalg_svd"}
    | {"linalg_svdvals", "linalg_matrix_power", "matrix_power", "binary_cross_entropy"}
    | {"bernoulli", "poisson", "one_hot", "_assert_async"}
)
#: These raise an IndexError for an index that is out of range.
_LOOKS_UP = frozenset({"embedding", "index_select", "getitem", "cross_entropy", "nll_loss", "take"})
_ERROR_NAME = re.compile(r"(Error|Exception)$")


def may_fail_by_values(name: str, operand_count: int) -> bool:
    """Whether the values of its operands can make the operation `name` raise."""
    return name in _MAY_FAIL or (operand_count > 1 and name in _LOOKS_UP)


def failure_is_caught(name: str) -> bool:
    """Whether the model's code would carry on if the running operation, `name`, raised."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_outermost(frame):
        code = frame.f_code
        # Look-ups are everywhere, so for them only a handler that names their error counts.
        if (name in _MAY_FAIL or "IndexError" in code.co_names) and code_of(frame).file:
            error = RuntimeError if name in _MAY_FAIL else IndexError
            if _catches(code, frame.f_lineno, error):
                return True
        frame = frame.f_back
    return False


@lru_cache(maxsize=1024)
def _catches(code: CodeType, line: int, error: type[Exception]) -> bool:
    """Whether `line` of a function is inside a `try` or `suppress` that swallows `error`."""
    if code.co_name.startswith("<"):  # A lambda or a comprehension holds no statement.
        return False
    try:
        lines, first = inspect.getsourcelines(code)
        tree = ast.parse(textwrap.dedent("".join(lines)))
    except (OSError, SyntaxError):
        return any(map(_ERROR_NAME.search, code.co_names))
    for node in ast.walk(tree):
        if not isinstance(node, ast.Try | ast.With):
            continue
        is_inside = node.body[0].lineno <= line - first + 1 <= (node.body[-1].end_lineno or 0)
        if is_inside and any(_covers(caught, error) for caught in _swallowed(node)):
            return True
    return False


def _swallowed(statement: ast.Try | ast.With) -> list[ast.expr | None]:
    """The exceptions after which a statement carries on. None stands for a bare `except`."""
    if isinstance(statement, ast.Try):
        return [h.type for h in statement.handlers if not isinstance(h.body[-1], ast.Raise)]
    calls = [item.context_expr for item in statement.items]
    return [
        caught
        for call in calls
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("suppress")
        for caught in call.args
    ]


def _covers(caught: ast.expr | None, error: type[Exception]) -> bool:
    if isinstance(caught, ast.Tuple):
        return any(_covers(item, error) for item in caught.elts)
    known = getattr(builtins, caught.id, None) if isinstance(caught, ast.Name) else None
    # Any other name, such as torch.linalg.LinAlgError, may well be the error.
    return issubclass(error, known) if isinstance(known, type) else True
