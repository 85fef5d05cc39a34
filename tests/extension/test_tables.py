"""`modelgraph-table`: one model's layers, or a row for each of several models."""

import pytest

from tests.extension.models import NETS
from tests.sites import with_index

SEVERAL = {
    "commas.rst": ".. modelgraph-table:: nets.Net(classes=3), nets.small :input: 1,3,8,8",
    "lines.rst": ".. modelgraph-table::\n   nets.Net(classes=3)\n   nets.small\n   :input: 1,3,8,8",
    "content.rst": ".. modelgraph-table:: :input: 1,3,8,8\n\n   nets.Net(classes=3)\n   nets.small",
    "md.md": "```{modelgraph-table} nets.Net(classes=3)\nnets.small\n:input: 1,3,8,8\n```",
}
PAGES = {
    "layers.rst": """
        .. modelgraph:: nets.Net :input: 1,3,8,8

        .. modelgraph-table:: nets.Net
           :input: 1,3,8,8
           :caption: The *layers*
           :name: net-layers

        See :numref:`net-layers`.
    """,
    "body.md": """
        ```{modelgraph-table}
        :input: 1,3,8,8

        import nets
        model = nets.Net()
        model.stem.requires_grad_(False)
        ```
    """,
    "fx.rst": ".. modelgraph-table:: nets.Block(2) :input: 1,2,4,4 :tracer: fx :depth: all",
    "pattern.rst": ".. modelgraph-table:: sizes.net* :input: 1,4",
    "called.rst": ".. modelgraph-table:: sizes.net*(bias=False) :input: 1,4",
    "sizes.py": """
        from torch import nn
        def net10(bias=True): return nn.Linear(4, 10, bias)
        def net2(bias=True): return nn.Linear(4, 2, bias)
        def net_names(bias=True): return ["net2", "net10"]
        network = "no model"
    """,
}


@pytest.fixture(scope="module")
def build(build_site):
    return build_site(with_index(SEVERAL | PAGES) | {"nets.py": NETS}, numfig=True)


def columns(build, page):
    """The cells of a page's table, under the title of their column."""
    rows = build.page(page).select("table.docutils tr")
    cells = [[cell.text.strip() for cell in row.select("th, td")] for row in rows]
    return {title: rest for title, *rest in zip(*cells, strict=True)}


def numbers(cells):
    return [int(cell.replace(",", "")) for cell in cells]


def test_layers_are_folded_and_add_up(build):
    table = columns(build, "layers.html")
    assert list(table) == ["Layer", "Type", "Output shape", "Parameters", "FLOPs"]
    assert any("×4" in kind for kind in table["Type"])
    for title, expected in (("Parameters", 2714), ("FLOPs", 2 * (64 * 72 * (3 + 4 * 8) + 80))):
        *rows, total = numbers(table[title])
        assert sum(rows) == total == expected


def test_a_table_shares_the_trace_of_a_figure(build):
    assert build.traced.count("nets.Net") == 1


def test_it_is_an_ordinary_table(build):
    page = build.page("layers.html")
    assert page.select_one("table#net-layers caption em").text == "layers"
    assert page.select_one(".std-numref").text == "Table 1"


def test_a_python_body_can_freeze_layers(build):
    table = columns(build, "body.html")
    assert (table["Frozen"][-1], table["Trainable"][-1]) == ("224", "2,490")


def test_fx_lists_every_node(build):
    table = columns(build, "fx.html")
    assert list(table) == ["Opcode", "Name", "Target", "Arguments", "Result"]
    calls = ["call_module", "call_module", "call_method", "call_function"]
    assert table["Opcode"] == ["placeholder", *calls, "output"]


@pytest.mark.parametrize("name", SEVERAL)
def test_several_targets_give_a_row_each(build, name):
    table = columns(build, name.rpartition(".")[0] + ".html")
    assert table["Model"] == ["Net(classes=3)", "small"]
    assert table["Output shape"] == ["1×3", "1×7"]


def test_a_pattern_gives_its_models_in_natural_order_and_passes_over_the_rest(build):
    table = columns(build, "pattern.html")
    assert (table["Model"], table["Parameters"]) == (["net2", "net10"], ["10", "50"])


def test_a_pattern_takes_a_call(build):
    assert columns(build, "called.html")["Parameters"] == ["8", "40"]


def test_a_page_with_only_a_table_loads_no_script(build):
    assert "modelgraph-table.css" in build.text("fx.html")
    assert "modelgraph.js" not in build.text("fx.html")
