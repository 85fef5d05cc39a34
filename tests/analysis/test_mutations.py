"""The cases of `python -m benchmarks.mutations`."""

import pytest

from benchmarks.mutations.cases import CLAIMS
from benchmarks.mutations.judging import computes_the_same, is_claimed


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.name)
def test_every_spelling_keeps_a_claim_and_every_mutation_loses_it(claim):
    for name, body, is_true in claim.cases():
        assert computes_the_same(claim, body) == is_true, f"{name} is wrongly written"
        assert is_claimed(claim, body) == is_true, name
