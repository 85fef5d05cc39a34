import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sphinx_modelgraph.cli import main
from tests.stored import stored

STORED = str(Path(__file__).with_name("graph") / "format_1.json")
MODEL = ["tests.models.Stages", "--input", "B,3,16,16"]
SUFFIXES = {
    "svg": b"<svg",
    "pdf": b"%PDF",
    "png": b"\x89PNG",
    "dot": b"digraph",
    "json": b"{",
    "html": b"<!DOCTYPE",
}
BROKEN = """
import sys
from torch import nn

class Wrong(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(5, 2)

    def forward(self, x):
        return self.fc(x)

class Quits(nn.Module):
    def forward(self, x):
        sys.exit(0)
"""


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "broken_models.py").write_text(BROKEN)
    return lambda *arguments: (main(arguments), *capsys.readouterr())


def test_each_format_has_the_same_bytes_on_every_run(tmp_path):
    code = (
        "import sys; from sphinx_modelgraph.cli import main\n"
        f"for suffix in {list(SUFFIXES)}:\n"
        f"    main(['draw', *{MODEL}, '-o', f'{{sys.argv[1]}}.{{suffix}}'])"
    )
    for seed in "12":
        command = [sys.executable, "-c", code, tmp_path / seed]
        subprocess.run(
            command,
            env=os.environ | {"PYTHONHASHSEED": seed},
            cwd=Path(__file__).parents[1],
            check=True,
        )
    for suffix, start in SUFFIXES.items():
        data = (tmp_path / f"1.{suffix}").read_bytes()
        assert data.startswith(start)
        assert data == (tmp_path / f"2.{suffix}").read_bytes(), suffix


def test_without_torch_a_stored_trace_is_drawn_and_a_model_says_how_to_get_it(tmp_path):
    code = "import sys, runpy; sys.modules['torch'] = None; runpy.run_module('sphinx_modelgraph')"

    def draw(*target):
        command = [sys.executable, "-c", code, "draw", *target, "-o", tmp_path / "figure.svg"]
        return subprocess.run(command, capture_output=True, text=True)

    assert draw(STORED).returncode == 0
    assert "pip install torch" in draw(*MODEL).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["broken_models.Wrnog", "--input", "2,4"], ["Did you mean", "Wrong"]),
        (
            ["broken_models.Wrong", "--input", "2,4"],
            ["fc", "float32[2,4]", "broken_models.py", "self.fc(x)"],
        ),
        (["broken_models.Quits", "--input", "2,4"], ["exit"]),
        (["torch.nn.Linear(size=3)", "--input", "2,4"], ["size"]),
        (["torch.nn.ReLU", "--input", "2,,4"], ["a size is missing"]),
        (["torch.nn.ReLU", "--inptu", "2"], ["Did you mean '--input'"]),
        (["torch.nn.ReLU", "--input", "2", "--input", "3"], ["given twice"]),
        (["missing.json"], ["Cannot read the trace missing.json"]),
        ([STORED, "--tracer", "fx"], ["already a trace"]),
    ],
)
def test_bad_input_gets_one_message_and_leaves_the_file_alone(run, tmp_path, arguments, words):
    (tmp_path / "figure.svg").write_text("before")
    status, out, error = run("draw", *arguments, "-o", "figure.svg")
    assert (status, out) == (2, "")
    assert error.startswith("modelgraph: error: ")
    assert [word for word in words if word not in error] == []
    assert "Traceback" not in error
    assert (tmp_path / "figure.svg").read_text() == "before"


def test_a_traceback_is_shown_on_request(run):
    error = run("draw", "broken_models.Wrong", "--input", "2,4", "-o", "a.svg", "--traceback")[2]
    assert "Traceback" in error


def test_an_unknown_suffix_lists_the_known_ones(run):
    assert ".svg, .pdf, .png, .dot, .json, .html" in run("draw", STORED, "-o", "figure.jpg")[2]


def test_table_takes_view_options_and_a_format(run):
    status, out, _ = run("table", *MODEL, "--depth", "1", "--format", "csv")
    assert (status, out.splitlines()[1]) == (0, "stem,Conv2d 3×3,B×8×16×16,224,221184,110592")


def test_table_of_a_pattern_has_a_row_for_each_model(run):
    out = run("table", "torchvision.models.resnet[13][84]", "--input", "1,3,64,64")[1]
    assert "11,689,512" in out
    assert "21,797,672" in out


def test_diff_exits_0_for_the_same_1_for_a_change_and_2_for_an_error(run):
    assert run("diff", STORED, STORED)[:2] == (0, "No changes.\n")
    status, out, _ = run("diff", STORED, *MODEL)
    assert (status, out.splitlines()[0]) == (1, "~ early: Residual ×2 → ×3")
    assert run("diff", STORED, "missing.json")[0] == 2


def test_diff_draws_a_figure_and_keeps_its_exit_codes(run, tmp_path):
    stored("resnet50").save(tmp_path / "old.json")
    stored("resnet152").save(tmp_path / "new.json")
    for suffix in SUFFIXES.keys() - {"json"}:
        status, out, _ = run("diff", "old.json", "new.json", "-o", f"diff.{suffix}")
        assert (status, out.splitlines()[0]) == (1, "~ layer2: Bottleneck ×4 → ×8")
        assert (tmp_path / f"diff.{suffix}").read_bytes().startswith(SUFFIXES[suffix])
    assert "Bottleneck ×6 → ×36" in (tmp_path / "diff.svg").read_text(encoding="utf-8")
    assert run("diff", "old.json", "old.json", "-o", "same.svg", "--theme", "dark")[0] == 0
    assert "no changes" in (tmp_path / "same.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([STORED, STORED, "-o", "diff.json"], ".svg, .pdf, .png, .dot, .html"),
        ([STORED, STORED, "--depth", "2"], "Add -o FILE"),
        ([STORED, STORED, "-o", "diff.svg", "--focus", "erly"], "Did you mean 'early'"),
        ([STORED, STORED, "-o", "diff.svg", "--style", "maps"], "style boxes"),
        ([".", "missing/"], "missing is not a folder"),
        ([".", STORED], "two folders, or two models"),
        ([".", ".", "-o", "diff.svg"], "not two folders"),
    ],
)
def test_diff_says_what_it_cannot_do(run, arguments, words):
    status, out, error = run("diff", *arguments)
    assert (status, out) == (2, "")
    assert words in error


def test_two_folders_give_one_summary_without_torch(tmp_path):
    files = {
        "old/nets.Deep-0123456789": "resnet50",
        "new/nets.Deep-abcdefabcd": "resnet152",
        "old/nets.Gone-0123456789": "unet",
        "new/nets.New_<b>-0123456789": "transformer",
    }
    for name, model in files.items():
        stored(model).save(tmp_path / f"{name}.json")
    for folder in ("old", "new"):
        shutil.copy(STORED, tmp_path / folder / "nets.Same-0123456789.json")
    (tmp_path / "new" / "package.json").write_text("{}")
    code = "import sys, runpy; sys.modules['torch'] = None; runpy.run_module('sphinx_modelgraph')"

    def diff(*folders):
        command = [sys.executable, "-c", code, "diff", *folders, "--format", "markdown"]
        return subprocess.run(command, capture_output=True, encoding="utf-8")

    done = diff(tmp_path / "old", tmp_path / "new")
    assert done.returncode == 1
    assert "4 models: 1 changed, 1 removed, 1 new, 1 unchanged." in done.stdout
    assert "| nets.Deep | changed | 25.6M → 60.2M parameters (+136%) |" in done.stdout
    assert "| nets.New\\_\\<b\\> | new |" in done.stdout
    assert "```diff\n~ layer2: Bottleneck ×4 → ×8" in done.stdout
    assert "package.json" in done.stderr
    assert diff(tmp_path / "old", tmp_path / "old").returncode == 0


def test_a_glob_keeps_the_rows_of_the_models_that_run(run, tmp_path):
    fine = (
        "\nclass Works(nn.Sequential):\n  def __init__(self): super().__init__(nn.Linear(4, 3))\n"
    )
    (tmp_path / "mixed_models.py").write_text(BROKEN + fine)
    status, out, error = run(
        "table", "mixed_models.W*", "--input", "2,4", "--columns", "parameters"
    )
    assert status == 0
    assert [line.split() for line in out.splitlines() if "Works" in line] == [["Works", "15"]]
    assert "Wrong could not be traced" in out
    assert error.startswith("modelgraph: warning: ")


def test_a_bare_name_says_what_was_worked_out(run):
    status, _, error = run("draw", "tests.models.Stages", "--arguments", "classes=3", "-o", "a.svg")
    assert status == 0
    assert error.startswith("modelgraph: worked out --input ")
