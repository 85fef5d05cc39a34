"""Patch embedding: an input is cut into patches that do not overlap, and each becomes a token."""

from collections.abc import Iterator
from math import prod

import numpy as np

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, confirmed
from sphinx_modelgraph.analysis.mechanisms.features import feature_axes
from sphinx_modelgraph.analysis.mechanisms.matching import downstream, of_kinds, onward
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import Projection, projection_at
from sphinx_modelgraph.analysis.mechanisms.survey import KEEPING, Survey
from sphinx_modelgraph.program.steps import Shape, Window

STAGE = Stage.LAYER
_MAX_STEPS = 32


def candidates(survey: Survey) -> Iterator[tuple[int, Projection]]:
    """Each image, with each layer that is the first to read it."""

    def prepares(op: int) -> bool:
        is_light = survey.is_move(op) or survey.role(op) in (
            "norm",
            "sub",
            "div",
            "mul",
            "add",
            "interpolate",
        )
        return is_light and len(survey.flow.operands[op]) == 1

    for image in (op for op in survey.inputs if len(survey.shape(op)) > 2):
        prepared = [image, *downstream(survey, [image], prepares, _MAX_STEPS)]
        users = sorted({user for op in prepared for user in survey.users(op)})
        yield from ((image, layer) for op in users if (layer := projection_at(survey, op)))


def recognise(survey: Survey, candidate: tuple[int, Projection]) -> Iterator[Mechanism]:
    """It is a convolution as wide as its stride, or reshapes and a linear map."""
    image, layer = candidate
    ops, patch = _by_convolution(survey, layer) if layer.kernel else _by_moves(survey, image, layer)
    if ops and prod(patch) > 1:
        has_norm = any(survey.role(op) == "norm" for op in ops)
        channels = layer.inputs if layer.kernel else layer.inputs // prod(patch)
        yield Mechanism(
            kind="patch_embedding",
            ops=ops,
            title="Patch embedding",
            family="embedding",
            settings="×".join(map(str, patch)),
            lines=(f"{channels}→{layer.outputs}" + (", after a norm" if has_norm else ""),),
            facts={"patch": list(patch), "width": layer.outputs},
        )


def _tiles(survey: Survey, op: int) -> Shape:
    """The kernel of a window that takes every pixel once."""
    step = survey.steps[op]
    is_tiling = (
        isinstance(step, Window) and step.stride == step.kernel and set(step.dilation) == {1}
    )
    return step.kernel if is_tiling and isinstance(step, Window) else ()


def _by_convolution(survey: Survey, layer: Projection) -> tuple[list[int], Shape]:
    """Its channels must be put last, and not just for a norm, as they are in a CNN's stem."""
    patch, ops = _tiles(survey, layer.op), [layer.op]
    for op in onward(survey, layer.op, of_kinds(survey, *KEEPING)) if patch else ():
        ops.append(op)
        if feature_axes(survey, (op, 0)) == {len(survey.shape(op)) - 1}:
            after = onward(survey, op, lambda user: survey.role(user) == "norm")[-1:]
            turned = [user for norm in after for user in survey.users(norm) if survey.is_move(user)]
            return [] if [*map(survey.shape, turned)] == [survey.shape(layer.op)] else ops, patch
    return [], ()


def _by_moves(survey: Survey, image: int, layer: Projection) -> tuple[list[int], Shape]:
    ops = survey.between([image], [layer.op])
    moves = [
        op
        for op in ops
        if survey.is_move(op) and survey.steps[op].kind not in ("cast", "copy", "pad")
    ]
    if (
        not moves
        or len(survey.shape(image)) != 4
        or survey.size(layer.source) != survey.size(image)
    ):
        return [], ()
    ops, source = ops[ops.index(moves[0]) :], survey.operands(moves[0])[0]
    if isinstance(survey.steps[moves[0]], Window):
        patch = _tiles(survey, moves[0])
    else:
        whole = tuple((0, axis) for axis in range(1, len(survey.shape(source))))
        patch = confirmed(survey, _patch, moves, [source], [(moves[-1], 0)], keep=whole) or ()
    return ops if layer.inputs == survey.shape(image)[1] * prod(patch) else [], patch


def _patch(trial: Trial) -> Shape:
    """Each pixel carries its row and its column. A token must get a full rectangle of them."""
    shape, patch = trial.inputs[0].shape, []
    if len(shape) != 4 or len(trial.inputs) > 1:
        return ()
    for places in np.indices(shape[2:], sparse=True):
        tokens = trial(places)
        patch.append(int(np.ptp(tokens, -1).max()) + 1)
    is_full = shape[1] * prod(patch) == tokens.shape[-1]
    return tuple(patch) if is_full and all(np.less(patch, shape[2:])) else ()
