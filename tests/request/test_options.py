import pytest

from sphinx_modelgraph import ModelGraphError
from sphinx_modelgraph.request import (
    make_request,
    make_view,
    parse_bytes,
    parse_options,
    parse_target,
    split_line,
)


@pytest.mark.parametrize(
    ("line", "target", "options"),
    [
        ("a.Net :input: 1,3 :depth: 2", "a.Net", {"input": "1,3", "depth": "2"}),
        (":input: 1,3", "", {"input": "1,3"}),
        ("a.Net(s=' :depth: ') :fold: off", "a.Net(s=' :depth: ')", {"fold": "off"}),
        ("a.b:Net :caption: Bob's :class:`x` net", "a.b:Net", {"caption": "Bob's :class:`x` net"}),
    ],
)
def test_a_line_splits_only_at_known_options_outside_quotes(line, target, options):
    assert split_line(line) == (target, options)


def test_equal_requests_are_equal_however_they_are_spelt():
    one = make_request(parse_options({"input": "Bx3", "dims": "B=4"}), target="a.Net(n = [1,2])")
    other = parse_options({"input": "(B, 3)", "dims": {"B": 4}, "depth": 2})
    assert one == make_request(other, target="a.Net(n=[1, 2])")


def test_a_later_layer_can_hide_what_an_earlier_one_shows():
    view = make_view(parse_options({"show": "params, dtype"}), parse_options({"hide": "params"}))
    assert (view.show, view.hide) == (("dtype",), ("params",))


def test_memory_limits_take_units():
    assert [parse_bytes(size) for size in ("4GB", "1.5 MiB", 12)] == [4 * 10**9, 3 * 2**19, 12]


@pytest.mark.parametrize(
    ("parse", "value", "advice"),
    [
        (split_line, "a.Net :depth: 1 :depth: 2", "given twice"),
        (split_line, "a.Net :inptu: 1", "Did you mean 'input'"),
        (split_line, "a.Net :input:1,3", "Put a space"),
        (parse_target, "a.Net(n=1+1)", "Python body"),
        (parse_target, "a.Net(s=“x”)", "straight quotes"),
        (parse_target, "a.Net(", "Cannot read the target"),
        (parse_options, {"depth": "0"}, "a number from 1 up"),
        (parse_options, {"tracer": "eagre"}, "Did you mean 'eager'"),
        (parse_options, {"show": "params", "hide": "params"}, "both"),
        (parse_options, {"dims": "B=0"}, "positive size"),
        (parse_options, {"width": '1px"><b>'}, "a length or a percentage"),
        (parse_options, {"focus": " "}, "needs a value"),
        (make_request, {"input": "float[B]", "dims": {"T": 2}}, "does not name"),
        (parse_bytes, "lots", "such as '8GB'"),
    ],
)
def test_a_bad_request_says_what_to_write(parse, value, advice):
    with pytest.raises(ModelGraphError, match=advice):
        parse(value)
