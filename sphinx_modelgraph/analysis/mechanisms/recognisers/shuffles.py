"""Shuffling channels between groups, as ShuffleNet does with a reshape and a transpose."""

import re
from collections.abc import Iterator

from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.analysis.mechanisms.vocabulary import CONVOLUTIONS, COPIES

STAGE = Stage.FORMULA


def find(survey: Survey) -> Iterator[Mechanism]:
    """The second axis becomes two, which trade places and merge for a convolution to read."""
    for swap in survey.named("transpose", "swapaxes", "permute"):
        if len(survey.shape(swap)) > 3 and survey.is_data(swap) and _swaps_groups(survey, swap):
            yield from _around(survey, swap)


def _swaps_groups(survey: Survey, swap: int) -> bool:
    call, rank = survey.call(swap), len(survey.shape(swap))
    given = " ".join([*call.positional, *call.keywords.values()])
    axes = [int(axis) % rank for axis in re.findall(r"-?\d+", given)]
    if survey.names[swap] == "permute":
        return axes == [0, 2, 1, *range(3, rank)]
    return sorted(axes) == [1, 2]


def _around(survey: Survey, swap: int) -> Iterator[Mechanism]:
    cut = survey.data(swap)[0][0]
    ops = [cut, swap]
    while (user := survey.sole_user(ops[-1])) is not None and survey.names[user] in COPIES:
        ops.append(user)
    if user is None or not survey.is_move(user) or not (source := survey.moved(cut)):
        return
    batch, groups, size, *rest = survey.shape(cut)
    is_whole = survey.shape(source) == survey.shape(user) == (batch, groups * size, *rest)
    is_read = any(survey.names[op] in CONVOLUTIONS for op in survey.after_moves(user))
    if is_whole and is_read and min(groups, size) > 1 and survey.sole_user(cut) == swap:
        yield Mechanism(
            kind="channel_shuffle",
            ops=[*ops, user],
            title="Channel shuffle",
            family="",
            settings=f"{groups} groups",
            facts={"groups": groups},
            shown=frozenset([user]),
        )
