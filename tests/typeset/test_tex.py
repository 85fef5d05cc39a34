import pickle
import subprocess
from xml.etree import ElementTree

import pytest
from torch import nn

from sphinx_modelgraph import ModelGraphError, trace
from sphinx_modelgraph.typeset import Run, Typeset, read_math, read_symbol, read_text, symbol_of


@pytest.mark.parametrize(
    ("latex", "text"),
    [
        (r"c'=\sigma(f)\odot c", "c′ = σ(f) ⊙ c"),
        (r"-x - -y", "−x − −y"),
        (r"\frac{a+b}{\sqrt d}", "(a + b)/√d"),
        (r"\frac{1}{2} x", "(1/2)x"),
        (r"QK^\top", "QKᵀ"),
        (r"\mathcal{L}_{t-1}^2", "ℒ_(t−1)²"),
        (r"2\log x", "2 log x"),
        ("µ≤ϵ", "μ ≤ ε"),
    ],
)
def test_mathematics_reads_as_plain_text_and_its_latex_reads_the_same(latex, text):
    math = read_math(latex)
    assert math.text == text
    assert math.latex.isascii()
    assert read_math(math.latex).runs == math.runs


def test_variables_are_italic_and_functions_upright():
    assert read_math(r"\tanh(z_q)").runs == (
        Run("tanh(", "upright"),
        Run("z", "italic"),
        Run("q", "italic", "_"),
        Run(")", "upright"),
    )


@pytest.mark.parametrize("text", ["$5 or $6", "a $ b $ c", "$x $", "costs $5", "$a$5", "$$"])
def test_prices_and_loose_dollars_stay_text(text):
    assert type(read_text(text)) is str


@pytest.mark.parametrize(
    ("latex", "cause"),
    [
        (r"\input{a}", r"\\input is not supported"),
        (r"\text{\input a}", "plain words"),
        ("x^{2", "ends too early"),
        ("x_a_b", "twice"),
        ("a & b", "& is not supported"),
        (r"\mathcal{p}", "capital"),
        ("{" * 500, "nested"),
    ],
)
def test_what_cannot_be_typeset_is_refused_by_name(latex, cause):
    with pytest.raises(ValueError, match=cause):
        read_math(latex)


def test_a_typeset_text_is_its_plain_text_to_other_code_and_survives_sums():
    text = "the " + read_text("loss $z_q$")
    assert isinstance(text, Typeset)
    assert str(text) == "the loss z_q" != text
    assert pickle.loads(pickle.dumps(text)) == text


@pytest.mark.parametrize(
    ("name", "latex"),
    [
        ("alpha_t", r"\alpha_{t}"),
        ("x_hat", r"\hat{x}"),
        ("beta1", r"\beta_{1}"),
        ("σ", r"\sigma"),
        ("été", r"\mathit{ete}"),
        ("隐藏", ""),
    ],
)
def test_a_name_has_a_symbol(name, latex):
    assert symbol_of(name) == latex


def test_an_authors_symbol_is_one_letter_or_word_with_its_marks():
    assert read_symbol(r"\hat\mu_in^2") == read_symbol(r"$\hat{μ}_{in}^{2}$")
    assert read_symbol("loss") == r"\mathit{loss}"
    for text in ("a+b", r"\input", r"\frac12", r"x_{\input}", "$"):
        with pytest.raises(ValueError, match=r"symbol|typeset"):
            read_symbol(text)


def test_a_label_is_typeset_as_text_in_svg_and_pdf(tmp_path, require_program):
    result = trace(nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 3)), input="B,2")
    view = {"labels": {"0": r'"a\" $W_\theta \odot x$'}, "notes": {"1": r"gives $\hat{y}$"}}
    result.save(tmp_path / "a.svg", **view)
    spans = list(ElementTree.parse(tmp_path / "a.svg").iterfind(".//{*}tspan"))
    (theta,) = (span for span in spans if span.text == "θ")
    assert theta.get("font-style") == "italic"
    assert float(theta.get("dy")) > 0
    result.save(tmp_path / "a.pdf", **view)
    command = [require_program("pdftotext"), tmp_path / "a.pdf", "-"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert {*'"a\\Wθ⊙'} <= {*text}
    with pytest.raises(ModelGraphError, match=r"\\oops is not supported"):
        result.save(tmp_path / "a.svg", labels={"0": r"$\oops$"})
