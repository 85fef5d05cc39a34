"""The window that an attention module declares, since a short run cannot show a long one."""

import sys
from types import FrameType
from typing import Any

from torch import nn

_WINDOW = "sliding_window"
#: Code differs on whether these count the query itself, or one side or both.
_VAGUE_WINDOWS = ("window_size", "window", "attention_window", "sliding_window_size")
_CACHES = ("past_key_values", "past_key_value", "layer_past", "cache")
_MAX_FRAMES = 24


def declared_window(module: nn.Module) -> int | None:
    """The `sliding_window` that the module hands to its attention function, or else holds.

    It is 0 if there are signs of a window, but its size is not certain.
    """
    attributes = vars(module)
    has_signs = any(type(attributes.get(name)) is int for name in _VAGUE_WINDOWS)
    for variables in (*_variables_up_to_forward(), attributes):
        if _WINDOW in variables:
            window = variables[_WINDOW]
            if type(window) is int and window > 0:
                return window
            break
    return 0 if has_signs or _has_bounded_cache(module) else None


def _variables_up_to_forward() -> list[dict[str, Any]]:
    """The local variables and keyword arguments of the model's innermost functions."""
    found = []
    frame: FrameType | None = sys._getframe()
    for _ in range(_MAX_FRAMES):
        if frame is None:
            break
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("torch", "sphinx_modelgraph"):
            variables = dict(frame.f_locals)
            keywords = variables.get("kwargs")
            found.append(variables | keywords if type(keywords) is dict else variables)
            if frame.f_code.co_name == "forward":
                break
        frame = frame.f_back
    return found


def _has_bounded_cache(module: nn.Module) -> bool:
    """Whether the cache that the module was given keeps only its latest keys."""
    number = vars(module).get("layer_idx")
    if type(number) is not int:
        return False
    for variables in _variables_up_to_forward():
        for name in _CACHES:
            sliding = getattr(variables.get(name), "is_sliding", None)
            if type(sliding) is list and number < len(sliding):
                return bool(sliding[number])
    return False
