import pytest

from sphinx_modelgraph.request import is_pattern, split_targets


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("a.Net", ["a.Net"]),
        ("a.A, a.B\n  a.C a.D,", ["a.A", "a.B", "a.C", "a.D"]),
        ("a.A(1, b=[2, 3]) a.B (4)", ["a.A(1, b=[2, 3])", "a.B (4)"]),
        ("a.A(name='x), y'), a.B", ["a.A(name='x), y')", "a.B"]),
        ("a.vgg1[13], a.res*", ["a.vgg1[13]", "a.res*"]),
        (" \n", []),
    ],
)
def test_targets_split_outside_brackets_and_quotes(text, targets):
    assert split_targets(text) == targets


def test_only_a_glob_in_the_name_makes_a_pattern():
    assert all(map(is_pattern, ["a.res*", "a.b?", "a.vgg1[13]", "a.res*(num_classes=10)"]))
    assert not any(map(is_pattern, ["a.Net", "a.Net([1, 2])", "a.Net(glob='*')", "x = y[0]"]))
