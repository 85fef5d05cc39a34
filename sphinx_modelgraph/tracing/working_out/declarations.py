"""The sizes that a model declares: in its arguments, its config, its attributes and its weights."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

from torch import nn

from sphinx_modelgraph.tracing.working_out import signatures
from sphinx_modelgraph.tracing.working_out.conventions import (
    CONFIG_NAMES,
    PART_CONFIG,
    SHAPE_NAMES,
    InputAxis,
    matches,
)

#: An input's size is kept near the start of a model, as by its patch embedding.
_MODULES_ASKED = 12
_PROPERTIES = ("input_shape", "input_size")


class Declarations:
    """What one built model says of itself. `constructor` made it from `arguments`."""

    def __init__(self, model: nn.Module, constructor: Any, arguments: Mapping[str, Any]) -> None:
        self._model, self._constructor, self._arguments = model, constructor, arguments

    def sizes(self, size: InputAxis) -> list[int]:
        """The sizes that are declared for an axis, the most trusted first."""
        found = []
        pattern = re.compile(size.declared_as)
        for name, value in self._entries:
            if not pattern.fullmatch(name):
                continue
            if isinstance(value, int):
                found.append(value)
            elif size.place and len(value) == size.place[1]:
                found.append(value[size.place[0]])
        return list(dict.fromkeys(found))

    def size_named(self, word: str) -> int | None:
        """The number that is declared under exactly this name."""
        return next((v for name, v in self._entries if name == word and isinstance(v, int)), None)

    def shapes(self) -> list[tuple[int, ...]]:
        """Whole input shapes. A first size of 0 stands for a batch axis that was left open."""
        found = (
            value
            for name, value in self._entries
            if isinstance(value, tuple) and matches(SHAPE_NAMES, name)
        )
        return list(dict.fromkeys(found))

    @cached_property
    def _entries(self) -> list[tuple[str, int | tuple[int, ...]]]:
        entries = (
            (name.lower().lstrip("_"), _as_sizes(value))
            for source in self._sources()
            for name, value in source.items()
            if isinstance(name, str)
        )
        return [(name, value) for name, value in entries if value]

    def _sources(self) -> Iterator[Mapping[str, Any]]:
        model = self._model
        yield self._arguments
        yield {name: _attribute(model, name) for name in _PROPERTIES}
        for name in CONFIG_NAMES:
            yield (config := _as_mapping(_attribute(model, name)))
            yield from (_as_mapping(v) for k, v in config.items() if matches(PART_CONFIG, str(k)))
        parameters = signatures.keyword_parameters(self._constructor)
        if "weights" in parameters:
            yield _preprocessing(
                signatures.annotated_class(parameters["weights"], self._constructor)
            )
        yield vars(model)
        yield {name: parameter.default for name, parameter in parameters.items()}
        yield vars(type(model))
        for module in islice(model.modules(), 1, _MODULES_ASKED):
            # torch's own layers are asked by `layers`, which knows what their attributes mean.
            if not type(module).__module__.startswith("torch.nn."):
                yield vars(module)


def _attribute(owner: object, name: str) -> Any:
    try:
        return getattr(owner, name, None)
    except Exception:  # A property may refuse, if the model was not told what it reports.
        return None


def _as_mapping(config: object) -> Mapping[str, Any]:
    return config if isinstance(config, Mapping) else getattr(config, "__dict__", {})


def _preprocessing(weights: type | None) -> Mapping[str, Any]:
    """How an enum of published weights, as torchvision has them, crops or resizes its images."""
    transforms = getattr(getattr(weights, "DEFAULT", None), "transforms", None)
    settings = getattr(transforms, "keywords", {})
    return {"crop_size": settings.get("crop_size") or settings.get("resize_size")}


def _as_sizes(value: object) -> int | tuple[int, ...] | None:
    if type(value) is int:
        return value if value > 0 else None
    if isinstance(value, dict) and value.keys() == {"height", "width"}:
        value = value["height"], value["width"]
    if not (isinstance(value, list | tuple) and 0 < len(value) < 6):
        return None
    first = 0 if value[0] is None or (type(value[0]) is int and value[0] < 0) else value[0]
    if type(first) is int and all(type(size) is int and size > 0 for size in value[1:]):
        return (first, *value[1:])
    return None
