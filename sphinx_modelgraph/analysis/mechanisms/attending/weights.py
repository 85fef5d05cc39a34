"""Confirming by numbers that a core weighs its values by a softmax, and which keys it leaves out.

The reference is `weights ∝ prior · exp(scale · scores)` along the keys. The prior is what the
weights are when all scores are zero, so it holds the mask and any bias, however they are applied.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sphinx_modelgraph.analysis.mechanisms.confirmation import Trial, checked
from sphinx_modelgraph.analysis.mechanisms.matching import cone
from sphinx_modelgraph.analysis.mechanisms.survey import Survey
from sphinx_modelgraph.program import Origin, Outlet
from sphinx_modelgraph.program.kernels import Array
from sphinx_modelgraph.program.spellings import is_in_place
from sphinx_modelgraph.program.steps import (
    Attend,
    AttentionLayer,
    Elementwise,
    Rearrange,
    Shape,
    Slice,
)

if TYPE_CHECKING:
    from sphinx_modelgraph.analysis.mechanisms.attending.cores import Weighing

#: A key whose weight is below this is hidden. Adding -100 to a score, as Swin does, hides it.
_NO_WEIGHT = 1e-40
_MAX_TERM_STEPS = 24
_SHRINKING = {"kept_size": 1, "shrinks_sums": False}


class Seen(NamedTuple):
    """What the keys that each query sees have in common, in every head."""

    #: No query sees a key that comes after it. None if queries and keys cannot be lined up.
    is_causal: bool | None
    #: The most keys that a query sees, if it sees just those next to it; 0 if no limit shows.
    #: None for any other pattern.
    window: int | None


class Weights(NamedTuple):
    """What the numbers showed of a core."""

    seen: Seen
    has_bias: bool = False
    is_scaled: bool = False
    #: The scores are squashed before the softmax, as by `tanh`.
    is_capped: bool = False
    #: The weights are mixed across heads, or with other weights, which the check left out.
    is_mixed: bool = False
    #: Keys are hidden for their low scores.
    is_sparse: bool = False
    #: The masks and biases whose values the trace does not tell.
    unknown: tuple[Outlet, ...] = ()

    @classmethod
    def of_fused(cls, survey: Survey, op: int, queries: int, keys: int) -> "Weights":
        """For one of torch's own operations, of which only the mask is left to work out."""
        step, program = survey.steps[op], survey.program
        assert isinstance(step, Attend | AttentionLayer)
        if not isinstance(step.mask, int):
            seen = _unmasked(queries, keys, step.is_causal)
            return cls(seen if step.mask is None else Seen(step.is_causal or None, None))
        mask = program.operands[op][step.mask]
        ops = _learned_terms(survey, [mask])
        region, unknown = survey.cutter.cut_operand(ops, op, step.mask)
        hides = isinstance(step, AttentionLayer)
        settings = _fillings(survey, unknown), (queries, keys), step.is_causal, hides
        found = checked(_of_mask, region, *settings, **_SHRINKING)
        found = found or cls(Seen(step.is_causal or None, None))
        has_bias = found.has_bias or _records_bias(survey, [op, *ops])
        return found._replace(has_bias=has_bias, unknown=tuple(unknown))


def confirmed_weights(
    survey: Survey,
    ops: list[int],
    scores: tuple[int, int],
    softmax: int,
    weighed: "Weighing",
    skipped: list[int],
) -> Weights | None:
    """For `ops`, which lead from the operation and key axis `scores` to the values' weights."""
    scoring, axis = scores
    inside = set(ops)
    # Other weights that are added after the softmax are left out of the check, and are said.
    added = [
        op
        for op in ops
        if op > softmax
        and survey.names[op] in ("add", "sub")
        and any(maker not in inside for maker, _ in survey.operands(op))
    ]
    patches = _biases_in_place(survey, ops)
    terms = [term for op in ops for term in survey.operands(op) if term[0] not in inside]
    ops = [*ops, *_learned_terms(survey, terms)]
    cut = survey.cutter.cut(ops, [(scoring, 0)], [weighed.weights], [*skipped, *added, *patches])
    unknown = [*cut.inputs[1:], *_bias_of_product(survey, scoring)]
    settings = _fillings(survey, cut.inputs[1:]), axis, weighed.axis, survey.shape(weighed.weights)
    found = checked(_of_softmax, cut.region, *settings, keep=((0, axis),), **_SHRINKING)
    if found is None:
        return None
    is_learned = any(survey.program.origins[maker] & Origin.WEIGHT for maker, _ in unknown[-1:])
    has_bias = bool(patches) or (len(unknown) == len(cut.inputs) and is_learned)
    return found._replace(
        has_bias=found.has_bias or has_bias or _records_bias(survey, ops),
        is_mixed=bool(skipped or added),
        unknown=tuple(unknown),
    )


def _biases_in_place(survey: Survey, ops: list[int]) -> list[int]:
    """The writes of `scores[1:, 1:] += bias`. They hide no key, and would prevent shrinking."""
    found: list[int] = []
    for op in ops:
        operands = survey.program.operands[op]
        if survey.names[op] == "add" and is_in_place(survey.nodes[op].op) and len(operands) == 2:
            is_part = isinstance(survey.steps[operands[0][0]], Slice)
            found += [op] if is_part and _is_learned_bias(survey, operands[1]) else []
        elif survey.names[op] == "setitem" and operands[-1][0] in found:
            found.append(op)
    return found


def _bias_of_product(survey: Survey, op: int) -> list[Outlet]:
    """What `baddbmm` adds to the scores, unless the trace shows that it is nothing."""
    bias = getattr(survey.steps[op], "bias", None)
    if bias is None or any(mask.values == (0,) for mask in survey.nodes[op].masks):
        return []
    return [survey.program.operands[op][bias]]


def _records_bias(survey: Survey, ops: list[int]) -> bool:
    return any(mask.has_bias for op in ops for mask in survey.nodes[op].masks)


def _is_learned_bias(survey: Survey, term: Outlet) -> bool:
    return bool(survey.program.origins[term[0]] & Origin.WEIGHT) and "float" in survey.dtype(term)


def _learned_terms(survey: Survey, terms: list[Outlet]) -> list[int]:
    """The arithmetic that made learned biases, as far back as a mask was joined to one."""

    def is_step(op: int) -> bool:
        is_light = isinstance(survey.steps[op], Elementwise | Rearrange)
        return is_light and _is_learned_bias(survey, (op, 0))

    ops = cone(survey, terms, is_step, _MAX_TERM_STEPS).ops
    masking = [
        op
        for op in ops
        if any(survey.size(o) > 1 and not _is_learned_bias(survey, o) for o in survey.operands(op))
    ]
    return survey.between(masking, ops) if masking else []


def _fillings(survey: Survey, terms: list[Outlet]) -> tuple[bool, ...]:
    """For each term, whether it is a learned number and not a mask of unknown values."""
    return tuple(_is_learned_bias(survey, term) for term in terms)


def _filled(trial: Trial, learned: tuple[bool, ...], flag: int) -> list[Array | int]:
    """Inputs with positive numbers for what is learned, and `flag` throughout each mask."""
    drawn = trial.inputs[len(trial.inputs) - len(learned) :]
    return [
        0.5 + np.abs(values) / 4 if is_learned else flag
        for values, is_learned in zip(drawn, learned, strict=True)
    ]


def _of_softmax(
    trial: Trial, learned: tuple[bool, ...], axis: int, summed: int, whole: Shape
) -> Weights | None:
    """Input 0 is the scores, with the keys along `axis`. The run's weights are shaped `whole`."""
    shape = trial.inputs[0].shape
    ramp = np.random.default_rng(0).standard_normal((shape[axis],))

    def weights(gain: float, terms: list[Array | int]) -> Array:
        made = trial(gain * ramp.reshape(-1, *[1] * (len(shape) - axis - 1)), *terms)
        return np.moveaxis(np.where(np.isnan(made), 0, made), summed, -1)

    found = []
    # Which value of an unknown mask shows a key is not known either, so both are tried.
    for flag in (0, 1) if not all(learned) else (0,):
        terms = _filled(trial, learned, flag)
        prior = weights(0, terms)
        if (scale := _scale(prior, weights(1e-3, terms), 1e-3 * ramp)) is not None:
            found.append((prior, scale, terms))
    if not found:
        return None
    prior, scale, terms = max(found, key=lambda each: (each[0] > _NO_WEIGHT).sum())
    seen, gain = prior > _NO_WEIGHT, 10 / max(scale, 1e-9)
    steep = weights(gain, terms)
    pattern = _pattern(_as_matrices(seen, np.moveaxis(np.broadcast_to(0, whole), summed, -1).shape))
    return Weights(
        pattern if prior.shape[-1] == len(ramp) else Seen(None, None),
        has_bias=_varies(np.log(np.where(seen, prior, 1)), seen),
        is_scaled=not np.isclose(scale, 1, atol=1e-3),
        is_capped=_scale(prior, steep, gain * ramp) is None,
        is_sparse=bool((seen & (steep == 0)).any()),
    )


def _as_matrices(seen: Array, shape: tuple[int, ...]) -> Array:
    """Queries by keys. Weights that are about to be broadcast have a further axis of size 1."""
    axis = next((at for at in reversed(range(len(shape) - 1)) if shape[at] > 1), 0)
    if len(shape) < 2 or (axis < len(shape) - 2 and len(shape) < 5):
        return seen.reshape(-1, 1, shape[-1])
    rows = seen.reshape(-1, seen.shape[axis], shape[-1])
    return np.broadcast_to(rows, (len(rows), shape[axis], shape[-1]))


def _scale(prior: Array, weights: Array, scores: Array) -> float | None:
    """The largest factor on the scores, if each query's weights follow the reference."""
    count = len(scores)
    if prior.shape[-1] < count or prior.min() < 0 or prior.sum(-1).max() > 8:
        return None
    if count == 1:
        return 1.0 if prior.any() else None
    # The scores of further keys may have been joined on at either end.
    for part in (slice(count), slice(-count, None)):
        before, after = (each[..., part].reshape(-1, count) for each in (prior, weights))
        seen = (before > _NO_WEIGHT) & (after > 0)
        # A query that is masked whole takes the same from every key, whatever the scores.
        telling = (seen.sum(-1) > 1) & ~(before == after).all(-1)
        if not telling.any():
            continue
        seen = seen[telling]
        ratios = np.where(seen, after[telling], 1) / np.where(seen, before[telling], 1)
        x, y = _centred(scores * seen, seen), _centred(np.log(ratios), seen)
        scales = (x * y).sum(-1, keepdims=True) / (x * x).sum(-1, keepdims=True)
        if (scales > 0).all() and np.abs(y - scales * x).max() <= 1e-4 * np.abs(y).max():
            return float(scales.max())
    return None


def _centred(values: Array, seen: Array) -> Array:
    mean = (values * seen).sum(-1, keepdims=True) / np.maximum(seen.sum(-1, keepdims=True), 1)
    return (values - mean) * seen


def _varies(values: Array, seen: Array) -> bool:
    """Whether some query has different values for the keys that it sees."""
    return bool(np.abs(_centred(np.where(seen, values, 0), seen)).max() > 1e-6)


def _of_mask(
    trial: Trial, learned: tuple[bool, ...], shape: tuple[int, int], is_causal: bool, hides: bool
) -> Weights:
    """The result of the trial is a mask of numbers, or of flags that show or `hides` a key."""
    at, number = trial.region.results[0]
    is_flags = trial.region.instructions[at].dtypes[number] == "bool"
    mask = np.atleast_2d(trial(*_filled(trial, learned, is_flags and not hides)))
    # A recorded mask is a view that repeats itself, which would be large if it were copied.
    mask = mask[tuple(slice(None if stride else 1) for stride in mask.strides)]
    seen = mask != hides if is_flags else mask > np.log(_NO_WEIGHT)
    has_bias = not is_flags and (any(learned) or _varies(mask, seen))
    if seen.all():
        return Weights(_unmasked(*shape, is_causal), has_bias)
    if any(size not in (1, whole) for size, whole in zip(seen.shape[-2:], shape, strict=True)):
        return Weights(Seen(is_causal or None, None), has_bias)
    seen = np.broadcast_to(seen, (*seen.shape[:-2], *shape)).reshape(-1, *shape)
    return Weights(_pattern(seen & np.tri(*shape, dtype=np.bool_) if is_causal else seen), has_bias)


def _unmasked(queries: int, keys: int, is_causal: bool) -> Seen:
    """With fewer queries than keys, torch's causal flag hides the last keys from them all."""
    return Seen(is_causal, None if is_causal and queries < keys else 0)


def _pattern(seen: Array) -> Seen:
    """What holds in every one of some matrices of queries by keys."""
    queries, keys = seen.shape[-2:]
    if seen.all():
        return Seen(False, 0)
    # Keys beyond the queries' own are taken to come first, as those of a cache or a memory do.
    past = keys - queries
    if past < 0 or queries == 1:
        return Seen(None, None)

    def up_to(offset: int) -> Array:
        return np.tri(queries, keys, past + offset, dtype=np.bool_)

    def ends_at(offset: int) -> bool:
        own = seen[..., offset : offset + queries]
        return bool(own.diagonal(0, -2, -1).all() and not np.triu(own, 1).any())

    # A block of queries may also stand between blocks of keys, and then its place is not known.
    if past and not (ends_at(past) or ends_at(0)):
        return Seen(None, None)
    is_causal = not (seen & ~up_to(0)).any()
    before, after = int(seen[0, -1].sum()), int(seen[0, 0, past:].sum())
    if not (seen == (up_to(after - 1) & ~up_to(-before))).all() or after not in (1, before):
        # Extra keys may as well come last, and then nothing is known of the order.
        return Seen(is_causal if is_causal or not past else None, None)
    return Seen(is_causal, 0 if before == keys else before + after - 1)
