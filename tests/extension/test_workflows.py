"""The workflows in docs/ci.rst, with their commands run as GitHub Actions would run them.

Only the install step is left out, since the tests' own environment has all that it installs.
"""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path
from textwrap import dedent

import pytest
import yaml

from tests.sites import Site

pytestmark = pytest.mark.any_sphinx

PAGE = (Path(__file__).parents[2] / "docs" / "ci.rst").read_text(encoding="utf-8")
CONF = """\
import pathlib, sys
sys.path.insert(0, str(pathlib.Path(__file__).parents[1]))
extensions = ["sphinx_modelgraph"]
"""
GIT = "git -c user.name=test -c user.email=test@example.org"


def blocks(caption):
    found = re.findall(rf":caption: {re.escape(caption)}\n\n((?:   .*\n|\n)+)", PAGE)
    return [dedent(block) for block in found]


def make_project(root, settings):
    return Site(root).write(
        {
            "net.py": "import torch\ndef Net(): return torch.nn.Linear(4, 2)",
            "docs/conf.py": CONF + settings,
            "docs/index.rst": "Net\n===\n\n.. modelgraph:: net.Net :input: 1,4",
            ".gitignore": "_build\n__pycache__\n.modelgraph-cache",
        }
    )


def shell(script, folder, **env):
    env["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    command = ["bash", "-e", "-c", script]
    return subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True)


def run_workflow(name, folder, **env):
    (job,) = yaml.safe_load(*blocks(f".github/workflows/{name}.yml"))["jobs"].values()
    commands = [step["run"] for step in job["steps"] if "run" in step and step["name"] != "Install"]
    return shell("\n".join(commands), folder, **env)


def test_a_restored_cache_saves_the_next_job_its_tracing(tmp_path):
    first = make_project(tmp_path / "first", blocks("docs/conf.py")[0]).root
    assert "1 traced" in run_workflow("docs", first).stdout

    second = make_project(tmp_path / "second", blocks("docs/conf.py")[0]).root
    kept = re.search(r"path: (\S+)", *blocks(".github/workflows/docs.yml"))[1]
    shutil.copytree(first / kept, second / kept)
    run = run_workflow("docs", second)
    assert run.returncode == 0 and "Models: 1 from the cache." in run.stdout


def test_the_check_fails_until_the_traces_are_committed_and_then_lists_the_change(tmp_path):
    author = make_project(tmp_path / "author", blocks("docs/conf.py")[1])
    build = "sphinx-build docs docs/_build/html"
    commit = f"git add -A && {GIT} commit -qm change"
    setup = f"git init -qb main && {build} && {commit} && git checkout -qb wider"
    shell(setup, author.root).check_returncode()

    def pull_request(name):
        shell(f"{commit} && git clone -q . ../{name}", author.root).check_returncode()
        runner = {"RUNNER_TEMP": str(tmp_path / f"{name}-temp"), "GITHUB_BASE_REF": "main"}
        summary = str(tmp_path / "summary.md")
        return run_workflow("traces", tmp_path / name, GITHUB_STEP_SUMMARY=summary, **runner)

    author.write({"net.py": "import torch\ndef Net(): return torch.nn.Linear(4, 30)"})
    stale = pull_request("stale")
    assert stale.returncode != 0 and "is stale" in stale.stderr

    shell(build, author.root).check_returncode()
    pull_request("mended").check_returncode()
    summary = (tmp_path / "summary.md").read_text(encoding="utf-8")
    assert "net.Net" in summary and "150" in summary
