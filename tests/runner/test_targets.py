"""Targets that are not simply one name for one model."""

import torch
from msgspec.structs import replace

from sphinx_modelgraph.graph import REVISION, read_graph, to_json
from sphinx_modelgraph.runner import Store
from sphinx_modelgraph.runner.jobs import TraceJob
from tests.runner.projects import order, total_parameters

NETS = """
from torch import nn

class Net(nn.Linear):
    def __init__(self):
        super().__init__(4, 2)

class Broken(Net):
    def forward(self, x):
        raise ValueError("No.")
"""


def test_a_model_with_two_names_is_traced_and_warned_about_once(project):
    project.write({"pkg/nets.py": NETS, "pkg/__init__.py": "from pkg.nets import Broken, Net"})
    project.write({"other.py": NETS.replace("4, 2", "4, 3")})
    names = ("pkg.Net", "pkg.nets.Net", "other.Net", "pkg.Broken", "pkg.nets.Broken")
    orders = [order(name, form="layers") for name in names]
    *drawn, broken, broken_again = project.fill(orders)
    assert [total_parameters(result) for result in drawn] == [10, 10, 15]
    # Each name is looked up, and then the first of each model is traced.
    assert sorted(project.ran["tracing"][len(names) :]) == ["other.Net", "pkg.Broken", "pkg.Net"]
    assert broken.problems == broken_again.problems
    assert broken.problems[0].once
    assert project.outdated(orders[:3]) == []


def test_an_exported_program_is_found_beside_conf_and_followed_when_it_changes(project):
    def save(outputs):
        program = torch.export.export(torch.nn.Linear(4, outputs), (torch.zeros(1, 4),))
        torch.export.save(program, project.root / "models" / "net.pt2")

    project.write({"models/README": ""})
    save(2)
    orders = [order("models/net.pt2", form="layers")]
    assert total_parameters(project.fill(orders)[0]) == 10
    assert project.outdated(orders) == []
    save(3)
    assert project.outdated(orders)


def test_an_older_trace_is_checked_with_what_was_worked_out_for_it(project):
    project.write({"nets.py": NETS})
    folder = project.root / "traces"
    former, plain = order("nets.Net", input="B,7,4"), order("nets.Net", input=None)
    (graph,) = project.graphs([former])
    older = replace(graph, revision=REVISION - 1, worked_out={"input": "B,7,4"})
    path = Store(folder, checking=True).path(TraceJob(plain.requests[0]))
    project.write({f"traces/{path.name}": to_json(older)})
    assert not project.fill([plain], Store(folder, checking=True))[0].problems
    project.fill([plain], Store(folder, checking=False))
    assert read_graph(path).worked_out == {"input": "B,4"}
