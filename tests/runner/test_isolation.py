"""A trace does not depend on what its worker did before, and shared imports are paid for once."""

import subprocess
import sys

import pytest

from tests.runner.projects import Project, library, order

LOG = """
import pathlib
with (pathlib.Path(__file__).parents[1] / "imports.log").open("a") as log:
    log.write(__name__ + "\\n")
"""
USES_HEAVY = "import heavy\nfrom torch import nn\ndef Net(): return nn.Linear(4, heavy.WIDTH)"
FILES = {
    **library("heavy", LOG + "import os\nWIDTH = int(os.environ.get('HEAVY_WIDTH', 2))"),
    **library("patcher", "import heavy\nheavy.WIDTH = 9"),
    "pkg/__init__.py": LOG,
    "pkg/config.py": "WIDTH = 2",
    "pkg/plain.py": """
        from torch import nn
        from pkg import config

        class Net(nn.Linear):
            built = 0
            def __init__(self, more=0):
                super().__init__(4, config.WIDTH + Net.built + more)
    """,
    "pkg/other.py": "from pkg.plain import Net",
    "pkg/rude.py": """
        import torch
        from pkg import config, plain

        def sets_dtype():
            torch.set_default_dtype(torch.float64)
            return plain.Net()

        def sets_config():
            config.WIDTH = 7
            plain.Net.built += 1
            torch.nn.Linear.forward = lambda self, x: x.sum()
            return plain.Net()
    """,
    "pkg/doubles.py": """
        import torch
        from pkg.plain import Net
        torch.set_default_dtype(torch.float64)
    """,
    "pkg/widens.py": """
        from pkg import config
        from pkg.plain import Net
        config.WIDTH = 5
    """,
    "pkg/threaded.py": """
        from concurrent.futures import ThreadPoolExecutor
        from pkg import config
        from pkg.plain import Net
        threads = ThreadPoolExecutor(1)
        threads.submit(int).result()
        def net():
            config.WIDTH += 1
            return Net(threads.submit(int, "4").result(timeout=60))
    """,
    "sets_library.py": USES_HEAVY + "\nheavy.WIDTH = 3",
    "flat.py": USES_HEAVY,
    "flat_too.py": USES_HEAVY,
    "zoo/__init__.py": "",
    "zoo/a.py": USES_HEAVY,
    "zoo/b.py": '"""A docstring."""\nimport math\n' + USES_HEAVY,
    "zoo/sets_library.py": USES_HEAVY + "\nheavy.WIDTH = 3",
    "zoo/patched.py": USES_HEAVY + "\nimport patcher",
    "zoo/sets_environment.py": "import os\nos.environ['HEAVY_WIDTH'] = '6'\n" + USES_HEAVY,
    "zoo/patched_late.py": USES_HEAVY + "\ndef Late():\n    import patcher\n    return Net()",
}
#: Each target with the width and the dtype that it has when it is traced alone. Every model that
#: changes something is followed by one that would show the change.
EVERYWHERE = [
    ("pkg.rude.sets_dtype", 2, "float64"),
    ("pkg.rude.sets_config", None, "float32"),
    ("pkg.doubles.Net", 2, "float64"),
    ("pkg.widens.Net", 5, "float32"),
    ("pkg.plain.Net", 2, "float32"),
    ("sets_library.Net", 3, "float32"),
    ("flat.Net", 2, "float32"),
]
WITH_FORK = [
    ("pkg.threaded.net", 7, "float32"),
    ("pkg.threaded.net()", 7, "float32"),
    ("zoo.sets_library.Net", 3, "float32"),
    ("zoo.patched.Net", 9, "float32"),
    ("zoo.patched_late.Late", 9, "float32"),
    ("zoo.patched_late.Late()", 9, "float32"),
    ("zoo.patched_late.Net", 2, "float32"),
    ("zoo.a.Net", 2, "float32"),
    ("zoo.sets_environment.Net", 6, "float32"),
    ("zoo.b.Net", 2, "float32"),
]


@pytest.fixture
def project(project):
    return project.write(FILES)


@pytest.fixture
def no_fork(tmp_path, monkeypatch):
    """Makes workers run as they do on macOS and Windows."""
    platform = Project(tmp_path / "platform").write({"sitecustomize.py": "import os\ndel os.fork"})
    monkeypatch.setenv("PYTHONPATH", str(platform.root))


def outputs(project, targets):
    graphs = project.graphs([order(target) for target in targets])
    results = [graph.nodes[-1].outputs[0] for graph in graphs]
    return [
        (target, result.shape[-1] if result.shape else None, result.dtype)
        for target, result in zip(targets, results, strict=True)
    ]


def imports(project):
    return (project.root / "imports.log").read_text().split()


def test_what_a_model_or_its_import_changes_holds_for_it_and_for_no_other(project):
    expected = EVERYWHERE + WITH_FORK
    assert outputs(project, [target for target, _, _ in expected]) == expected


def test_without_fork_a_change_costs_a_new_worker_and_reaches_no_other_model(project, no_fork):
    assert outputs(project, [target for target, _, _ in EVERYWHERE]) == EVERYWHERE


def test_a_zoo_imports_its_package_and_its_library_once(project):
    targets = ["pkg.plain.Net", "pkg.other.Net(1)", "zoo.a.Net", "zoo.b.Net", "zoo.patched.Net"]
    assert [width for _, width, _ in outputs(project, targets)] == [2, 3, 2, 2, 9]
    assert imports(project) == ["pkg", "heavy"]


def test_modules_outside_a_package_share_the_import_of_their_library(project):
    outputs(project, ["flat.Net", "sets_library.Net", "flat_too.Net"])
    assert imports(project) == ["heavy"]


def test_without_fork_a_package_is_still_imported_once(project, no_fork):
    targets = ["pkg.plain.Net", "pkg.other.Net(1)", "pkg.plain.Net(2)"]
    assert [width for _, width, _ in outputs(project, targets)] == [2, 3, 4]
    assert imports(project) == ["pkg"]


CLOCKS = """
import os, sys, threading
from sphinx_modelgraph.runner.worker.limits import Limits

# On one processor, a cancelled clock may not have ended when the next one starts.
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
limits, counts = Limits(sys.stderr, 60, 2**32), set()
for _ in range(500):
    with limits.running():
        counts.add(limits.count_other_threads())
with limits.running():
    threading.Thread(target=threading.Event().wait, daemon=True).start()
with limits.running():
    print(*counts, limits.count_other_threads())
"""


def test_the_clock_of_a_time_limit_is_never_taken_for_a_thread_that_forbids_forks():
    counts = subprocess.check_output([sys.executable, "-c", CLOCKS], text=True)
    assert counts.split() == ["1", "2"]
