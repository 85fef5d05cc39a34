"""A printed formula is read back by a parser that knows only the rules of written mathematics."""

import random
import re

import numpy as np
import pytest

from sphinx_modelgraph.analysis.formulas.constants import constant
from sphinx_modelgraph.analysis.formulas.expressions import (
    Constant,
    Moved,
    NamedOperation,
    Product,
    Variable,
    applied,
)
from sphinx_modelgraph.analysis.formulas.printing import Printer
from sphinx_modelgraph.program import steps
from sphinx_modelgraph.typeset import read_math
from tests.formula_values import value_of

SYMBOLS = ["a", "b'", r"\gamma", "z_{q}"]
A, B, C, D = (Variable((number, 0)) for number in range(4))
TOKEN = re.compile(r"\d+\.?\d*|z_q|b′|tanh|abs|max|[^ ]")


def printed(expression, is_display=False):
    return Printer(lambda outlet: SYMBOLS[outlet[0]], is_display).latex(expression)


def text_of(expression):
    return read_math(printed(expression)).text


def transposed(matrix):
    return Moved(steps.Permute((1, 0)), (3, 3), (matrix,), "transposed")


def total(matrix):
    return NamedOperation(steps.Reduce(("sum",), (0, 1)), (), (matrix,))


class TextReader:
    """Side by side is a matrix product, and binds tighter than ⊙ and /, which go from the left."""

    def __init__(self, text, values):
        self.tokens, self.values = ["", *TOKEN.findall(text)[::-1]], values
        self.is_in_bars = False

    def take(self, *tokens):
        return self.tokens.pop() if self.tokens[-1] in tokens else None

    def until(self, closing):
        value = self.sum()
        if self.take(">"):
            value = (value > self.sum()) * 1.0
        assert self.tokens.pop() == closing
        return value

    def sum(self):
        value = -self.term() if self.take("−") else self.term()
        while sign := self.take("+", "−"):
            value = value + self.term() if sign == "+" else value - self.term()
        return value

    def term(self):
        value = self.factors()
        while sign := self.take("⊙", "/"):
            value = value * self.factors() if sign == "⊙" else value / self.factors()
        return value

    def factors(self):
        value = self.power()
        ends = ["", *"+−⊙/)],>", "|" if self.is_in_bars else ""]
        while self.take("·") or self.tokens[-1] not in ends:
            other = self.power()
            value = value @ other if np.ndim(value) and np.ndim(other) else value * other
        return value

    def power(self):
        value = self.atom()
        while mark := self.take("²", "³", "ᵀ", "^"):
            if mark == "ᵀ":
                value = value.T
            else:
                value = value ** (self.atom() if mark == "^" else np.float64("²³".index(mark) + 2))
        return value

    def atom(self):
        token = self.tokens.pop()
        if token == "|":
            self.is_in_bars = True
            value, self.is_in_bars = abs(self.until("|")), False
            return value
        if token in "([":
            return self.until(")" if token == "(" else "]")
        if token == "√":
            return np.sqrt(self.power())
        if token == "∑":
            return self.term().sum()
        if token == "max":
            self.take("(")
            return np.maximum(self.until(","), self.until(")"))
        if token == "σ":
            return 1 / (1 + np.exp(-self.atom()))
        if token in ("tanh", "abs"):
            return getattr(np, token)(self.atom())
        return self.values[token] if token in self.values else np.float64(token)


def random_matrix(rng, depth):
    """An expression whose value is a 3×3 matrix."""
    if not depth:
        return rng.choice([A, B, C, D])
    x, y = (random_matrix(rng, rng.randrange(depth)) for _ in "xy")
    number = constant(rng.choice([0, 1, -1, 2, -3, 0.5, 1e-5, 2.5e-7, 1 / 3, -np.pi, 2**0.5]))
    scalar = rng.choice([number, number, total(y)])
    sign = rng.choice(["add", "sub", "mul", "div"])
    return rng.choice(
        [
            *[applied(sign, x, y)] * 4,
            applied(sign, scalar, x),
            applied(sign, x, scalar),
            applied("mul", x, applied("div", Constant(1), y)),
            applied("neg", x),
            applied(rng.choice(["sigmoid", "tanh", "sqrt", "abs"]), x),
            applied("pow", x, constant(rng.choice([2, 3, -1, 0.5, -0.5]))),
            applied("pow", Constant(2), x),
            applied("mul", applied("gt", x, number), y),
            applied("maximum", x, y),
            Product((x, y)),
            transposed(x),
        ]
    )


@pytest.mark.parametrize("seed", range(8))
def test_the_text_of_a_random_expression_has_its_value(seed):
    rng, compared = random.Random(seed), 0
    arrays = np.random.default_rng(seed).uniform(0.5, 1.5, (4, 3, 3))
    values = dict(zip(["a", "b′", "γ", "z_q"], arrays, strict=True)) | {"π": np.pi}
    for _ in range(150):
        expression = random_matrix(rng, 6)
        with np.errstate(all="ignore"):
            expected = value_of(expression, lambda outlet: arrays[outlet[0]])
            found = TextReader(text_of(expression), values).until("")
        if np.isfinite(expected).all() and np.abs(expected).max() < 1e8:
            compared += 1
            np.testing.assert_allclose(found, expected, 1e-6, 1e-7, err_msg=text_of(expression))
    assert compared > 80


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        (applied("add", A, applied("mul", B, C)), "a + b′ ⊙ γ"),
        (applied("sub", A, applied("sub", B, C)), "a − (b′ − γ)"),
        (applied("add", A, applied("mul", applied("neg", B), Constant(2))), "a − 2 b′"),
        (applied("div", Product((A, transposed(D))), applied("sqrt", Constant(64))), "a z_qᵀ/√64"),
        (applied("mul", Product((A, B)), C), "(a b′) ⊙ γ"),
        (applied("pow", applied("neg", A), Constant(2)), "(−a)²"),
        (applied("mul", A, constant((2 / np.pi) ** 0.5)), "√(2/π) a"),
    ],
)
def test_only_the_brackets_that_are_needed_are_printed(expression, text):
    assert text_of(expression) == text


def test_a_displayed_equation_has_fractions():
    quotient = applied("div", applied("add", A, C), D)
    assert printed(applied("pow", quotient, Constant(2)), True) == (
        r"\left(\frac{a + \gamma}{z_{q}}\right)^{2}"
    )
