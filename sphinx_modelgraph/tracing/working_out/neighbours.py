"""Classes beside a model that could be its config, or a module that its constructor wants."""

import dataclasses
import inspect
import sys
from collections.abc import Iterator
from inspect import Parameter
from typing import Any

from torch import nn

from sphinx_modelgraph.tracing.working_out import conventions, signatures, usage
from sphinx_modelgraph.tracing.working_out.conventions import matches


def config_classes(function: Any, parameter: Parameter) -> list[type]:
    """Those that are declared for the argument, or else those that have all that is read of it."""
    name = parameter.name
    declared = getattr(function, "config_class", None) if name in ("config", "cfg") else None
    classes = [declared] if isinstance(declared, type) else []
    annotated = signatures.annotated_class(parameter, function)
    if annotated and _is_config(annotated):
        classes.append(annotated)
    if classes or not matches(conventions.CONFIG_ARGUMENTS, name):
        return list(dict.fromkeys(classes))
    read, own = usage.attributes_read(function, name), getattr(function, "__name__", "")
    configs = [kind for kind in _classes_around(function, packages=False) if _is_config(kind)]
    configs.sort(key=lambda kind: not kind.__name__.startswith(own))
    return [kind for kind in configs if usage.has_attributes(kind, read - _fields(kind))]


def wants_module(function: Any, parameter: Parameter) -> bool:
    """Whether the argument is a part of the model, or a whole model to wrap."""
    if annotated := signatures.annotated_class(parameter, function):
        return issubclass(annotated, nn.Module) and "ype[" not in signatures.annotation_text(
            parameter
        )
    if signatures.annotation_text(parameter):
        return "Module" in signatures.annotation_text(parameter)
    is_part = matches(conventions.PART_ARGUMENTS, parameter.name)
    is_used = usage.is_called(function, parameter.name) or usage.attributes_read(
        function, parameter.name
    )
    return matches(conventions.MODEL_ARGUMENTS, parameter.name) or bool(is_part and is_used)


def module_classes(function: Any, parameter: Parameter) -> Iterator[type]:
    """The library's own modules that suit the argument, by its annotation, its use or its name."""
    annotated = signatures.annotated_class(parameter, function)
    if annotated and annotated is not nn.Module and issubclass(annotated, nn.Module):
        yield annotated
    required = usage.required_classes(function, parameter.name)
    yield from (k for k in _classes_around(function, packages=True) if k.__name__ in required)
    read = usage.attributes_read(function, parameter.name)
    word = parameter.name.replace("_", "").removesuffix("module")
    is_whole = matches(conventions.MODEL_ARGUMENTS, parameter.name)
    for kind in _classes_around(function, packages=True):
        if issubclass(kind, nn.Module) and kind not in (function, annotated):
            is_named = any(base.__name__.lower().endswith(word) for base in kind.__mro__[:-2])
            if (
                (read or is_named or is_whole)
                and _stands_alone(kind)
                and usage.has_attributes(kind, read)
            ):
                yield kind


def _stands_alone(kind: type[nn.Module]) -> bool:
    """Whether it can run, says what arguments it needs, and needs no module among them."""
    parameters = signatures.own_parameters(kind).values()
    if kind.forward is nn.Module.forward or not any(map(signatures.is_named, parameters)):
        return False
    return not any(wants_module(kind, p) for p in parameters if signatures.is_required(p))


def _is_config(kind: type) -> bool:
    named = matches(conventions.CONFIG_CLASSES, kind.__name__)
    return (named or dataclasses.is_dataclass(kind)) and not issubclass(kind, nn.Module)


def _fields(kind: type) -> set[str]:
    return set(signatures.keyword_parameters(kind))


def _classes_around(function: Any, packages: bool) -> list[type]:
    """The classes in the module of `function`. Those that its packages export come before them."""
    path = getattr(inspect.getmodule(function), "__name__", "").split(".")
    counts = [*range(len(path) - 1, 0, -1), len(path)] if packages else [len(path)]
    modules = (sys.modules.get(".".join(path[:count])) for count in counts)
    members = [member for module in modules for member in getattr(module, "__dict__", {}).values()]
    classes = (member for member in members if isinstance(member, type))
    # What the library merely imports, such as `nn.Linear`, is not one of its own.
    return [
        k for k in dict.fromkeys(classes) if not packages or k.__module__.split(".")[0] == path[0]
    ]
