"""The words for the order of unlike layers."""

import pytest

from sphinx_modelgraph.view.wording.patterns import sequence_text, values_text, where_text


@pytest.mark.parametrize(
    ("names", "text"),
    [
        ("aaabbbbb", "3 a, then 5 b"),
        ("aaabaaabaa", "3 a : 1 b"),
        ("ababab", "a and b in turn"),
        ("abbabbbba", "6 b, 3 a"),
    ],
)
def test_a_sequence_of_kinds(names, text):
    assert sequence_text(list(names)) == text


@pytest.mark.parametrize(
    ("marks", "text"),
    [
        ("x...", "only in the first"),
        ("..xxx", "in the last 3"),
        ("..x..x..", "in 1 of every 3"),
        (".x..x...x", "in 3 of 9"),
    ],
)
def test_where_something_is(marks, text):
    assert where_text([mark == "x" for mark in marks]) == text


def test_the_values_of_a_setting():
    assert values_text(["12", "24", "36"]) == "12, 24, 36"
    doubling = [str(2**power) for power in range(10)]
    assert values_text(doubling * 3) == "1, 2, 4 … 512 (3 times)"
