"""Spectral convolution, as in FNO: learned weights multiply the modes of a Fourier transform."""

from collections.abc import Iterator

import numpy as np

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, agree, confirmed, is_linear
from sphinx_modelgraph.analysis.mechanisms.matching import funnels
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import MadeFrom, Survey
from sphinx_modelgraph.program.steps import Opaque, Shape

STAGE = Stage.LAYER
_MAX_OPS = 48


def candidates(survey: Survey) -> list[int]:
    """The inverse transforms."""
    return survey.named(*(f"fft_{way}fft{rank}" for way in ("i", "ir") for rank in ("", "2", "n")))


def recognise(survey: Survey, inverse: int) -> Iterator[Mechanism]:
    """It is a convolution if it is linear, and if shifting its input shifts its result."""
    regions = funnels(survey, [inverse], lambda op: op not in survey.holders, _MAX_OPS)
    starts = (each for each in regions if _transformed(survey, each[1][0]))
    source, ops = next(
        (each for each in starts if "complex" not in survey.dtype(each[0])), (None, [])
    )
    weighing = [
        op
        for op in ops
        if any(survey.origins[maker] is MadeFrom.LEARNED for maker, _ in survey.operands(op))
    ]
    axes = tuple(sorted({axis for op in ops for axis in _transformed(survey, op)}))
    if not (source and weighing) or len(survey.shape(inverse)) != len(survey.shape(source)):
        return
    if not confirmed(survey, _convolves, ops, [source], [(inverse, 0)], axes, shrinks_sums=True):
        return
    # The positive and the negative frequencies may be weighed apart.
    spectra = {survey.before_reshapes(survey.data(op)[0]) for op in weighing}
    parts = [part for part in spectra if survey.steps[part[0]].kind in ("slice", "fourier")]
    shapes = {survey.shape(part) for part in parts}
    is_known = [len(shape) for shape in shapes] == [len(survey.shape(source))]
    modes = [shape[axis] for shape in shapes for axis in axes] if is_known else []
    times = f"{len(parts)} blocks of " if len(parts) > 1 else ""
    lines = (f"weights on {times}{'×'.join(map(str, modes))} Fourier modes",) if modes else ()
    yield from (transforms := list(_transforms(survey, ops)))
    middle = set(ops).difference(*(transform.ops for transform in transforms))
    yield Mechanism(
        kind="filter", ops=sorted(middle), title="Learned filter", family="linear", lines=lines
    )
    yield Mechanism(
        kind="spectral_convolution",
        ops=ops,
        title="Spectral convolution",
        family="conv",
        lines=lines,
        facts={"modes": modes} if modes else {},
        is_telling=True,
    )


def _transforms(survey: Survey, ops: list[int]) -> Iterator[Mechanism]:
    """A box for each transform, with the shift that puts frequency 0 in the middle."""
    for op in (op for op in ops if survey.steps[op].kind == "fourier"):
        is_forward = bool(_transformed(survey, op))
        near = survey.users(op) if is_forward else [maker for maker, _ in survey.data(op)]
        shifts = [each for each in near if survey.names[each].endswith("fftshift")]
        title = "Fourier transform" if is_forward else "Inverse Fourier transform"
        yield Mechanism(kind="fourier", ops=[op, *shifts], title=title, family="resample")


def _transformed(survey: Survey, op: int) -> Shape:
    """The axes of a Fourier transform that is no inverse."""
    step = survey.steps[op]
    is_forward = step.kind == "fourier" and not step.name.startswith("fft_i")
    return step.axes or () if is_forward and isinstance(step, Opaque) else ()


def _convolves(trial: Trial, axes: Shape) -> bool:
    x = trial.inputs[0].copy()
    # With zeros at the end, a shift is the same whether or not the transform pads its input.
    for axis in axes:
        x.swapaxes(axis, 0)[-1] = 0
    shifts = (agree(trial(np.roll(x, 1, axis)), np.roll(trial(x), 1, axis)) for axis in axes)
    return is_linear(trial, x) and all(shifts)
