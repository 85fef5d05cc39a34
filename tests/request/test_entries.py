"""Options that hold several entries: an author's edits, `values` and `arguments`."""

from collections import OrderedDict

import pytest

from sphinx_modelgraph import ModelGraphError
from sphinx_modelgraph.request import Rules, make_request, parse_inputs, parse_options, trace_layer


@pytest.mark.parametrize(
    "value",
    [
        "a = Bob's y = Wx; b* = 'one; two'",
        "a=Bob's y = Wx" + '\r\nb* = "one; two";',
        "'a' = Bob's y = Wx\nb* = “one; two”",
        {"a": "Bob's y = Wx", "b*": "one;\n two"},
        ["a = Bob's y = Wx", ("b*", "one; two")],
    ],
)
def test_entries_read_the_same_however_they_are_written(value):
    assert parse_options({"notes": value})["notes"] == (("a", "Bob's y = Wx"), ("b*", "one; two"))


def test_a_line_without_an_equals_sign_goes_on_with_the_entry_above():
    assert parse_options({"notes": "a = one\ntwo"})["notes"] == (("a", "one two"),)


def test_values_merge_by_name_and_a_class_becomes_its_name():
    layers = [parse_options({"values": v}) for v in ("a=1; b=(1,\n2)", {"a": OrderedDict})]
    assert make_request(*layers).values == (("a", "collections.OrderedDict"), ("b", "(1, 2)"))


def test_arguments_join_a_target_that_has_no_call():
    options = parse_options({"arguments": "n = 2"})
    targets = [make_request(options, target=text).target for text in ("a.Net", "a.Net()")]
    assert targets == ["a.Net(n=2)", "a.Net()"]


def test_rules_give_a_match_the_options_of_its_own_patterns():
    def layer(**options):
        return trace_layer(parse_options(options))

    patterns = (("a.*", layer(input="B,3")), ("a.Text", layer(input="int64[T]", arguments="5")))
    rules = Rules(layer(mode="train"), patterns, layer(dims="B=4"))
    image, text = (rules.applied(make_request(target=name)) for name in ("a.Image", "a.Text"))
    assert (image.target, image.dims, image.mode) == ("a.Image", (("B", 4),), "train")
    assert (text.target, text.input, text.dims) == ("a.Text(5)", "int64[T]", ())


def test_an_axis_may_have_a_constructors_name_with_an_x_in_it():
    assert parse_inputs("B,max_len").args[0].shape == ("B", "max_len")


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"notes": "a = one; two"}, "put quotes around"),
        ({"labels": "a ="}, "each side"),
        ({"labels": "a = x; a = y"}, "given twice"),
        ({"labels": "a = " + "x" * 20_000}, "the limit is"),
        ({"values": "22"}, "a name, as in"),
        ({"values": "n_chans: 22"}, "as in a call"),
        ({"values": {"a": object()}}, "as in a call"),
        ({"arguments": "n=1) + f("}, "only literals"),
        ({"sort": "model, size"}, "one column"),
    ],
)
def test_a_bad_entry_says_what_to_write(options, advice):
    with pytest.raises(ModelGraphError, match=advice):
        parse_options(options)
