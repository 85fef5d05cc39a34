import subprocess
from functools import cache

import pytest
import torch
from msgspec.structs import replace
from torch import nn

from sphinx_modelgraph import ModelGraphError, Trace, trace
from sphinx_modelgraph.cli import main
from sphinx_modelgraph.request import make_view, parse_options
from sphinx_modelgraph.view.equations import equations_of
from tests import papers
from tests.models import Function
from tests.stored import stored


@cache
def traced(model):
    return trace(model, input=papers.PAPERS[model])


def lines(graph, **options):
    return [line.text for line in equations_of(graph, make_view(parse_options(options))).lines]


def of(function, input="B,4,4"):
    return lines(trace(Function(lambda _, x: function(x)), input=input).graph)


def test_a_cell_reads_as_in_its_paper():
    assert traced(papers.Cell).equations() == [
        r"[i, f, g, o] = W_{\mathrm{gates}}\,[x, h] + b_{\mathrm{gates}}",
        r"c' = \sigma(f) \odot c + \sigma(i) \odot \tanh(g)",
        r"h' = \sigma(o) \odot \tanh(c')",
    ]


def test_a_loop_is_written_once_with_t():
    assert lines(traced(papers.Unrolled).graph) == [
        "c_0 = 0",
        "h_0 = 0",
        "[i_t, f_t, g_t, o_t] = W_gates [x_t, h_(t−1)] + b_gates",
        "c_t = σ(f_t) ⊙ c_(t−1) + σ(i_t) ⊙ tanh(g_t),  t = 1, …, 6",
        "h_t = σ(o_t) ⊙ tanh(c_t),  t = 1, …, 6",
        "y = [h_1, …, h_6]",
    ]


def test_a_stack_is_written_once_with_its_layer_and_attention_with_its_root():
    found = lines(traced(papers.DiT).graph)
    assert found[0] == "h^(0) = W_embed x + b_embed"
    assert sum(line.endswith("ℓ = 1, …, 4") for line in found) == 1
    assert any("softmax(Q Kᵀ/√d)" in line for line in found)
    assert any("LayerNorm(h^(ℓ−1)) ⊙ (1 + γ_1) + β_1" in line for line in found)
    assert found[-1] == "y = W_head h^(4) + b_head"


def test_focus_gives_one_block_and_collapse_shuts_one():
    graph = traced(papers.DiT).graph
    assert "ℓ" not in "".join(lines(graph, focus="blocks.1"))
    assert "h^(ℓ) = DiTBlock_ℓ(h^(ℓ−1), c),  ℓ = 1, …, 4" in lines(graph, collapse="DiTBlock")


def test_noise_norms_and_sums_have_their_notation():
    found = lines(traced(papers.VAE).graph)
    assert {"ε ∼ N(0, 1)", "z = μ + σ ⊙ ε", "loss = ‖x − x̂‖² + kl"} <= {*found}
    assert "kl = −0.5 ∑_(dim −1)(1 + logvar − μ² − exp(logvar))" in found


def test_messages_are_summed_over_neighbours():
    assert lines(traced(papers.Neighbours).graph)[-1] == "y = ∑_(j∈N(i))(h_j − h_i)"


@pytest.mark.parametrize(
    ("function", "right"),
    [
        (lambda x: x - x.mT, "x − xᵀ"),
        (lambda x: x[:, None] - x[:, :, None], "x_i − x_j"),
        (lambda x: torch.sub(x, x.exp(), alpha=2), "x − 2 exp(x)"),
        (lambda x: 1 - x.sum(1), "1 − ∑_(dim 1) x"),
        (lambda x: 1 - x.mT.exp().sum(-1), "1 − ∑_(size 4) exp(x)"),
        (lambda x: 1 - x.flatten(0, 1).sum(-1), "1 − ∑_(dim −1) x"),
        (lambda x: x.unflatten(-1, (-1, 2))[..., 0].exp(), "exp(reshape(x)[…, 0])"),
        (lambda x: x.double()[..., 0].exp(), "exp(x[…, 0])"),
        (lambda x: torch.einsum("bik,bjk->bij", x, x.exp()), "x exp(x)ᵀ"),
        (lambda x: (x > 0).float() * x, "[x > 0] ⊙ x"),
    ],
)
def test_what_changes_a_value_is_written(function, right):
    (line,) = of(function)
    assert line.replace("inputs", "x").partition(" = ")[2] == right


def test_symbols_rename_variables_and_weights():
    symbols = r"c = s; gates.weight = \Theta; o = \hat{o}_1"
    assert lines(traced(papers.Cell).graph, symbols=symbols) == [
        "[i, f, g, o\u0302_1] = Θ [x, h] + b_gates",
        "s′ = σ(f) ⊙ s + σ(i) ⊙ tanh(g)",
        "h′ = σ(o\u0302_1) ⊙ tanh(s′)",
    ]
    with pytest.raises(ModelGraphError, match="is no symbol"):
        traced(papers.Cell).equations(symbols="c = a+b")


def test_a_trace_without_names_has_neutral_symbols():
    graph = traced(papers.Cell).graph
    unnamed = replace(graph, calls=tuple(replace(call, variables=()) for call in graph.calls))
    assert lines(unnamed)[1] == "y = σ(u) ⊙ c + σ(z) ⊙ tanh(v)"
    assert Trace(graph).diff(Trace(unnamed)) == ""


def test_a_language_model_takes_a_few_lines():
    found = lines(stored("llama_7b").graph)
    assert len(found) < 15
    assert any("softmax(Q Kᵀ/√d" in line for line in found)


class Odd(nn.Module):
    def __init__(self):
        super().__init__()
        self.add_module("50% {of} #1", nn.Linear(4, 4))

    def forward(self, größe, 入力):
        _α_β = getattr(self, "50% {of} #1")(größe).exp()
        x_0_hat_ = _α_β @ _α_β.T
        return x_0_hat_**2 / x_0_hat_.sum(), 入力 * _α_β


def test_the_command_prints_each_format_and_the_latex_compiles(tmp_path, capsys, require_program):
    traces = [traced(model) for model in papers.PAPERS]
    traces.append(trace(Odd, input="float32[B,4], float32[B,4]"))
    for each in traces:
        each.save(tmp_path / "a.json")
        assert main(["math", str(tmp_path / "a.json"), "--format", "latex"]) == 0
    body = capsys.readouterr().out
    start = r"\documentclass{article}\usepackage{amsmath}\begin{document}"
    (tmp_path / "a.tex").write_text(rf"{start}{body}\end{{document}}", encoding="utf-8")
    command = [require_program("pdflatex"), "-halt-on-error", "-draftmode", "a.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout[-600:]
    main(["math", str(tmp_path / "a.json"), "--format", "markdown"])
    assert capsys.readouterr().out.startswith("$$\n\\begin{aligned}\n")
    main(["math", str(tmp_path / "a.json")])
    assert "Inputs: " in capsys.readouterr().out
