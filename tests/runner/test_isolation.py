"""A trace does not depend on what its worker did before."""

import pytest

from tests.runner.projects import order

FILES = {
    "pkg/__init__.py": """
        import pathlib
        with pathlib.Path(__file__).with_name("imports.log").open("a") as log:
            log.write("imported\\n")
    """,
    "pkg/config.py": "WIDTH = 2",
    "pkg/plain.py": """
        from torch import nn
        from pkg import config

        class Net(nn.Linear):
            built = 0
            def __init__(self, more=0):
                super().__init__(4, config.WIDTH + Net.built + more)
    """,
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
}


@pytest.fixture(params=["fork", "no fork"])
def project(request, project, monkeypatch):
    project.write(FILES)
    if request.param == "no fork":
        project.write({"platform/sitecustomize.py": "import os\ndel os.fork"})
        monkeypatch.setenv("PYTHONPATH", str(project.root / "platform"))
    return project


def output(graph):
    (result,) = graph.nodes[-1].outputs
    return result.shape, result.dtype


def test_a_package_is_imported_once_for_all_its_models(project):
    project.write({"pkg/other.py": "from pkg.plain import Net"})
    targets = ["pkg.plain.Net", "pkg.other.Net(1)", "pkg.plain.Net(2)"]
    graphs = project.graphs(list(map(order, targets)))
    assert [output(graph)[0] for graph in graphs] == [(1, 2), (1, 3), (1, 4)]
    assert (project.root / "pkg/imports.log").read_text() == "imported\n"


def test_state_that_a_model_changes_does_not_reach_the_next(project):
    targets = ["pkg.rude.sets_dtype", "pkg.rude.sets_config", "pkg.plain.Net"]
    graphs = project.graphs(list(map(order, targets)))
    assert list(map(output, graphs)) == [((1, 2), "float64"), ((), "float32"), ((1, 2), "float32")]


@pytest.mark.parametrize("project", ["fork"], indirect=True)
def test_a_model_can_use_a_thread_that_its_import_started(project):
    threaded = """
        from concurrent.futures import ThreadPoolExecutor
        from pkg.plain import Net
        threads = ThreadPoolExecutor(1)
        threads.submit(int).result()
        def net(): return Net(threads.submit(int, "4").result(timeout=60))
    """
    (graph,) = project.write({"pkg/threaded.py": threaded}).graphs([order("pkg.threaded.net")])
    assert output(graph)[0] == (1, 6)


def test_state_that_an_import_changes_reaches_only_the_models_that_import_it(project):
    targets = ["pkg.doubles.Net", "pkg.widens.Net", "pkg.plain.Net"]
    graphs = project.graphs(list(map(order, targets)))
    assert list(map(output, graphs))[1:] == [((1, 5), "float32"), ((1, 2), "float32")]
