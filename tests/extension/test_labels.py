"""Labels and links that a parser or a builder could lose or repeat."""

import re

import pytest

from tests.sites import with_index

PAGES = {
    "layers.rst": """
        .. _layers:

        .. modelgraph-table:: torch.nn.Sequential(torch.nn.Tanh(), torch.nn.ReLU()) :input: 1,4
           :caption: The layers
    """,
    "fenced.md": """
        {#fenced caption="Our words"}
        ```{modelgraph-table} torch.nn.Sequential(torch.nn.Tanh(), torch.nn.ReLU()) :input: 1,4
        ```
    """,
}


@pytest.fixture(scope="module")
def tex(build_site):
    files = with_index(PAGES)
    files["index.rst"] += "\n.. py:class:: torch.nn.Tanh\n"
    build = build_site(files, "latex", numfig=True, myst_enable_extensions=["attrs_block"])
    return build.text("test.tex")


def labels(tex):
    return re.findall(r"\\label\{\\detokenize\{(.*?)\}\}", tex)


def test_a_table_links_to_a_class_on_the_root_page(tex):
    links = set(re.findall(r"\\hyperref\[\\detokenize\{(.*?)\}\]", tex))
    assert "index:torch.nn.Tanh" in links and links <= set(labels(tex))


def test_a_label_before_a_table_is_written_once(tex):
    assert labels(tex).count("layers:layers") == 1


def test_the_attributes_before_a_myst_fence_are_options(tex):
    assert "Our words" in tex and "fenced:fenced" in labels(tex)
