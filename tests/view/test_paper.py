"""The words of `style: paper`, and what `show` and `hide` do to headings and legends."""

from xml.etree import ElementTree

import torch
from torch import nn

from sphinx_modelgraph import trace
from sphinx_modelgraph.draw import make_file
from sphinx_modelgraph.request import make_view, parse_options
from tests.stored import stored

SVG = "{http://www.w3.org/2000/svg}"


def drawn(traced, **options):
    graph = (stored(traced) if isinstance(traced, str) else traced).graph
    return ElementTree.fromstring(make_file(graph, make_view(parse_options(options)), "svg").data)


def words(traced, **options):
    return ["".join(text.itertext()) for text in drawn(traced, **options).iter(f"{SVG}text")]


def test_a_paper_has_short_titles_and_no_heading_paths_or_background():
    said = words("llama_7b", style="paper")
    assert {"Attention", "RMSNorm", "32×", "input ids"} <= set(said)
    assert not [text for text in said if "parameters" in text or "_" in text or "Llama" in text]
    assert drawn("llama_7b", style="paper").find(f"{SVG}rect") is None
    assert drawn("llama_7b").find(f"{SVG}rect") is not None


def test_the_legend_takes_only_the_row_that_its_colour_has_everywhere():
    said = words("resnet50", style="paper")
    assert said.count("Conv · BN · ReLU") == 1
    assert {"3×3, 64", "Conv · BN", "1×1, 256"} <= set(said)
    fills = {
        "".join(node.find(f"{SVG}text").itertext()): node.find(f"{SVG}path").get("fill")
        for node in drawn("resnet50", style="paper").iter(f"{SVG}g")
        if "mg-is-conv" in node.get("class", "")
    }
    assert fills["3×3, 64"] == fills["1×1, 64"] != fills["Conv · BN"]
    assert words("resnet50", style="paper", hide="legend").count("Conv · BN · ReLU") == 3


def test_the_steps_of_a_u_stand_on_its_arrows():
    edges = [g for g in drawn("unet", style="paper").iter(f"{SVG}g") if g.get("class") == "edge"]
    labels = ["".join(edge.itertext()).strip() for edge in edges]
    assert [labels.count(s) for s in ("Max pool 2×2 /2", "Up-conv 2×2 /2", "concat")] == [4, 4, 4]


class Doubtful(nn.Module):
    def __init__(self):
        super().__init__()
        self.twice, self.head = nn.Linear(4, 4), nn.Linear(4, 2)

    def forward(self, x):
        x = self.twice(self.twice(x).sort().values)
        return self.head(torch.tensor(x.tolist()))


def test_notes_move_to_the_description_unless_the_flow_is_in_doubt(recwarn):
    traced = trace(Doubtful(), input="2,4")
    doubt = next(note.message for note in traced.graph.notes if note.warns)
    said = " ".join(words(traced, style="paper"))
    assert doubt[:30] in said
    assert "shared weights" in said
    assert "more than once" not in said
    assert "more than once" in drawn(traced, style="paper").find(f"{SVG}desc").text


def test_the_heading_and_the_legend_can_be_shown_and_hidden():
    assert not any("ResNet" in text for text in words("resnet50", hide="heading"))
    assert any("ResNet" in text for text in words("resnet50", style="paper", show="heading"))
    assert "Convolution" in words("resnet50", show="legend")
    assert "Convolution" not in words("resnet50")
    with_legend = words("resnet50", style="maps")
    assert set(words("resnet50", style="maps", hide="legend")) < set(with_legend)


def test_hide_reaches_every_heading():
    said = " ".join(words("resnet50", hide="params, paths"))
    assert "parameters" not in said
    assert "layer" not in said
