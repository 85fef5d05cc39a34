"""The claims of `python -m benchmarks.mutations` that hold in every case."""

import pytest

from benchmarks.mutations.cases import CLAIMS
from benchmarks.mutations.judging import computes_the_same, is_claimed

HOLDING = ("windowed attention",)


def each_claim(claims):
    return pytest.mark.parametrize("claim", claims, ids=lambda claim: claim.name)


@each_claim(CLAIMS)
def test_torch_agrees_on_which_cases_compute_the_same(claim):
    wrong = [name for name, body, same in claim.cases() if computes_the_same(claim, body) != same]
    assert wrong == []


@each_claim([claim for claim in CLAIMS if claim.name in HOLDING])
def test_every_spelling_keeps_a_claim_and_every_mutation_loses_it(claim):
    wrong = [name for name, body, is_true in claim.cases() if is_claimed(claim, body) != is_true]
    assert wrong == []
