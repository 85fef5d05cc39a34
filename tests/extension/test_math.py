from tests.sites import with_index

MODELS = '''
import torch
from torch import nn

class Gate(nn.Module):
    """A gate."""

    def __init__(self):
        super().__init__()
        self.lin = nn.Linear(4, 4)

    def forward(self, x):
        alpha = torch.sigmoid(self.lin(x))
        return alpha * x + (1 - alpha) * x.tanh()

class Documented(Gate):
    """Its docstring asks.

    .. modelgraph-math::
    """

def helper():
    """No model."""
'''
PAGES = {
    "rst.rst": """
        .. modelgraph-math:: layers.Gate
           :name: gate
           :symbols: alpha = g

        .. automodule:: layers
           :members:
        """,
    "myst.md": """
        ```{modelgraph-math} layers.Gate
        ```

        See {eq}`gate`.
        """,
}


def test_equations_are_sphinxs_own_math_on_pages_in_docstrings_and_by_pattern(make_site):
    site = make_site(
        with_index(PAGES) | {"layers.py": MODELS},
        extensions=["sphinx_modelgraph", "sphinx.ext.autodoc", "myst_parser"],
        modelgraph_autodoc={"layers.*": {"math": "only", "input": "B,4"}},
    )
    build = site.build().clean()
    page, myst = build.page("rst.html"), build.page("myst.html")
    first, *documented = page.select(".modelgraph-math")
    assert r"g &= \sigma(W\,x + b)" in first.select_one("#equation-gate.math").text
    assert r"Inputs: \(x\) (B×4)." in first.text
    assert [holder.find_parent("dl").dt["id"] for holder in documented] == [
        "layers.Documented",
        "layers.Gate",
    ]
    assert not build.figures("rst.html")
    assert r"\alpha &= " in myst.select_one("div.math").text
    assert myst.select_one('a[href="rst.html#equation-gate"]').text == "(1)"
    assert myst.select('script[src*="mathjax"]')
    (tex,) = site.build(builder="latex").clean().out.glob("*.tex")
    assert r"\label{equation:rst:gate}" in tex.read_text(encoding="utf-8")
