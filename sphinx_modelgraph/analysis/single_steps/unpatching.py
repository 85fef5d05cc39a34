"""The step that lays a grid of patches side by side, so that they make an image again."""

from collections.abc import Container, Iterator

from sphinx_modelgraph.analysis.mechanisms import Mechanism
from sphinx_modelgraph.analysis.plumbing import Content, Plumbing
from sphinx_modelgraph.program.steps import Contract, Permute, Step

# From batch, rows, columns, a patch's rows and columns, and channels.
_TO_IMAGE = (0, 5, 1, 3, 2, 4)


def unpatching(plumbing: Plumbing, taken: Container[int]) -> Iterator[Mechanism]:
    """It is only a reshape to torch. It counts where the model returns the image."""
    program = plumbing.flow.program
    for output in program.outputs:
        for last, _ in program.sources[output][:1]:
            turn = next((source for source, _ in program.sources[last]), last)
            if turn in taken or _order(program.steps[turn]) != _TO_IMAGE:
                continue
            batch, channels, rows, height, columns, width = program.shape((turn, 0))
            is_image = program.shape((last, 0)) == (batch, channels, rows * height, columns * width)
            is_data = plumbing.content[last] == Content.DATA
            if is_image and is_data and program.steps[last].kind == "reshape":
                yield Mechanism(
                    kind="unpatching",
                    ops=[turn, last],
                    title="Patches to image",
                    family="resample",
                    settings=f"{height}×{width}",
                    shown=frozenset([turn]),
                )


def _order(step: Step) -> tuple[int, ...]:
    """For each axis of the result, the axis that it was, if the step only reorders them."""
    if isinstance(step, Contract) and len(step.factors) == 1 and not step.summed:
        return tuple(map(step.inputs[0].index, step.result))
    return step.order if isinstance(step, Permute) else ()
