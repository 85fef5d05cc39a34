"""A model that misbehaves costs its own figure, and nothing else."""

import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.runner.projects import Project, order

MODELS = """
    import ctypes, os, subprocess, sys
    from torch import nn

    def fine():
        return nn.Linear(4, 2)

    def hangs():
        while True:
            pass

    def holds_the_gil():
        return 9 ** 9 ** 9

    def segfaults():
        ctypes.string_at(0)

    def exits():
        sys.exit(3)

    def vanishes():
        os._exit(0)

    def interrupts():
        raise KeyboardInterrupt

    def reads_stdin():
        return input()

    def floods():
        for _ in range(20_000):
            print("x" * 1000)
            os.write(2, b"y" * 1000)
        return fine()

    def eats_memory():
        return bytearray(10**12)

    def zz_after_the_faults():
        return fine()
"""
FAULTS = {
    "faulty.hangs": ["time limit of 3 s", "faulty.py:", "in hangs", "modelgraph_timeout"],
    "faulty.holds_the_gil": ["time limit of 3 s", "in holds_the_gil"],
    "faulty.segfaults": ["crashed", "faulty.py:15 in segfaults"],
    "faulty.exits": ["exit"],
    "faulty.vanishes": ["exit status 0"],
    "faulty.interrupts": ["KeyboardInterrupt"],
    "faulty.reads_stdin": ["EOFError"],
    "faulty.eats_memory": ["emory"],
    "crashes_on_import.Net": ["crashed", "crashes_on_import.py:2"],
}
SOUND = ["faulty.fine", "faulty.floods", "faulty.zz_after_the_faults"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("faults"))
    project.write({"faulty.py": MODELS, "crashes_on_import.py": "import os\nos.abort()"})
    targets = [*FAULTS, *SOUND]
    return dict(zip(targets, project.fill(list(map(order, targets)), timeout=3), strict=True))


@pytest.mark.parametrize("target", FAULTS)
def test_a_fault_gives_one_problem_that_names_its_cause(results, target):
    (problem,) = results[target].problems
    assert results[target].rendered is None
    assert problem.subtype == "trace"
    assert [words for words in FAULTS[target] if words not in problem.message] == []


@pytest.mark.parametrize("target", SOUND)
def test_the_other_models_are_drawn(results, target):
    assert results[target].rendered.drawing and not results[target].problems


def test_a_failure_is_tried_again(project, monkeypatch):
    code = "import os, torch\ndef net(): return torch.nn.Linear(4, int(os.environ['WIDTH']))"
    project.write({"flaky.py": code})
    assert "WIDTH" in project.fill([order("flaky.net")])[0].problems[0].message
    monkeypatch.setenv("WIDTH", "2")
    assert project.fill([order("flaky.net")])[0].rendered


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for dot is a shell script")
def test_the_time_limit_covers_layout(project):
    project.write({"slow-dot": "#!/bin/sh\nsleep 600"})
    (project.root / "slow-dot").chmod(0o755)
    orders = [order("torch.nn.Linear(4, 2)"), order("torch.nn.Linear(4, 2)", form="layers")]
    figure, table = project.fill(orders, timeout=3, dot=str(project.root / "slow-dot"))
    (problem,) = figure.problems
    assert problem.subtype == "view" and "time limit" in problem.message
    assert table.rendered


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.1)
    return False


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_no_process_outlives_a_build_that_is_stopped(make_site, name):
    stuck = """
        import pathlib, subprocess, sys
        def net():
            subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            pathlib.Path(__file__).with_name("started").touch()
            return 9 ** 9 ** 9
    """
    site = make_site(
        {"stuck.py": stuck, "index.rst": ".. modelgraph:: stuck.net :input: 1,4"},
        # A shell starts its background jobs with Ctrl-C ignored.
        code="import signal; signal.signal(signal.SIGINT, signal.default_int_handler)",
    )
    build = subprocess.Popen(site.command(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        assert wait_until((site.root / "started").exists)
        family = psutil.Process(build.pid).children(recursive=True)
        build.send_signal(getattr(signal, name))
        assert build.wait(120) != 0
    finally:
        build.kill()
    assert len(family) >= 3
    assert wait_until(lambda: not any(map(is_running, family)))
