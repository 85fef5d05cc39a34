"""The parameters of a constructor or of `forward`, and what their annotations allow."""

import inspect
import re
from inspect import Parameter
from typing import Any

from sphinx_modelgraph.request import CallOf

_CONTAINER = r"(?:Sequence|Iterable|Collection|list|List|tuple|Tuple)"


def own_parameters(function: Any) -> dict[str, Parameter]:
    """Every parameter of a function or class, or none if it has no signature."""
    try:
        return dict(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return {}


def is_named(parameter: Parameter) -> bool:
    """False for *args and **kwargs."""
    return parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def is_required(parameter: Parameter) -> bool:
    """Whether a call without it fails."""
    return is_named(parameter) and parameter.default is Parameter.empty


def keyword_parameters(function: Any) -> dict[str, Parameter]:
    """What can be given by keyword. A class's **kwargs are taken to go on to its base class."""
    found: dict[str, Parameter] = {}
    bases = function.__mro__[1:] if isinstance(function, type) else ()
    for each in (function, *(base for base in bases if "__init__" in vars(base))):
        parameters = own_parameters(each).values()
        for parameter in parameters:
            if parameter.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
                found.setdefault(parameter.name, parameter)
        if all(parameter.kind is not Parameter.VAR_KEYWORD for parameter in parameters):
            break
    return found


def by_name(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a call, each under the name of its parameter."""
    names = [name for name, p in own_parameters(function).items() if p.kind < p.VAR_POSITIONAL]
    return dict(zip(names, args, strict=False)) | kwargs


def missing_arguments(message: str) -> list[str]:
    """The names in Python's error for a call that lacks required arguments."""
    missing = re.search(r"missing \d+ required [\w -]+: (.*)", message)
    return re.findall(r"'(\w+)'", missing[1]) if missing else []


def annotation_text(parameter: Parameter | None) -> str:
    """An annotation as text. Many are text already, and name what only type checkers import."""
    if parameter is None or parameter.annotation is Parameter.empty:
        return ""
    annotation = parameter.annotation
    return annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)


def annotated_class(parameter: Parameter, function: Any) -> type | None:
    """The one class that an annotation names, perhaps beside None."""
    annotation = parameter.annotation
    if isinstance(annotation, str):
        namespace = getattr(inspect.getmodule(function), "__dict__", {})
        options = [namespace.get(word) for word in re.findall(r"\w+", annotation)]
    else:
        options = list(getattr(annotation, "__args__", None) or [annotation])
    classes = [o for o in options if isinstance(o, type) and o not in (type(None), Parameter.empty)]
    return classes[0] if len(classes) == 1 else None


def suits(value: object, parameter: Parameter | None) -> bool:
    """Whether the annotation allows a sequence, a text or a number, whichever `value` is."""
    text = annotation_text(parameter)
    holds_several = re.search(rf"\b{_CONTAINER}\b", text)
    while (shorter := re.sub(rf"\b{_CONTAINER}\[[^\[\]]*\]", "", text)) != text:
        text = shorter
    scalars = set(re.findall(r"\b(?:int|float|str|bool)\b", text))
    if not (holds_several or scalars) or isinstance(value, CallOf):
        return True
    if isinstance(value, list | tuple):
        return bool(holds_several)
    return type(value).__name__ in scalars or (type(value) is int and "float" in scalars)


def list_depth(parameter: Parameter) -> int:
    """How many lists the annotation puts around a tensor. A detector's images are in one."""
    lists = re.match(rf"((?:[\w.]*{_CONTAINER}\[)+)[\w.]*Tensor", annotation_text(parameter))
    return lists[1].count("[") if lists else 0


def tuple_length(parameter: Parameter) -> int:
    """How many tensors the annotation puts in a tuple, or 0 if it says no such thing."""
    pattern = r"(?:[\w.]*Optional\[)?[\w.]*[tT]uple\[((?:[\w.]*Tensor(?:, )?){2,})\]"
    listed = re.match(pattern, annotation_text(parameter))
    return listed[1].count("Tensor") if listed else 0


def takes_dict(parameter: Parameter) -> bool:
    """Whether the annotation's first choice is a dict."""
    pattern = r"(?:[\w.]*Optional\[)?[\w.]*\b(?:dict|Dict|Mapping)\b"
    return re.match(pattern, annotation_text(parameter)) is not None


def annotated_subclass(parameter: Parameter | None, function: Any) -> tuple[type, ...]:
    """The first class of `type[Block | Bottleneck]`, for an argument that takes a class."""
    named = re.search(r"\b[tT]ype\[(?:[\w.]*Union\[)?(?:\w+\.)*(\w+)", annotation_text(parameter))
    found = getattr(inspect.getmodule(function), named[1], None) if named else None
    return (found,) if isinstance(found, type) else ()


def annotated_choice(parameter: Parameter | None, or_none: bool = True) -> tuple[Any, ...]:
    """A value that the annotation alone suggests: the first of a `Literal`, or False."""
    text = annotation_text(parameter)
    if literal := re.search(r"""Literal\[(?:['"]([^'"]*)|(\d+))""", text):
        return (int(literal[2]) if literal[2] else literal[1],)
    if or_none and re.search(r"\bOptional\[|\bNone\b", text):
        return (None,)
    return (False,) if text == "bool" else ()
