"""No folder of this machine reaches a trace."""

import importlib.util

import pytest

from sphinx_modelgraph.graph import to_json
from sphinx_modelgraph.tracing.recording.paths import without_folders
from tests.tracing.graphs import rows, traced

SOURCE = '''
import pathlib, torch
HERE = pathlib.Path(__file__).parent
class Net(torch.nn.Linear):
    """Scores words,
    one at a time. More follows."""
    def extra_repr(self):
        return f"vocab={HERE / 'data' / 'v.txt'}, root={HERE!r}"
    def forward(self, x):
        return {str(HERE / "a.png"): super().forward(x)}
'''


def test_two_checkouts_give_the_same_trace(tmp_path, monkeypatch):
    graphs = []
    for folder in (tmp_path / "first", tmp_path / "My Projects" / "the second"):
        folder.mkdir(parents=True)
        (folder / "net.py").write_text(SOURCE)
        monkeypatch.syspath_prepend(folder)
        spec = importlib.util.spec_from_file_location("plugins.loaded.net", folder / "net.py")
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        graphs.append(traced(module.Net(4, 4), rows()))
    assert to_json(graphs[0]) == to_json(graphs[1])
    assert graphs[0].modules[0].settings.startswith("vocab=…/v.txt, root=")
    assert graphs[0].symbols["plugins.loaded.net:Net"].summary == "Scores words, one at a time."


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("file='/srv/models/a.pt', n=2", "file='…/a.pt', n=2"),
        (r"file=C:\Users\me\a.pt", "file=…/a.pt"),
        ("scale=1/2/4, a / b", "scale=1/2/4, a / b"),
        ("url=https://example.org/a/b", "url=https://example.org/a/b"),
        ("name=org/model, ./data/a/b", "name=org/model, ./data/a/b"),
    ],
)
def test_only_absolute_paths_are_shortened(text, stored):
    assert without_folders(text) == stored
