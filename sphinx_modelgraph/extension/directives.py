"""`modelgraph`, `modelgraph-table` and `modelgraph-math`. They leave an order for `build`."""

from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

from docutils import nodes
from docutils.parsers.rst.states import RSTState
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util.docutils import SphinxDirective

from sphinx_modelgraph.errors import RequestError
from sphinx_modelgraph.extension.directive_uses import DirectiveUse, modelgraph_slot
from sphinx_modelgraph.extension.equations import math_holder, number_equations
from sphinx_modelgraph.extension.orders import Context, check_one_source
from sphinx_modelgraph.extension.patterns import Options
from sphinx_modelgraph.extension.settings import settings_of
from sphinx_modelgraph.extension.syntax import Typed, read_directive
from sphinx_modelgraph.extension.translation import offer_for_translation, setup_translation
from sphinx_modelgraph.request import (
    OPTIONS,
    is_pattern,
    parse_options,
    parse_target,
    split_targets,
)
from sphinx_modelgraph.runner import Form, Order, Problem, digest


class _ModelDirective(SphinxDirective):
    optional_arguments = 1
    final_argument_whitespace = True
    has_content = True
    #: Empty on purpose; see `syntax`.
    option_spec: ClassVar[dict[str, Callable[[str], object]]] = {}
    holder: ClassVar[type[nodes.Element]]

    def run(self) -> list[nodes.Node]:
        markdown = not isinstance(self.state, RSTState)
        typed = read_directive("".join(self.arguments), list(self.content), markdown)
        context = Context(settings_of(self.config), self.env.ref_context.get("py:module") or "")
        targets, body = self.read_targets(typed)
        if not targets and not body and (name := self._documented_name()):
            targets = [context.documented(name, _readable_options(typed))]
        order: Order | Problem
        try:
            if typed.error:
                raise typed.error
            options = parse_options(typed.options)
            check_one_source(targets, body, options)
            if "math" in options:
                raise RequestError(
                    "The option 'math' is for conf.py. On a page, use modelgraph-math."
                )
            self.check_options(options)
            order = self.make_order(context, targets, body, options)
        except RequestError as error:
            options, order = _readable_options(typed), Problem.of(error)

        options = context.merged(targets[0] if len(targets) == 1 else "", options)
        return [self.filled(order, options)]

    def filled(self, order: Order | Problem, options: Options) -> nodes.Element:
        """The node that holds the slot for `order`, with its caption and its label."""
        holder = self.holder()
        self.set_source_info(holder)
        fill_holder(holder, self.env, order, options)
        if caption := options.get("caption"):
            children, messages = self.state.inline_text(caption, self.lineno)
            add_caption(holder, caption, children + messages)
        self.options = {"name": options["name"]} if "name" in options else {}
        self.add_name(holder)
        return numbered(holder)

    def make_order(
        self, context: Context, targets: list[str], body: str, options: Options
    ) -> Order:
        return context.order(targets, body, options, self.form(targets))

    def read_targets(self, typed: Typed) -> tuple[list[str], str]:
        if not typed.target and _is_target(typed.body):
            return [typed.body], ""
        return [typed.target] if typed.target else [], typed.body

    def form(self, targets: list[str]) -> Form:
        raise NotImplementedError

    def check_options(self, options: Options) -> None:
        """Raise for an option that this kind of directive would have to ignore."""

    def _documented_name(self) -> str:
        """The class or function in whose description the directive stands."""
        module, owner = (self.env.ref_context.get(key) for key in ("py:module", "py:class"))
        name = self.env.temp_data.get("object") or owner or ""
        if isinstance(name, tuple):  # Sphinx before 8.2 keeps the name with its prefix.
            name = name[0]
        # A method stands for its class. For Sphinx, the "pkg" of "pkg.function" is a class too.
        classes = self.env.ref_context.get("py:classes", ())
        if owner and (owner in classes or owner.rpartition(".")[2][:1].isupper()):
            name = owner
        return f"{module}.{name}" if module and name else name


class FigureDirective(_ModelDirective):
    holder = nodes.figure

    def check_options(self, options: Options) -> None:
        for name in options:
            if OPTIONS[name].group == "table":
                raise RequestError(f"The option {name!r} belongs on modelgraph-table.")

    def form(self, targets: list[str]) -> Form:
        if targets and is_pattern(targets[0]):
            raise RequestError(
                f"A figure shows one model, and {targets[0]!r} is a pattern. Use modelgraph-table "
                "to compare models, or modelgraph_autodoc for a figure of each."
            )
        return "drawing"


class MathDirective(FigureDirective):
    def form(self, targets: list[str]) -> Form:
        super().form(targets)
        return "equations"

    def filled(self, order: Order | Problem, options: Options) -> nodes.Element:
        holder = math_holder(self.env, *self.get_source_info())
        fill_holder(holder, self.env, order, options)
        number_equations(holder, options.get("name", ""), self.env, self.state.document)
        if caption := options.get("caption"):
            children, messages = self.state.inline_text(caption, self.lineno)
            holder += nodes.paragraph(caption, "", *children, *messages, classes=["caption"])
            self.set_source_info(holder[-1])
        return holder


class TableDirective(_ModelDirective):
    holder = nodes.table

    def read_targets(self, typed: Typed) -> tuple[list[str], str]:
        targets, listed = split_targets(typed.target), split_targets(typed.body)
        if all(map(_is_target, listed)):
            return targets + listed, ""
        return targets, typed.body

    def form(self, targets: list[str]) -> Form:
        return "variants" if len(targets) > 1 or any(map(is_pattern, targets)) else "layers"


def fill_holder(
    holder: nodes.Element, env: BuildEnvironment, order: Order | Problem, options: Options
) -> None:
    """Give a figure or table the slot for `order`."""
    use = DirectiveUse(
        docname=env.docname,
        location=f"{holder.source}:{holder.line or ''}",
        id=f"modelgraph-{digest(env.docname.encode())[:6]}-{env.new_serialno('modelgraph')}",
        order=order,
        alt=options.get("alt", ""),
        width=options.get("width", ""),
    )
    slot = modelgraph_slot(use=use)
    holder += slot
    offer_for_translation(slot)
    holder["classes"] += filter(None, map(nodes.make_id, options.get("class", ())))
    if "align" in options:
        holder["align"] = options["align"]


def add_caption(holder: nodes.Element, text: str, children: list[nodes.Node]) -> None:
    is_table = isinstance(holder, nodes.table)
    caption = (nodes.title if is_table else nodes.caption)(text, "", *children)
    # gettext takes only text that knows where it came from.
    caption.source, caption.line = holder.source, holder.line
    holder.insert(0 if is_table else 1, caption)


def numbered(holder: nodes.Element) -> nodes.Element:
    """Give a captioned holder an id: Sphinx's own "id1" would repeat in singlehtml."""
    if not holder["ids"] and len(holder) > 1:
        holder["ids"].append(f"{next(holder.findall(modelgraph_slot))['use'].id}-caption")
    return holder


def _readable_options(typed: Typed) -> Options:
    """The options that parse, so that a placeholder keeps its caption and its label."""
    options: Options = {}
    for name, value in typed.options.items():
        with suppress(RequestError):
            options |= parse_options({name: value})
    return options


def _is_target(text: str) -> bool:
    with suppress(RequestError):
        return is_pattern(text) or bool(parse_target(text))
    return False


def setup_directives(app: Sphinx) -> None:
    app.add_directive("modelgraph", FigureDirective)
    app.add_directive("modelgraph-table", TableDirective)
    app.add_directive("modelgraph-math", MathDirective)
    setup_translation(app)
