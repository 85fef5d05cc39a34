"""MLPs: linear layers with an activation between them, and perhaps a gate."""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.mechanisms.feed_forward import FeedForward, feed_forward_to
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import adapted_projection, whole_layer
from sphinx_modelgraph.analysis.mechanisms.survey import Survey

STAGE = Stage.STACK
#: Their projections have a part to play already.
_CLAIMING = (
    "attention",
    "expert",
    "router",
    "shared_expert",
    "squeeze_excite",
    "recurrence",
    "mlp",
    "gated_mlp",
)


def candidates(survey: Survey) -> list[int]:
    """The last layer comes first, so that layers that follow one another make one MLP."""

    def narrows(op: int) -> bool:
        operands = survey.flow.operands[op]
        return bool(operands) and survey.shape(op)[1:2] < survey.shape(operands[0])[1:2]

    # The convolutions that widen are most of a plain CNN's work.
    convolutions = filter(narrows, survey.named("conv1d", "conv2d", "conv3d", "convolution"))
    return sorted([*survey.named("linear", "matmul", "einsum", "addmm"), *convolutions])[::-1]


def recognise(survey: Survey, last: int) -> Iterator[Mechanism]:
    """Each pair of layers is read backwards from the second."""
    stack: list[FeedForward] = []
    while found := _ending_at(survey, last):
        if stack and found.is_gated:
            break
        stack.insert(0, found)
        if found.is_gated or found.down.kernel:
            break
        last = found.ups[0].op
    if stack:
        yield _mechanism(survey, stack)


def _ending_at(survey: Survey, last: int) -> FeedForward | None:
    down = None if survey.holder(last, *_CLAIMING) else adapted_projection(survey, last)
    found = feed_forward_to(survey, down) if down and down.is_pointwise else None
    return found if found and _is_mlp(survey, found) else None


def _is_mlp(survey: Survey, found: FeedForward) -> bool:
    up, down = found.ups[0], found.down
    if not up.is_pointwise or any(survey.holder(each.op, *_CLAIMING) for each in found.ups):
        return False
    if up.kernel or down.kernel:
        # Other pairs of 1×1 convolutions are the ends of bottlenecks.
        return up.inputs == down.outputs < down.inputs and not any(
            "depthwise" in extra for extra in found.extras
        )
    return True


def _mechanism(survey: Survey, stack: list[FeedForward]) -> Mechanism:
    first, last = stack[0], stack[-1]
    ops = [op for found in stack for op in found.ops]
    for end in (*first.ups, last.down):
        ops += whole_layer(survey, end)
    widths = [found.down.inputs for found in stack]
    activations = {found.activation for found in stack}
    activation = activations.pop() if len(activations) == 1 else ""
    facts: dict[str, object] = {"width": max(widths)}
    if activation:
        facts["activation"] = activation
    if len(stack) > 1:
        facts["layers"] = len(stack) + 1
        wide = str(widths[0]) if len(set(widths)) == 1 else ", ".join(map(str, widths))
        wide = wide if len(set(widths)) == 1 or len(widths) < 5 else f"up to {max(widths)}"
        lines = [f"{len(stack) + 1} layers, {wide} wide"]
    else:
        lines = [f"{widths[0]} wide"]
    if first.ups[0].inputs != last.down.outputs:
        lines.append(f"{first.ups[0].inputs}→{last.down.outputs}")
    extras = {extra for found in stack for extra in found.extras}
    if not all(found.activation for found in stack):
        extras.add("its own activation")
    if extras:
        lines.append(f"with {' and '.join(sorted(extras))}")
    return Mechanism(
        kind="gated_mlp" if first.is_gated else "mlp",
        ops=ops,
        title="Gated MLP" if first.is_gated else "MLP",
        family="linear",
        settings=activation,
        lines=tuple(lines),
        facts=facts,
        is_telling=first.is_gated or len(stack) > 1,
    )
