"""A directive's text, as rst and MyST hand it over."""

import pytest

from sphinx_modelgraph.extension.syntax import read_directive
from sphinx_modelgraph.request import parse_options


@pytest.mark.parametrize(
    ("yaml", "options"),
    [
        ("input: [1, 3]  # an image", {"input": "[1, 3]"}),
        ("input:\n  - B\n  - 3", {"input": "B, 3"}),
        ("input:\n  - 1,3\n  - '1x4'\n  - 2x5", {"input": "1,3; 1x4; 2x5"}),
        ("show: [params, 'dtype']", {"show": "params, dtype"}),
        ("# Open these.\nexpand:\n  - a*\n  - b", {"expand": "a*, b"}),
        ("dims: {B: 4, T: 8}", {"dims": "B= 4, T= 8"}),
        ("caption: >\n  Two\n  lines", {"caption": "Two\nlines"}),
        ("caption: [Net] #1", {"caption": "[Net] #1"}),
        ("caption: 'It''s :depth: 2'", {"caption": "It's :depth: 2"}),
    ],
)
def test_a_yaml_block_gives_options_as_text(yaml, options):
    typed = read_directive("pkg.Net", ["---", *yaml.split("\n"), "---"], markdown=True)
    assert (typed.target, typed.options, typed.error) == ("pkg.Net", options, None)


def test_in_rst_quotes_are_dropped_from_a_value_but_kept_in_a_caption():
    typed = read_directive('pkg.Net\n:input: "1,3"\n:caption: "Net"', [], markdown=False)
    assert typed.options == {"input": "1,3", "caption": '"Net"'}


@pytest.mark.parametrize("argument", ["import pkg\nmodel = pkg.Net()", ":input: 1,3\nmodel = f()"])
def test_a_body_with_no_blank_line_before_it_gets_advice(argument):
    assert "blank line" in str(read_directive(argument, [], markdown=False).error)


@pytest.mark.parametrize(
    "lines",
    [
        ":labels: model = Stem; b = 'No #1; a: b'\n:values: n=2, on=True",
        ":labels:\n   model = Stem\n   b = 'No #1; a: b'\n:values: n=2\n   on=True",
        "---\nlabels:\n  model: Stem\n  b: 'No #1; a: b'\nvalues:\n  n: 2\n  on: true\n---",
        "---\nlabels: {model: Stem, b: 'No #1; a: b'}\nvalues: {n: 2, on: true}\n---",
        "---\nlabels:\n  - model = Stem\n  - b = 'No #1; a: b'\nvalues: n=2, on=True # two\n---",
        "---\nlabels: |\n  model = Stem\n  b = 'No #1; a: b'\nvalues: 'n=2, on=True'\n---",
    ],
)
def test_entries_read_the_same_however_myst_writes_them(lines):
    typed = read_directive("pkg.Net", lines.split("\n"), markdown=True)
    assert parse_options(typed.options) == {
        "labels": (("model", "Stem"), ("b", "No #1; a: b")),
        "values": (("n", "2"), ("on", "True")),
    }
