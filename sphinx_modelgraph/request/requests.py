"""What to trace and how to view it, as hashable values that survive JSON."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from msgspec import Struct

from sphinx_modelgraph.errors import RequestError, suggest
from sphinx_modelgraph.request.constructor import Values
from sphinx_modelgraph.request.inputs import parse_inputs
from sphinx_modelgraph.request.options import OPTIONS, Group
from sphinx_modelgraph.request.page_size import Size
from sphinx_modelgraph.request.target import DottedName, parse_target


class TraceRequest(Struct, frozen=True, omit_defaults=True):
    """Everything that decides a trace. Texts are in their normal spelling."""

    target: str = ""
    #: Python source that sets `model`, in place of a target.
    body: str = ""
    #: The module in which names are looked up first.
    scope: str = ""
    input: str = ""
    dims: tuple[tuple[str, int], ...] = ()
    tracer: str = "eager"
    mode: str = "eval"
    method: str = ""
    #: None if the option was not given, which for a glob differs from giving no values.
    values: Values | None = None


class ViewOptions(Struct, frozen=True, omit_defaults=True):
    """Everything that decides a figure, given a trace."""

    #: None leaves the choice to the tracer's default.
    depth: int | str | None = None
    expand: tuple[str, ...] = ()
    collapse: tuple[str, ...] = ()
    focus: str = ""
    fold: bool = True
    #: "auto" leaves the choice to the `size`.
    direction: str = "TB"
    size: Size | None = None
    show: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()
    #: An author's edits, each as what stands before and after its "=".
    labels: tuple[tuple[str, str], ...] = ()
    groups: tuple[tuple[str, str], ...] = ()
    notes: tuple[tuple[str, str], ...] = ()
    #: Names of variables and weights, each with the LaTeX of its symbol.
    symbols: tuple[tuple[str, str], ...] = ()
    highlight: tuple[str, ...] = ()
    #: Names with a colour each, as "#rrggbb"; or `css_colours.GRAY`.
    colors: tuple[tuple[str, str], ...] = ()
    style: str = "boxes"
    theme: str = "light"
    #: For tables: column names in lower case, and one of them, after "-" for falling order.
    columns: tuple[str, ...] = ()
    sort: str = ""


def make_request(
    *layers: Mapping[str, Any],
    target: str = "",
    body: str = "",
    scope: str = "",
    strict: bool = True,
) -> TraceRequest:
    """Combine parsed options. Later layers win, and the last is the one typed for this model.

    With `strict`, it is an error if the last layer sizes an axis that the input does not name.
    """
    options = _merged(layers, "trace")
    arguments = options.pop("arguments", "")
    if target and arguments and isinstance(parse_target(target), DottedName):
        target = f"{target.strip()}({arguments})"
    if "values" in options:
        merged = dict(pair for layer in layers for pair in layer.get("values", ()))
        options["values"] = tuple(sorted(merged.items()))
    dims = dict(options.pop("dims", ()))
    typed = dict(layers[-1].get("dims", ())) if layers else {}
    if "input" in options:
        axes = parse_inputs(options["input"]).axis_sizes({})
        check_axes(typed if strict else (), axes)
        # Inherited sizes may name axes that only other models have.
        dims = {name: size for name, size in dims.items() if name in axes}
    elif "values" not in options:
        # A stored trace's name depends on this: without an input, no size was ever inherited.
        dims = typed
    return TraceRequest(
        target=repr(parse_target(target)) if target else "",
        body=body,
        scope=scope,
        dims=tuple(sorted(dims.items())),
        **options,
    )


def check_axes(sized: Iterable[str], named: Collection[str]) -> None:
    """Raise unless the input names each axis that `dims` gives a size."""
    for name in sized:
        if name not in named:
            raise RequestError(
                f"'dims' sizes the axis {name!r}, which the input does not name."
                + (suggest(name, named) or f" Name it in the input, as in {name},3,224,224.")
            )


def make_view(*layers: Mapping[str, Any]) -> ViewOptions:
    """Combine parsed options. Later layers win, also where one shows what another hides."""
    options: dict[str, Any] = {"show": (), "hide": ()}
    for layer in layers:
        for mine, other in (("show", "hide"), ("hide", "show")):
            options[other] = tuple(d for d in options[other] if d not in layer.get(mine, ()))
        options |= _merged((layer,), "view") | _merged((layer,), "table")
    if "size" in options:
        options.setdefault("direction", "auto")
    return ViewOptions(**options)


def _merged(layers: tuple[Mapping[str, Any], ...], group: Group) -> dict[str, Any]:
    return {
        name: value
        for layer in layers
        for name, value in layer.items()
        if OPTIONS[name].group == group
    }
