"""`modelgraph` in rst and in MyST."""

import re

import pytest

from tests.extension.models import NETS, WATCH
from tests.sites import with_index

BODY = "from nets import Net as model"
#: All of these ask for the same figure.
SPELLINGS = {
    "line.rst": ".. modelgraph:: nets.Net :input: 1,3,8,8 :depth: 1",
    "block.rst": ".. modelgraph:: nets.Net\n   :input: 1x3x8x8\n   :depth: 1",
    "mixed.rst": ".. modelgraph:: nets:Net() :depth: 1\n   :input: (1, 3,\n      8, 8)",
    "below.rst": ".. modelgraph::\n   nets.Net\n   :input: float[1,3,8,8]\n   :depth: 1",
    "body.rst": f".. modelgraph::\n   :input: 1,3,8,8\n   :depth: 1\n\n   {BODY}",
    "body_line.rst": f".. modelgraph:: :input: 1,3,8,8 :depth: 1\n\n   {BODY}",
    "body_args.rst": """
        .. modelgraph:: :depth: 1

           import nets, torch

           model = nets.Net()
           args = (torch.zeros(1, 3, 8, 8),)
    """,
    "scoped.rst": ".. currentmodule:: nets\n\n.. modelgraph:: Net :input: 1 3 8 8 :depth: 1",
    "md_line.md": "```{modelgraph} nets.Net :input: 1,3,8,8 :depth: 1\n```",
    "md_block.md": "```{modelgraph} nets.Net\n:input: [1,3,8,8]\n:depth: 1\n```",
    "md_yaml.md": "```{modelgraph} nets.Net\n---\ninput: '1,3,8,8'\ndepth: 1\n---\n```",
    "md_below.md": "```{modelgraph}\nnets.Net\n:input: 1,3,8,8\n:depth: 1\n```",
    "md_colons.md": ":::{modelgraph} nets.Net\n:input: 1×3×8×8\n:depth: 1\n:::",
    "md_body.md": f"```{{modelgraph}}\n:input: 1,3,8,8\n:depth: 1\n\n{BODY}\n```",
    "md_body_line.md": f"```{{modelgraph}} :input: 1,3,8,8 :depth: 1\n{BODY}\n```",
    "md_rst.md": "```{eval-rst}\n.. modelgraph:: nets.Net :input: 1,3,8,8 :depth: 1\n```",
}
PAGES = {
    "targets.rst": """
        .. modelgraph:: nets.small :input: 1,3,8,8
        .. modelgraph:: nets.instance :input: 1,3,8,8
        .. modelgraph:: nets.Net(classes=3) :input: B,3,8,8
        .. modelgraph:: torch.nn.Bilinear(2, 3, 4) :input: 5,2; 5,3
        .. modelgraph:: torch.nn.Embedding(9, 6) :input: int64[B,T] :dims: T=5
    """,
    "tracers.rst": """
        .. modelgraph:: nets.Block(2) :input: 1,2,4,4 :tracer: fx
        .. modelgraph:: nets.Block(2) :input: 1,2,4,4 :tracer: autograd
    """,
    "figure.rst": """
        .. modelgraph:: nets.Net
           :input: 1,3,8,8
           :caption: The *whole* :class:`Net`, as
              Bob's team drew it
           :name: whole
           :align: right
           :width: 400
           :class: wide Extra
           :alt: Four "blocks" & a <head>

        See :numref:`whole` and :numref:`marked`.
    """,
    "md_figure.md": """
        ```{modelgraph} nets.Net
        :input: 1,3,8,8
        :caption: Net #1, in **MyST**: it's {math}`x`
        :name: marked
        ```
    """,
    "odd.py": r"""
        from torch import nn

        class Odd(nn.Linear):
            def extra_repr(self):
                return '<script>alert("x")</script> & {a|b} \\N \n 模型'

        def odd():
            net = nn.Sequential()
            net.add_module('<b>&"名\'{}', Odd(4, 4))
            return net
    """,
    "odd.rst": ".. modelgraph:: odd.odd :input: 1,4 :depth: all",
    "prose.rst": "No figure here.",
}


@pytest.fixture(scope="module")
def build(build_site):
    files = with_index(SPELLINGS | PAGES) | {"nets.py": NETS}
    return build_site(files, numfig=True, myst_enable_extensions=["colon_fence"], code=WATCH)


def html(name):
    return name.rpartition(".")[0] + ".html"


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_figure(build, name):
    (labels,) = build.labels(html(name))
    assert labels == build.labels("line.html")[0]
    assert "stem" in labels and "1×10" in labels and "Block ×4" in labels


def test_a_target_is_a_factory_an_instance_or_a_call(build):
    outputs = ["1×7", "1×5", "B×3", "5×4", "B×T×6"]
    for labels, output in zip(build.labels("targets.html"), outputs, strict=True):
        assert output in labels.split()


def test_each_tracer_draws_its_own_picture(build):
    fx, autograd = build.labels("tracers.html")
    assert ".relu()" in fx and "Conv2d(2, 2" in fx
    assert "Convolution" in autograd and "conv.weight" in autograd


def test_the_model_runs_in_a_worker_and_not_in_sphinx(build):
    assert "STARTS A WORKER" in build.stdout and "IMPORTS TORCH" not in build.stdout


def test_equal_requests_are_traced_once(build):
    assert build.traced.count("nets.Net") == 1


def test_it_is_an_ordinary_figure(build):
    page = build.page("figure.html")
    figure = page.select_one("figure#whole")
    assert {"align-right", "wide", "extra"} <= set(figure["class"])
    caption = figure.select_one(".caption-text")
    assert caption.text.split() == ["The", "whole", "Net,", "as", "Bob’s", "team", "drew", "it"]
    assert caption.em.text == "whole"
    assert [link.text for link in page.select(".std-numref")] == ["Fig. 1", "Fig. 2"]
    drawing = figure.select_one(".modelgraph")
    assert drawing["aria-label"] == 'Four "blocks" & a <head>'
    assert "width:400px" in drawing["style"]


def test_a_caption_in_myst_is_markdown_and_is_not_cut(build):
    caption = build.page("md_figure.html").select_one("#marked .caption-text")
    assert caption.text.startswith("Net #1, in MyST: it’s")
    assert caption.strong.text == "MyST" and caption.select(".math")


def test_names_and_settings_stay_text(build):
    (figure,) = build.figures("odd.html")
    assert not figure.select("script, svg b")
    assert "<b>&\"名'{}" in figure.text and '<script>alert("x")</script> &' in figure.text


def test_only_pages_with_a_figure_load_the_style_and_the_script(build):
    assets = re.findall(r'"(_static/sphinx_modelgraph/[^"?]*)', build.text("line.html"))
    assert [asset.rpartition(".")[2] for asset in assets] == ["css", "js"]
    assert all((build.out / asset).is_file() for asset in assets)
    assert "_static/sphinx_modelgraph" not in build.text("prose.html")


def test_labels_stay_out_of_the_search_index(build):
    assert "conv2d" not in build.text("searchindex.js").lower()
