"""A figure or equations for each documented class and function that `modelgraph_autodoc` matches.

The figure joins the finished description and not the docstring, where napoleon would reformat it
and autosummary could take it for the first sentence.
"""

from fnmatch import fnmatchcase

from docutils import nodes
from msgspec.structs import replace
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment

from sphinx_modelgraph.errors import RequestError, suggest
from sphinx_modelgraph.extension.directive_uses import (
    directive_uses,
    modelgraph_slot,
    optional_figure,
)
from sphinx_modelgraph.extension.directives import add_caption, fill_holder, numbered
from sphinx_modelgraph.extension.equations import math_holder
from sphinx_modelgraph.extension.orders import Context
from sphinx_modelgraph.extension.patterns import match_patterns
from sphinx_modelgraph.extension.settings import settings_of
from sphinx_modelgraph.extension.warn import logger
from sphinx_modelgraph.runner import Form, Order, Problem


def _add_figure(app: Sphinx, domain: str, kind: str, content: addnodes.desc_content) -> None:
    signature = content.parent.next_node(addnodes.desc_signature)
    if domain != "py" or kind not in ("class", "function") or signature is None:
        return
    name = ".".join(filter(None, [signature.get("module"), signature.get("fullname")]))
    settings = settings_of(app.config)
    match = match_patterns(settings.autodoc, name)
    if not match.wanted:
        return
    for opt_out in match.overruled:
        logger.info(
            "modelgraph: %s is built although %r opts out, because %r is more specific. "
            "To leave it out, opt out by its whole name.",
            name,
            opt_out.glob,
            match.patterns[-1].glob,
        )

    context, added = Context(settings), []
    options, place = context.merged(name, {}), _place(app, signature, content)
    math = options.get("math", "off")
    if math != "only" and not _has_slot(content, nodes.figure):
        figure = nodes.figure() if match.named else optional_figure()
        figure.source, figure.line = place
        fill_holder(figure, app.env, _order(context, name, "drawing", match.named), options)
        if caption := options.get("caption"):
            add_caption(figure, caption, [nodes.Text(caption)])
        added.append(numbered(figure))
    if math != "off" and not _has_slot(content, nodes.container):
        added.append(math_holder(app.env, *place))
        fill_holder(added[-1], app.env, _order(context, name, "equations", match.named), {})
    members = content.first_child_matching_class((addnodes.index, addnodes.desc, nodes.rubric))
    at = len(content) if members is None else members
    content[at:at] = added


def _order(context: Context, name: str, form: Form, is_named: bool) -> Order | Problem:
    try:
        order = context.order([context.documented(name, {})], "", {}, form)
    except RequestError as error:
        return Problem.of(error)
    return replace(order, optional=not is_named)


def _place(app: Sphinx, *parts: nodes.Element) -> tuple[str, int | None]:
    """Where a warning points: at the docstring, or at the page if there is none."""
    for node in (node for part in parts for node in part.findall(nodes.Element)):
        if node.source and "docstring of" in node.source:
            return node.source, node.line or 1
    return str(app.env.doc2path(app.env.docname)), None


def _has_slot(node: nodes.Element, holder: type[nodes.Element]) -> bool:
    """Whether the description, without those of its members, has such a holder of ours."""
    if isinstance(node, modelgraph_slot):
        return isinstance(node.parent, holder)
    children = (child for child in node.children if isinstance(child, nodes.Element))
    return any(
        _has_slot(child, holder) for child in children if not isinstance(child, addnodes.desc)
    )


def _remark_on_idle_patterns(app: Sphinx, env: BuildEnvironment) -> None:
    """Not a warning, since a project may build only a part of its docs."""
    uses = (use for in_page in directive_uses(env).values() for use in in_page)
    orders = (use.order for use in uses if isinstance(use.order, Order))
    names = {request.target.partition("(")[0] for order in orders for request in order.requests}
    names.update(env.domaindata["py"]["objects"])
    for pattern in settings_of(app.config).autodoc:
        if not any(fnmatchcase(name, pattern.glob) for name in names):
            hint = suggest(pattern.glob, names)
            logger.info("modelgraph: nothing documented matches %r.%s", pattern.glob, hint)


def _reread_if_reordered(app: Sphinx, env: BuildEnvironment, *changes: object) -> list[str]:
    """The last of two equal patterns wins, but to Sphinx a reordered dict has not changed."""
    globs = [pattern.glob for pattern in settings_of(app.config).autodoc]
    before = vars(env).get("modelgraph_pattern_order", globs)
    vars(env)["modelgraph_pattern_order"] = globs
    return sorted(env.found_docs) if before != globs else []


def setup_autodoc(app: Sphinx) -> None:
    app.connect("env-get-outdated", _reread_if_reordered)
    app.connect("object-description-transform", _add_figure)
    app.connect("env-updated", _remark_on_idle_patterns)
