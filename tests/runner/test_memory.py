"""Workers and the command stay within the memory that there is."""

import sys

import pytest

from sphinx_modelgraph import cli, machine
from sphinx_modelgraph.runner import orders
from tests.runner.projects import order

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells and enforces it")


@pytest.mark.parametrize(("free", "workers"), [(10**9, 1), (10**10, 2), (10**11, 4)])
def test_no_more_workers_start_than_fit(project, monkeypatch, free, workers):
    class Started(Exception):
        pass

    def pool(settings, size):
        raise Started(size)

    monkeypatch.setattr(orders, "free_memory", lambda: free)
    monkeypatch.setattr(orders, "Pool", pool)
    with pytest.raises(Started, match=str(workers)):
        project.fill([order("torch.nn.ReLU")], jobs=4)


@linux_only
def test_a_containers_limit_counts(tmp_path, monkeypatch):
    (tmp_path / "limit").write_text("3000\n")
    (tmp_path / "memory.stat").write_text("file 500\nanon 1000\n")
    group = (tmp_path, "limit", "anon")
    monkeypatch.setattr(machine, "_VERSIONS", {"": group, "memory": group})
    assert machine.free_memory() == 2000


def huge_table():
    import numpy

    return numpy.empty(6 * 10**9, "uint8")


@linux_only
def test_the_command_has_a_ceiling_for_what_torch_does_not_see(tmp_path, capsys):
    arguments = ["--input", "1,4", "--max-memory", "100MB", "-o", str(tmp_path / "a.svg")]
    assert cli.main(["draw", f"{__name__}.huge_table", *arguments]) == 2
    assert "MemoryError" in (error := capsys.readouterr().err) and "--max-memory" in error
