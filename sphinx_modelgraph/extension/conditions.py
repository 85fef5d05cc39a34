"""Tells whether `only` or `ifconfig` leaves a directive out of the current build.

Sphinx decides that while it writes a page, which is after the models have run.
"""

from typing import Literal, NamedTuple

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.ext.ifconfig import ifconfig


class Condition(NamedTuple):
    directive: Literal["only", "ifconfig"]
    expression: str


def conditions_around(node: nodes.Element) -> tuple[Condition, ...]:
    """The conditions of the `only` and `ifconfig` directives that contain `node`."""
    found = []
    while (node := node.parent) is not None:
        if isinstance(node, addnodes.only):
            found.append(Condition("only", node["expr"]))
        elif isinstance(node, ifconfig):
            found.append(Condition("ifconfig", node["expr"]))
    return tuple(found)


def holds(condition: Condition, app: Sphinx) -> bool:
    """Whether this build keeps the content that stands under `condition`."""
    try:
        if condition.directive == "only":
            return app.tags.eval_condition(condition.expression)
        values = vars(app.config) | {setting.name: setting.value for setting in app.config}
        return bool(eval(condition.expression, values | {"builder": app.builder.name}))
    except Exception:
        # Sphinx reports the bad expression. It then keeps the content of `only`, not of `ifconfig`.
        return condition.directive == "only"
