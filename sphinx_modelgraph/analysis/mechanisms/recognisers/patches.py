"""Patch embedding: an input is cut into patches that do not overlap, and each becomes a token."""

from collections.abc import Iterator
from math import isqrt, prod

from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import Projection, projection_at
from sphinx_modelgraph.analysis.mechanisms.survey import Survey

STAGE = Stage.LAYER
#: What may be done to an image before it is cut.
_PREPARING = ("norm", "sub", "div", "mul", "add", "interpolate")
_MAX_STEPS = 16


def find(survey: Survey) -> Iterator[Mechanism]:
    """It is the first layer: a convolution as wide as its stride, or reshapes and a linear map."""
    for image in survey.inputs:
        if len(survey.shape(image)) < 3:
            continue
        todo = [(user, [user]) for user in _users(survey, image)]
        while todo:
            op, path = todo.pop()
            if layer := projection_at(survey, op):
                found = (
                    _by_convolution(survey, layer)
                    if layer.kernel
                    else _by_reshape(survey, layer, image, path)
                )
                if found:
                    yield found
            elif (
                len(path) < _MAX_STEPS
                and len(survey.flow.operands[op]) == 1
                and _prepares(survey, op)
            ):
                todo += [(user, [*path, user]) for user in _users(survey, op)]


def _users(survey: Survey, op: int) -> list[int]:
    return sorted({user for user, _ in survey.flow.users[op]})


def _prepares(survey: Survey, op: int) -> bool:
    return survey.is_move(op) or survey.role(op) in _PREPARING


def _by_convolution(survey: Survey, layer: Projection) -> Mechanism | None:
    kernel, rank = layer.kernel, len(layer.kernel)
    before, grid = survey.shape(layer.source)[-rank:], survey.shape(layer.op)[-rank:]
    strides = {int(stride) for stride in survey.call(layer.op).numbers("stride", None)}
    is_tiling = all(n // size == count for n, size, count in zip(before, kernel, grid, strict=True))
    if prod(kernel) == 1 or not is_tiling or (strides and strides != set(kernel)):
        return None
    ops = [layer.op]
    while (user := survey.sole_user(ops[-1])) is not None and survey.is_move(user):
        if survey.size(user) != survey.size(layer.op):
            break
        ops.append(user)
        shape = survey.shape(user)
        is_turned = survey.names[user] in ("permute", "transpose", "movedim")
        if is_turned and shape[-1] == layer.outputs and not _turns_back(survey, user, layer):
            return _patches(ops, kernel, layer)
    return None


def _turns_back(survey: Survey, op: int, layer: Projection) -> bool:
    """Whether the channels are put last only for a norm, as in a CNN's stem."""
    norm = survey.sole_user(op)
    if norm is None or survey.role(norm) != "norm":
        return False
    after = survey.sole_user(survey.step_end(norm))
    return (
        after is not None
        and survey.is_move(after)
        and survey.shape(after) == survey.shape(layer.op)
    )


def _by_reshape(survey: Survey, layer: Projection, image: int, path: list[int]) -> Mechanism | None:
    shape = survey.shape(image)
    if len(shape) != 4 or survey.size(layer.source) != survey.size(image):
        return None
    channels, height, width = shape[1:]
    side = isqrt(layer.inputs // channels)
    is_square = side > 1 and side * side * channels == layer.inputs and side < min(height, width)
    if not is_square or height % side or width % side:
        return None
    grid = sorted((height // side, side, width // side, side, channels))
    is_cut = any(
        survey.names[op] == "unfold" or sorted(survey.shape(op)[1:]) == grid for op in path
    )
    first = next(at for at, op in enumerate(path) if survey.is_move(op)) if is_cut else None
    return (
        None
        if first is None
        else _patches(path[first:], (side, side), layer._replace(inputs=channels))
    )


def _patches(ops: list[int], patch: tuple[int, ...], layer: Projection) -> Mechanism:
    return Mechanism(
        kind="patch_embedding",
        ops=ops,
        title="Patch embedding",
        family="embedding",
        settings="×".join(map(str, patch)),
        lines=(layer.sizes,),
        facts={"patch": list(patch), "width": layer.outputs},
    )
