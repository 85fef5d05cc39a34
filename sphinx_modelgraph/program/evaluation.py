"""Running a region of a Program on seeded numbers, with NumPy and no torch."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from sphinx_modelgraph.program.kernels import Array, Unevaluable, apply
from sphinx_modelgraph.program.program import Outlet
from sphinx_modelgraph.program.steps import Shape, Step

#: The most elements in one tensor. `shrinking.py` brings the regions of real models below it.
MAX_ELEMENTS = 2**22
_LARGEST_INDEX = 1000


class RegionInput(Step, frozen=True):
    """The input of a region that has this number."""

    number: int


class Known(Step, frozen=True, eq=False):
    """A constant with its values."""

    values: Array

    __hash__ = object.__hash__
    __eq__ = object.__eq__


class Instruction(NamedTuple):
    """A step on results of earlier instructions. An operand that it does not read is None."""

    step: Step
    operands: tuple[Outlet | None, ...]
    shapes: tuple[Shape, ...]
    dtypes: tuple[str, ...]


class Region(Struct, frozen=True, cache_hash=True):
    """A piece of a Program. `results` are what it gives, as places among its instructions."""

    instructions: tuple[Instruction, ...]
    results: tuple[Outlet, ...]

    @property
    def inputs(self) -> list[Instruction]:
        """The instructions that stand for its inputs, in order."""
        return [each for each in self.instructions if isinstance(each.step, RegionInput)]

    def shape(self, place: Outlet | None) -> Shape:
        """The shape of one result of one instruction."""
        return () if place is None else self.instructions[place[0]].shapes[place[1]]


def random_inputs(region: Region, seed: int = 0) -> list[Array]:
    """Standard normal numbers for each real input of a region, and any indices or flags."""
    random = np.random.default_rng(seed)
    arrays = []
    values: Array
    for _, _, (shape,), (dtype,) in region.inputs:
        _check_size(shape)
        if dtype == "bool" or "int" in dtype:
            values = random.integers(2 if dtype == "bool" else _LARGEST_INDEX, size=shape)
        else:
            values = random.standard_normal(shape)
        if "complex" in dtype:
            values = values + 1j * random.standard_normal(shape)
        arrays.append(_in_dtype(values, dtype))
    return arrays


def evaluate(region: Region, inputs: Sequence[Array]) -> list[Array]:
    """What a region makes of these inputs, in double precision. It may raise Unevaluable."""
    values: list[list[Array]] = []
    nothing = np.zeros(())
    with np.errstate(all="ignore"):
        for step, operands, shapes, dtypes in region.instructions:
            if isinstance(step, RegionInput):
                made = [np.broadcast_to(inputs[step.number], shapes[0])]
            elif isinstance(step, Known):
                values.append([np.asarray(step.values[tuple(map(slice, shapes[0]))])])
                continue
            else:
                _check_size(*shapes)
                given = [nothing if at is None else values[at[0]][at[1]] for at in operands]
                made = apply(step, given, shapes)
            values.append([_in_dtype(*each) for each in zip(made, dtypes, strict=True)])
    return [values[at][number] for at, number in region.results]


def _check_size(*shapes: Shape) -> None:
    if not shapes or max(map(prod, shapes)) > MAX_ELEMENTS:
        raise Unevaluable(f"a tensor of the shape {shapes}")


def _in_dtype(values: Any, dtype: str) -> Array:
    if dtype == "bool":
        return np.asarray(values, bool)
    return np.asarray(values, int if "int" in dtype else complex if "complex" in dtype else float)
