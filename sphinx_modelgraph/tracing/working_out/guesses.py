"""A guess at a model's input: a form for each slot, and a size for each role in the forms.

A *slot* is a parameter of `forward`, or an entry of a dict that one takes, as in "data/image".
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from sphinx_modelgraph.request import Inputs, TensorSpec, parse_inputs
from sphinx_modelgraph.tracing.running.arguments import substituted
from sphinx_modelgraph.tracing.working_out.conventions import SIZES

ROLES = {size.role: size for size in SIZES}
#: The form of a slot that holds further slots.
DICT = "{}"
_NAMED = ("B", "T", "N", "E")
_AXES = re.compile(r"(?<=\w\[)[\w,]*(?=\])")


@dataclass(frozen=True)
class Guess:
    """`forms` are written as inputs are, with roles for axes: "float[B,channels,height,width]"."""

    forms: Mapping[str, str]
    sizes: Mapping[str, int]
    #: The parameters that can be given by position, in order.
    positional: tuple[str, ...]
    #: The slot and the number of each axis whose size the model has confirmed.
    settled: frozenset[tuple[str, int]] = frozenset()

    def roles(self) -> list[str]:
        """The roles that the forms use."""
        axes = (axis for slot in self.forms for axis in axes_of(self.forms[slot]))
        return list(dict.fromkeys(axis for axis in axes if isinstance(axis, str)))

    def shape(self, slot: str) -> tuple[int, ...]:
        """The shape of the tensor that `slot` gets, or of each if it gets several."""
        return tuple(self.sizes[a] if isinstance(a, str) else a for a in axes_of(self.forms[slot]))

    def resized(self, sizes: Mapping[str, int]) -> "Guess":
        """The same forms, with some sizes changed."""
        return replace(self, sizes={**self.sizes, **sizes})

    def reformed(self, forms: Mapping[str, str]) -> "Guess":
        """The same sizes, with some forms changed."""
        return replace(self, forms={**self.forms, **forms})

    def fixed(self, slot: str, sizes: Mapping[str, int]) -> "Guess":
        """The same, with sizes that hold for `slot` alone."""
        form = re.sub(r"\w+", lambda word: str(sizes.get(word[0], word[0])), self.forms[slot])
        return self.reformed({slot: form})

    def with_axis(self, slot: str, place: int, size: int) -> "Guess":
        """The same, with another size for the axis numbered `place` of `slot` alone."""
        axes = [*axes_of(self.forms[slot])]
        axes[place] = size
        return self.reformed({slot: _AXES.sub(",".join(map(str, axes)), self.forms[slot])})

    def settling(self, slot: str, place: int) -> "Guess":
        """The same input, in which one axis no longer follows the others of its role."""
        pinned = self.with_axis(slot, place, self.shape(slot)[place])
        return replace(pinned, settled=self.settled | {(slot, place)})

    def named_sizes(self) -> dict[str, int]:
        """The axes that stay named in the input, which they do as long as their size is usual."""
        return {role: size for role in _NAMED if (size := self.sizes[role]) == ROLES[role].usual[0]}

    def inputs(self, names: Mapping[str, str] | None = None) -> Inputs:
        """The input. `names` has a name for each further role that is to keep one."""
        kept = {role: role for role in self.named_sizes()} | dict(names or {})

        def sized(spec: TensorSpec) -> TensorSpec:
            shape = (kept.get(a, self.sizes[a]) if isinstance(a, str) else a for a in spec.shape)
            return replace(spec, shape=tuple(shape))

        values: dict[str, Any] = {}
        dicts = {"": values}
        for slot, form in self.forms.items():
            owner, _, key = slot.rpartition("/")
            dicts[slot] = dicts[owner][key] = substituted(
                _read(form).kwargs["_"], sized, TensorSpec
            )
        args = []
        for name in self.positional:
            if name not in values:
                break
            args.append(values.pop(name))
        return Inputs(tuple(args), values)


def entry_slot(owner: str, key: str) -> str:
    """The slot for `key` in the dict `owner`. The parameters themselves have no owner."""
    return f"{owner}/{key}" if owner else key


def axes_of(form: str) -> tuple[int | str, ...]:
    """The roles and sizes of a form's tensors, which are all alike. A plain value has none."""
    return next((spec.shape for spec in _read(form).tensors()), ())


def dtype_of(form: str) -> str:
    """The dtype of a form's tensors, or "" for a plain value."""
    return next((spec.dtype for spec in _read(form).tensors()), "")


@lru_cache(maxsize=512)
def _read(form: str) -> Inputs:
    return parse_inputs(f"_={form}")


def as_typed(inputs: Inputs) -> str:
    """The shortest text that reads back as `inputs`."""
    plain = all(isinstance(arg, TensorSpec) and arg.dtype == "float" for arg in inputs.args)
    if inputs.kwargs or not plain or any(spec.bounds for spec in inputs.args):
        return str(inputs)
    return "; ".join(",".join(map(str, spec.shape)) for spec in inputs.args)
