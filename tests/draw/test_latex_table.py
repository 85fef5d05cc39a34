"""Tables as LaTeX, built by pdflatex and read back from the PDF."""

import subprocess

import pytest

from sphinx_modelgraph import variants_table
from tests.stored import stored

NAMES = [r"\input{secret}", "[1] 50% & #2", "*<b>|$x$", "a--b", "α×β→γ"]


@pytest.fixture
def built(tmp_path, require_program):
    """Builds a two-column document, and returns its log and its text."""

    def run(program, *arguments):
        command = [require_program(program), *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
        assert done.returncode == 0, done.stdout[-2000:]
        return done.stdout.decode(errors="replace")

    def build(packages, body):
        preamble = rf"\documentclass[twocolumn]{{article}}\usepackage{{{packages}}}"
        source = rf"{preamble}\begin{{document}}{body}\end{{document}}"
        (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
        log = run("pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex")
        return log, run("pdftotext", "-layout", "paper.pdf", "-")

    return build


@pytest.mark.parametrize("name", ["resnet50", "unet"])
def test_a_layer_table_fits_a_column_of_a_paper(built, name):
    table = stored(name).table("latex")
    log, text = built("booktabs,graphicx", rf"\begin{{table}}{table}\end{{table}}")
    assert "Overfull" not in log
    assert f"{stored(name).graph.parameters:,}" in text
    assert "multiply-add" in text


def test_names_stay_text_and_booktabs_is_enough(built):
    table = variants_table(dict.fromkeys(NAMES, stored("unet")), "latex", columns="parameters")
    _, text = built("booktabs", table)
    printed = "".join(text.split())
    assert [name for name in NAMES if "".join(name.split()) not in printed] == []
