"""The `input` option: shapes alone, or a call's argument list."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sphinx_modelgraph.errors import RequestError, suggest
from sphinx_modelgraph.request.literals import check_length, parse_expression, read_arguments
from sphinx_modelgraph.request.shapes import Shape, parse_shape, parse_shapes

#: "float" stands for the model's own float dtype.
DTYPES = (
    *("float", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
)
_ALIASES = {
    "half": "float16",
    "double": "float64",
    "cfloat": "complex64",
    "cdouble": "complex128",
    "short": "int16",
    "int": "int64",
    "long": "int64",
}
_USUAL_SIZES = {"B": 2, "N": 2, "H": 224, "W": 224}
_OTHER_SIZE = 16
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TENSOR = r"(?:torch\.)?\b(?P<dtype>[A-Za-z_]\w*)\s*\[(?P<shape>[^\[\]]*)\]"
_BARE_SHAPE = re.compile(r"(\w+)\s*=\s*(\w+(?:\s*[,×]\s*\w+(?![\w\[]|\s*=))+|\w+(?:x\d\w*)+)")
_SIZE = r"(?!(?:True|False|None)\b)\w+"
#: A shape of the short form that a `;` sets apart from the other arguments of the long form.
_SHORT_PART = rf"(?<![^;])\s*(?P<short>{_SIZE}(?:\s*[,×]\s*{_SIZE})+|\w+x\d\w*)\s*(?![^;])"
_EXAMPLE = "Write an argument list, such as int64[B,T], mask=bool[B,T], use_cache=False"


@dataclass(frozen=True)
class TensorSpec:
    """A dummy tensor to make. Its values run from `bounds[0]` up to `bounds[1]`, if given."""

    dtype: str
    shape: Shape
    bounds: tuple[float, float] | None = None

    def __repr__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]{self.bounds or ''}"


@dataclass(frozen=True)
class Inputs:
    """Arguments for the model: literals and containers, with `TensorSpec`s among them."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __str__(self) -> str:
        keywords = [f"{key}={value!r}" for key, value in self.kwargs.items()]
        return ", ".join([*map(repr, self.args), *keywords])

    def tensors(self) -> list[TensorSpec]:
        """Every tensor, depth first."""
        return list(_tensors([self.args, self.kwargs]))

    def axis_sizes(self, dims: Mapping[str, int]) -> dict[str, int]:
        """The size at which each named axis runs."""
        names = [size for spec in self.tensors() for size in spec.shape if isinstance(size, str)]
        return {name: dims.get(name, _USUAL_SIZES.get(name, _OTHER_SIZE)) for name in names}


def _tensors(value: object) -> Iterator[TensorSpec]:
    if isinstance(value, TensorSpec):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def parse_inputs(text: str) -> Inputs:
    """Read either form. The `str` of the result is the normal spelling."""
    check_length(text, "input")
    text = text.strip()
    if "=" in text or re.search(r"[A-Za-z_]\w*\s*\[", text):
        return _parse_long_form(text)
    return Inputs(tuple(TensorSpec("float", shape) for shape in parse_shapes(text)), {})


def _parse_long_form(text: str) -> Inputs:
    # "int64[]" and "float[1x3]" are not Python, so tensors are lifted out before parsing.
    specs: dict[str, TensorSpec] = {}

    def lift(match: re.Match[str]) -> str:
        if not (match["dtype"] or match["short"]):
            return "," if match[0] == ";" else match[0]
        name, shape = f"__tensor{len(specs)}", parse_shape(match["short"] or match["shape"])
        specs[name] = TensorSpec(_dtype(match["dtype"] or "float"), shape)
        return name

    def tensor(node: ast.expr) -> TensorSpec:
        match node:
            case ast.Name(id=name) if name in specs:
                return specs[name]
            case ast.Call(func=ast.Name(id=name)) if name in specs:
                return _bounded(specs[name], *read_arguments(node, tensor))
        part = re.sub(r"__tensor\d+", lambda m: repr(specs.get(m[0], m[0])), ast.unparse(node))
        hint = suggest(part, ("True", "False", "None"))
        raise _unreadable(text, f"{part} is neither a literal nor a dtype[shape] tensor.{hint}")

    arguments = re.sub(f"{_STRING}|{_SHORT_PART}|{_TENSOR}|;", lift, text)
    try:
        call = parse_expression(f"call({arguments}\n)")
    except SyntaxError as error:
        raise _unreadable(text, f"{error.msg}.") from None
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise _unreadable(text, "its brackets do not match.")
    return Inputs(*read_arguments(call, tensor))


def _unreadable(text: str, problem: str) -> RequestError:
    if bare := _BARE_SHAPE.search(text):
        fix = f"{bare[1]}=float[{','.join(re.split(r'[ ,×x]+', bare[2]))}]"
        problem = f"after a keyword, a tensor needs its dtype and brackets. Write {fix}."
        return RequestError(f"Cannot read the input {text!r}: {problem}")
    return RequestError(f"Cannot read the input {text!r}: {problem} {_EXAMPLE}.")


def _dtype(word: str) -> str:
    if word in DTYPES or word in _ALIASES:
        return _ALIASES.get(word, word)
    raise RequestError(
        f"{word!r} is not a dtype.{suggest(word, DTYPES)} The dtypes are {', '.join(DTYPES)}."
    )


def _bounded(spec: TensorSpec, bounds: tuple[Any, ...], kwargs: dict[str, Any]) -> TensorSpec:
    numbers = (int, float) if "float" in spec.dtype or "complex" in spec.dtype else (int,)
    well_typed = len(bounds) == 2 and all(type(bound) in numbers for bound in bounds)
    if kwargs or not well_typed or not -(2**63) <= bounds[0] < bounds[1] < 2**63:
        raise RequestError(
            f"The range after {spec!r} must be two {'' if float in numbers else 'whole '}numbers, "
            f"the lower first, as in {spec!r}(0, 100)."
        )
    return replace(spec, bounds=(bounds[0], bounds[1]))
