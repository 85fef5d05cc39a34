"""Data that a model takes or returns in another form than a tensor: arrays, images and text."""

import os
import sys
from collections.abc import Iterator
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Any, NamedTuple

from torch import Tensor

from sphinx_modelgraph.graph import Result
from sphinx_modelgraph.tracing.recording.containers import MAX_ARGUMENT_DEPTH, find

_ALPHABETS = (ascii_lowercase, ascii_uppercase, digits)
_NEXT_LETTER = str.maketrans("".join(_ALPHABETS), "".join(a[1:] + a[0] for a in _ALPHABETS))


class ForeignValue(NamedTuple):
    """An array, an image, a text, or a list of one of these, with its key."""

    key: str
    value: Any
    #: It is an attribute of a plain object.
    internal: bool = False

    @property
    def type_name(self) -> str:
        """Such as "ndarray", "Image" or "list[str]"."""
        if isinstance(self.value, list | tuple) and self.value:
            return f"list[{_type_name(self.value[0])}]"
        return _type_name(self.value)

    @property
    def may_be_setting(self) -> bool:
        """Whether it is a single word, such as "mean", rather than data or the name of a file."""
        return isinstance(self.value, str) and not os.access(self.value.replace("\0", ""), os.R_OK)

    def result(self) -> Result:
        """Its shape and dtype. A list of unequal items has only its length as its shape."""
        shape, dtype = _shape_and_dtype(self.value)
        return Result(shape, dtype)

    def variants(self) -> Iterator[Any]:
        """Values like this one with other contents, the least disturbing first."""
        yield _changed(self.value)
        if _type_name(self.value) == "str":
            yield f"{self.value} {self.value}"  # A vocabulary may know none of the new words.
        elif self.type_name == "list[str]":
            yield type(self.value)(f"{text} {text}" for text in self.value)
            if len(set(self.value)) > 1:  # They may be labels, of which no others are known.
                yield self.value[1:] + self.value[:1]


def foreign_values(value: Any, key: str = "") -> list[ForeignValue]:
    """The arrays, images and texts in `value`. Text inside an object is taken for a setting."""
    found = map(ForeignValue._make, find(value, key, _is_foreign, MAX_ARGUMENT_DEPTH))
    return [item for item in found if not (item.internal and "str" in item.type_name)]


def is_array(value: Any) -> bool:
    """Whether `value` is a NumPy array. NumPy need not be installed."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray)


def is_image(value: Any) -> bool:
    """Whether `value` is an image of Pillow's."""
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def _type_name(value: Any) -> str:
    return "ndarray" if is_array(value) else "Image" if is_image(value) else _class_name(value)


def _class_name(value: Any) -> str:
    return "float" if isinstance(value, float) else type(value).__name__


def _is_foreign(value: Any) -> bool:
    if type(value) in (list, tuple) and value:
        # A tuple of arrays is more often several things than a batch, unlike one of texts.
        is_batch = type(value) is list or all(type(item) is str for item in value)
        return is_batch and all(map(_is_foreign, value)) and len(set(map(type, value))) == 1
    return type(value) in (str, bytes) or is_array(value) or is_image(value)


def _shape_and_dtype(value: Any) -> tuple[tuple[int, ...], str]:
    if isinstance(value, list | tuple):
        items = [_shape_and_dtype(item) for item in value] or [((), "float")]
        shape, dtype = items[0]
        return (len(value), *(shape if len(set(items)) == 1 else ())), dtype
    if is_array(value):
        return tuple(value.shape), "str" if value.dtype.kind == "U" else value.dtype.name
    if is_image(value):
        dtype = {"F": "float32", "I": "int32", "1": "bool"}.get(value.mode, "uint8")
        return (value.height, value.width, len(value.getbands())), dtype
    return (), _class_name(value)


def _changed(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_changed, value))
    if isinstance(value, str):
        return value.translate(_NEXT_LETTER) if value.isascii() else value[1:] + value[:1]
    if isinstance(value, bytes):
        return bytes(byte ^ 1 for byte in value)
    if is_image(value):
        # A gradient survives a crop, and is not undone by normalising.
        ramp = sys.modules["PIL.Image"].linear_gradient("L")
        return ramp.resize(value.size).convert(value.mode)
    numpy = sys.modules["numpy"]
    if value.dtype.kind in "OUS":
        items = [_changed(item) if _is_foreign(item) else item for item in value.ravel().tolist()]
        return numpy.array(items, value.dtype).reshape(value.shape)
    noise = numpy.random.default_rng(0).random(value.shape)
    if value.dtype.kind in "fc":
        return numpy.asarray(value + noise, value.dtype)
    # Whole numbers may be indices, so they stay between zero and the largest of them.
    largest = max(int(value.max(initial=0)), 1)
    other = (noise * (largest + 1)).astype(value.dtype)
    return numpy.asarray(other if (other != value).any() else value == 0, value.dtype)


def fingerprint(value: Any) -> int | None:
    """A hash of the numbers in a tensor or an array. It is None if they cannot be read."""
    if is_array(value):
        return hash((value.shape, value.tobytes()))
    if not isinstance(value, Tensor) or value.is_meta:
        return None
    try:
        return hash(repr(value.tolist()) if value.numel() < 64 else _sums(value))
    except (RuntimeError, TypeError):
        return None


def _sums(tensor: Tensor) -> str:
    """Sums over a few interleaved parts, which any change of an input is all but sure to move."""
    values = tensor.detach().flatten()
    values = values.abs() if values.is_complex() else values
    parts = [values[start::7].double().nan_to_num() for start in range(7)]
    return repr([tensor.shape, *(float(part.cumsum(0).sum()) for part in parts)])
