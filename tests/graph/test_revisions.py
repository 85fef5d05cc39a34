"""Released traces against new ones. Never regenerate the files in `released/`."""

from pathlib import Path

import pytest
import torch

from sphinx_modelgraph.graph import REVISION, model_changes, read_graph
from sphinx_modelgraph.view.diff.summary import diff_text
from tests.graph.released_models import case
from tests.tracing.graphs import traced

pytestmark = pytest.mark.filterwarnings("ignore")
FOLDER = Path(__file__).with_name("released")
NAMES = ["plain", "quantized", "listed", "arrays", "graphs", "policy"]
NAMES += [f"revision_1/{name}" for name in (*NAMES, "flow", "stacked")]


def both(name, **changes):
    model, args = case(Path(name).name, **changes)
    return read_graph(FOLDER / f"{name}.json"), traced(model, *args)


@pytest.mark.parametrize("name", NAMES)
def test_what_the_tracer_corrects_is_no_change(name):
    stored, fresh = both(name)
    assert (stored.revision, fresh.revision) == (int("revision_1" in name), REVISION)
    assert (stored.nodes, stored.calls) != (fresh.nodes, fresh.calls)
    assert model_changes(stored, fresh) == ""
    assert diff_text(stored, fresh) == diff_text(fresh, stored) == ""


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"width": 6}, "out_features=6"),
        ({"gain": True}, "→ (gain 1"),
        ({"rows": 5}, "inputs: "),
    ],
)
def test_a_change_of_the_model_shows_beside_the_corrections(name, changes, said):
    stored, fresh = both(name, **changes)
    assert said in model_changes(stored, fresh)
    assert diff_text(stored, fresh)


def test_a_further_output_is_a_change():
    assert model_changes(*both("plain", both=True)).startswith("outputs: ")


def test_another_operation_passes_the_check_but_shows_in_a_diff():
    stored, fresh = both("plain", activation=torch.tanh)
    assert model_changes(stored, fresh) == ""
    assert "tanh" in diff_text(stored, fresh)
