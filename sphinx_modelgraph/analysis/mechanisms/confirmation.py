"""The confirmation: a proposed region is run on seeded numbers, and held to a reference."""

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.program import Outlet
from sphinx_modelgraph.program.evaluation import Region, evaluate, random_inputs
from sphinx_modelgraph.program.kernels import Array, Unevaluable
from sphinx_modelgraph.program.shrinking import shrunk
from sphinx_modelgraph.program.steps import Contract, Gather, Reduce

Finding = TypeVar("Finding")


class Trial:
    """A small region as a function on arrays. `inputs` are seeded numbers for all that it reads."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.inputs = random_inputs(region)

    def results(self, *given: Any) -> list[Array]:
        """All results, with `given` for the first inputs. A number fills a whole input."""
        return evaluate(self.region, [*given, *self.inputs[len(given) :]])

    def __call__(self, *given: Any) -> Array:
        """The first result."""
        return self.results(*given)[0]


def confirmed(
    survey: Survey,
    check: Callable[..., Finding],
    ops: Collection[int],
    inputs: Sequence[Outlet],
    results: Sequence[Outlet],
    *settings: Hashable,
    skipped: Collection[int] = (),
    **shrinking: Any,
) -> Finding | None:
    """What `check(trial, *settings)` finds of the region in which `ops` make `results`.

    It is None if the region cannot be evaluated. The operations `skipped` hand on what they get,
    and `shrinking` has the options of `shrunk`.
    """
    region = survey.cutter.cut(ops, inputs, results, skipped).region
    finding: Finding | None = checked(check, region, *settings, **shrinking)
    return finding


@lru_cache(maxsize=2048)
def checked(
    check: Callable[..., Any], region: Region, *settings: Hashable, **shrinking: Any
) -> Any:
    """The same for a region that is cut already. Equal regions are checked once."""
    # A mean is the same formula at any size, but a sum may come with its count as a constant.
    has_sums = any(
        isinstance(step, Contract | Gather)
        or (isinstance(step, Reduce) and step.name in ("sum", "norm"))
        for step, *_ in region.instructions
    )
    small = shrunk(region, **{"shrinks_sums": not has_sums, **shrinking})
    return _checked_small(check, small, settings)


# Regions that differ only in their sizes are equal once they are shrunk.
@lru_cache(maxsize=1024)
def _checked_small(check: Callable[..., Any], small: Region, settings: tuple[Hashable, ...]) -> Any:
    try:
        with np.errstate(all="ignore"):
            return check(Trial(small), *settings)
    except Unevaluable:
        return None


def agree(found: Array, expected: Any, within: float = 1e-6) -> bool:
    """Whether two arrays are the same but for rounding. `expected` may be broadcast."""
    sizes = zip(found.shape[::-1], np.shape(expected)[::-1], strict=False)
    if np.ndim(expected) > found.ndim or any(size not in (1, own) for own, size in sizes):
        return False
    return bool((abs(found - expected) <= within * (abs(expected) + 1)).all())


def is_multiple(found: Array, x: Array, factor: float | None = None) -> bool:
    """Whether `found` has the elements of `x` in their order, times one number other than 0."""
    if found.size != x.size or not x.size:
        return False
    ratios = found.ravel() / x.ravel()
    return agree(ratios / (factor or ratios[0]), 1) and abs(ratios[0]) > 1e-9


def as_rows(x: Array, features: int) -> Array:
    """A tensor with a row for each token, given the axis of its features."""
    return np.moveaxis(x, features, -1).reshape(-1, x.shape[features])


def varying_axes(x: Array) -> set[int]:
    """The axes along which an array does not only repeat itself."""
    return {axis for axis in range(x.ndim) if not agree(x, x.take([0], axis), 1e-9)}


def is_affine(function: Callable[[Array], Array], x: Array) -> bool:
    """Whether a function is linear but for a constant term, and is not constant."""
    at_zero, at_x = function(0 * x), function(x)
    return agree(function(-3 * x), 4 * at_zero - 3 * at_x) and not agree(at_x, at_zero)


def is_linear(function: Callable[[Array], Array], x: Array) -> bool:
    """Whether a function is linear, and is not zero."""
    return is_affine(function, x) and agree(function(0 * x), 0)
