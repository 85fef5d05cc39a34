"""A guess at a model's input: a form for each parameter, and a size for each role in the forms."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from sphinx_modelgraph.request import Inputs, TensorSpec, parse_inputs
from sphinx_modelgraph.tracing.running.arguments import substituted
from sphinx_modelgraph.tracing.working_out.conventions import SIZES

ROLES = {size.role: size for size in SIZES}
_NAMED = ("B", "T")


@dataclass(frozen=True)
class Guess:
    """`forms` are written as inputs are, with roles for axes: "float[B,channels,height,width]"."""

    forms: Mapping[str, str]
    sizes: Mapping[str, int]
    #: The parameters that can be given by position, in order.
    positional: tuple[str, ...]

    def roles(self) -> list[str]:
        """The roles that the forms use."""
        specs = (spec for form in self.forms.values() for spec in read_form(form).tensors())
        return list(dict.fromkeys(a for spec in specs for a in spec.shape if isinstance(a, str)))

    def shapes(self, parameter: str) -> list[tuple[int, ...]]:
        """The shapes of the tensors that `parameter` gets."""
        specs = read_form(self.forms[parameter]).tensors()
        return [tuple(self.sizes[a] if isinstance(a, str) else a for a in s.shape) for s in specs]

    def resized(self, sizes: Mapping[str, int]) -> "Guess":
        """The same forms, with some sizes changed."""
        return replace(self, sizes={**self.sizes, **sizes})

    def reformed(self, forms: Mapping[str, str]) -> "Guess":
        """The same sizes, with some forms changed."""
        return replace(self, forms={**self.forms, **forms})

    def fixed(self, parameter: str, sizes: Mapping[str, int]) -> "Guess":
        """The same, with sizes that hold for `parameter` alone."""
        form = re.sub(r"\w+", lambda word: str(sizes.get(word[0], word[0])), self.forms[parameter])
        return self.reformed({parameter: form})

    def inputs(self, names: Mapping[str, str] | None = None) -> Inputs:
        """The input. `names` has a name for each role that is to keep one, beside B and T."""
        kept = {role: role for role in _NAMED if self.sizes[role] == ROLES[role].usual[0]}
        kept |= names or {}

        def sized(spec: TensorSpec) -> TensorSpec:
            shape = (kept.get(a, self.sizes[a]) if isinstance(a, str) else a for a in spec.shape)
            return replace(spec, shape=tuple(shape))

        values: dict[str, Any] = {
            name: substituted(read_form(form).args[0], sized, TensorSpec)
            for name, form in self.forms.items()
        }
        args = []
        for name in self.positional:
            if name not in values:
                break
            args.append(values.pop(name))
        return Inputs(tuple(args), values)


@lru_cache(maxsize=512)
def read_form(form: str) -> Inputs:
    """A form as the input of one argument."""
    return parse_inputs(form)


def as_typed(inputs: Inputs) -> str:
    """The shortest text that reads back as `inputs`."""
    plain = all(isinstance(arg, TensorSpec) and arg.dtype == "float" for arg in inputs.args)
    if inputs.kwargs or not plain:
        return str(inputs)
    return "; ".join(",".join(map(str, spec.shape)) for spec in inputs.args)
