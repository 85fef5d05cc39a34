"""MLPs: linear layers with an activation between them, and perhaps a gate."""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.mechanisms.feed_forward import FeedForward, feed_forward_to
from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.projections import (
    PROJECTING,
    adapted_projection,
    whole_layer,
)
from sphinx_modelgraph.analysis.mechanisms.survey import Survey

STAGE = Stage.STACK
#: Their projections have a part to play already.
_CLAIMING = ("attention", "expert", "router", "shared_expert", "squeeze_excite", "recurrence")


def find(survey: Survey) -> Iterator[Mechanism]:
    """Layers that follow one another make one MLP, however deep."""
    stacks: dict[int, list[FeedForward]] = {}
    for op in _candidates(survey):
        down = adapted_projection(survey, op)
        if not down or not down.is_pointwise or down.op in stacks or survey.holder(op, *_CLAIMING):
            continue
        found = feed_forward_to(survey, down)
        if found and _is_mlp(survey, found):
            is_plain = not (found.is_gated or down.kernel)
            earlier = stacks.get(found.ups[0].op, []) if is_plain else []
            if earlier and not earlier[-1].is_gated:
                del stacks[found.ups[0].op]
                stacks[down.op] = [*earlier, found]
            else:
                stacks[down.op] = [found]
    for stack in stacks.values():
        yield _mechanism(survey, stack)


def _candidates(survey: Survey) -> list[int]:
    """The projections but those convolutions that widen, which is most of a plain CNN's work."""

    def narrows(op: int) -> bool:
        operands = survey.flow.operands[op]
        return bool(operands) and survey.shape(op)[1:2] < survey.shape(operands[0])[1:2]

    return [op for op in survey.named(*PROJECTING) if "conv" not in survey.names[op] or narrows(op)]


def _is_mlp(survey: Survey, found: FeedForward) -> bool:
    up, down = found.ups[0], found.down
    if not up.is_pointwise or any(survey.holder(each.op, *_CLAIMING) for each in found.ups):
        return False
    if up.kernel or down.kernel:
        # Other pairs of 1×1 convolutions are the ends of bottlenecks.
        return up.inputs == down.outputs < down.inputs and not found.mixes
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
    if any(found.mixes for found in stack):
        lines.append("with a depthwise convolution")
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
