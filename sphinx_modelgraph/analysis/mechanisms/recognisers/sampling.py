"""Drawing from a normal distribution as mean + noise × scale, as a VAE does."""

from collections.abc import Iterator

from sphinx_modelgraph.analysis.mechanisms.mechanism import Mechanism, Stage
from sphinx_modelgraph.analysis.mechanisms.survey import Survey

STAGE = Stage.LAYER
#: How a scale is made from a layer's result, which may be a log-variance.
_TO_SCALE = ("exp", "mul", "div", "sqrt", "softplus", "add", "clamp")


def find(survey: Survey) -> Iterator[Mechanism]:
    """The mean and the scale come from the data. Noise of a fixed scale is only added noise."""
    for noise in survey.named("randn", "randn_like", "normal"):
        users = survey.after_moves(noise)
        if len(users) == 1 and (found := _sample(survey, noise, users[0])):
            yield found


def _sample(survey: Survey, noise: int, product: int) -> Mechanism | None:
    others = [o for o in survey.data(product) if survey.before_moves(o)[0] != noise]
    if survey.names[product] == "addcmul" and len(others) == 2:
        total, (mean, scale) = product, others
    elif survey.names[product] == "mul" and len(others) == 1:
        user = survey.sole_user(product)
        if user is None or survey.names[user] != "add":
            return None
        means = [term for term in survey.data(user) if term[0] != product]
        if len(means) != 1:
            return None
        total, mean, scale = user, means[0], others[0]
    else:
        return None
    ops, names = survey.between([noise], [total]), []
    while survey.names[scale[0]] in _TO_SCALE and len(survey.operands(scale[0])) == 1:
        if survey.sole_user(scale[0]) is None:
            break
        ops.append(scale[0])
        names.append(survey.names[scale[0]])
        last, scale = scale[0], survey.operands(scale[0])[0]
    label = "scale" if not names else ""
    if names == ["exp", "mul"] and survey.call(last).number("other") == 0.5:
        label = "log-variance"
    operands = {mean: "mean", scale: label} if label and mean != scale else {mean: "mean"}
    return Mechanism(
        kind="sampling",
        ops=ops,
        title="Sample",
        family="",
        lines=("mean + noise × scale",),
        facts={},
        operands=operands,
    )
