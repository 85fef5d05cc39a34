"""Gives a verdict on each claim about one model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import torch

from benchmarks.truth.evidence import Evidence, Report
from benchmarks.truth.reading import PanelReading
from benchmarks.truth.real import attention, layers
from benchmarks.truth.real.recording import CannotCheck, Part, RealRun, require
from benchmarks.truth.real.remarks import remarks

_CHECKS = {
    "activation": layers.activation,
    "adapter": layers.adapter,
    "attention": attention.attention,
    "attention_core": attention.attention_core,
    "channel_shuffle": layers.channel_shuffle,
    "experts": layers.experts,
    "gated_mlp": layers.mlp,
    "mlp": layers.mlp,
    "modulation": layers.modulation,
    "norm": layers.norm,
    "patch_embedding": layers.patch_embedding,
    "positions": layers.positions,
    "recurrence": layers.recurrence,
    "rotary": layers.rotary,
    "sinusoidal_embedding": layers.sinusoidal_embedding,
    "softmax": layers.softmax,
    "squeeze_excite": layers.squeeze_excite,
    "token_mixing": layers.token_mixing,
}
#: What a check finds beside the title and the facts, which are all claims.
_IN_WORDS = {"scaled", "pairs", "order"}
#: Of the mechanisms that say the same in one model, this many are judged.
_ALIKE = 2


class Verdict(NamedTuple):
    """`claim` is a mechanism's kind and one of its facts, as in "attention causal"."""

    claim: str
    outcome: Literal["agreed", "differed", "unchecked"]
    detail: str


def judge_mechanisms(run: RealRun, mechanisms: Sequence[Any]) -> Iterator[Verdict]:
    """A verdict on the title and on each fact of the mechanisms."""
    met: Counter[str] = Counter()
    for said in mechanisms:
        words = f"{said.title} {said.settings} {said.facts or ''}"
        met[words] += 1
        if met[words] > _ALIKE:
            continue
        where = f"{run.graph.nodes[said.ops[-1]].module}: {words}"
        claims, found, reason = ["function", *(said.facts or ())], {}, "there is no check for it"
        torch.manual_seed(0)
        try:
            require(said.kind in _CHECKS, reason)
            check = _CHECKS[said.kind]
            if said.kind in ("attention", "experts"):
                check = partial(check, inner=[m for m in mechanisms if set(m.ops) <= set(said.ops)])
            for claim, holds in check(Part(run, said.ops), said):
                found[claim] = holds
        except CannotCheck as error:
            reason = str(error)
        for claim in [*claims, *sorted(found.keys() & _IN_WORDS)]:
            if claim in found:
                yield Verdict(
                    f"{said.kind} {claim}", "agreed" if found[claim] else "differed", where
                )
            else:
                yield Verdict(f"{said.kind} {claim}", "unchecked", reason)


def judge_remarks(run: RealRun, figure: Any) -> Iterator[Verdict]:
    """A verdict on each remark in a figure that a real run can test."""
    evidence = Evidence(run.graph)
    for panel in figure.panels:
        for claim, words, holds in remarks(run, PanelReading(panel, evidence, Report())):
            try:
                yield Verdict(claim, "agreed" if holds() else "differed", words)
            except CannotCheck as error:
                yield Verdict(claim, "unchecked", str(error))
