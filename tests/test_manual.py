"""The manual and the README agree with the product."""

import dataclasses
import re
import runpy
from pathlib import Path
from textwrap import dedent

import msgspec
import pytest

import sphinx_modelgraph
from sphinx_modelgraph import Trace, graph, trace
from sphinx_modelgraph.cli import make_parser
from sphinx_modelgraph.extension.settings import PREFIX, Settings
from sphinx_modelgraph.request import DETAILS, OPTIONS
from sphinx_modelgraph.request.inputs import DTYPES

DOCS = Path(__file__).parents[1] / "docs"


def page(name):
    return (DOCS / f"{name}.rst").read_text(encoding="utf-8")


def defined_terms():
    terms = re.findall(r"^(`.*`)\n   \S", page("reference"), re.M)
    return set(re.findall(r"`([^`]+)`", " ".join(terms)))


def test_the_reference_defines_every_option_and_setting():
    settings = {PREFIX + field.name for field in dataclasses.fields(Settings)}
    assert {*OPTIONS, *settings} - defined_terms() == set()
    assert [word for word in (*DETAILS, *DTYPES) if f"`{word}`" not in page("reference")] == []


@pytest.mark.parametrize("command", [[], ["draw"], ["table"], ["diff"]])
def test_the_reference_defines_every_flag(command, capsys):
    with pytest.raises(SystemExit):
        make_parser().parse_args([*command, "--help"])
    flags = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    assert flags - {f"--{option}" for option in OPTIONS} - defined_terms() == set()


def test_the_reference_documents_exactly_the_public_names():
    documented = re.findall(r"^\.\. auto\w+:: (\w+)", page("reference"), re.M)
    assert sorted(documented) == sorted(sphinx_modelgraph.__all__)


def test_the_format_page_names_every_field_and_its_sample_opens():
    records = (graph.Graph, graph.Node, graph.Edge, graph.Result, graph.Module, graph.Call)
    names = {field.name for record in records for field in msgspec.structs.fields(record)}
    assert [name for name in names if not re.search(f'[`"]{name}[`"]', page("format"))] == []
    sample = re.search(r"code-block:: json\n(.*?)\n\n`", page("format"), re.S)[1]
    assert "1×16×6×6" in Trace.from_json(sample).table()


def test_the_diff_in_the_manual_is_what_such_a_change_prints():
    from torch import nn
    from torchvision.models.resnet import BasicBlock, ResNet

    old, new = (ResNet(BasicBlock, [2, 2, blocks, 2], num_classes=10) for blocks in (2, 4))
    new.avgpool = nn.AdaptiveMaxPool2d(1)
    before, after = (trace(model, input="B,3,224,224") for model in (old, new))
    output = re.search(r"\$ modelgraph diff old.json .*?\n(.*?)\n\n", page("diffs"), re.S)[1]
    assert before.diff(after) == dedent(output)


@pytest.mark.parametrize(
    ("name", "target", "input", "style"),
    [
        ("mixtral", "transformers.MixtralForCausalLM", None, "boxes"),
        ("unet", "monai.networks.nets.BasicUNet(spatial_dims=2)", "B,1,256,256", "boxes"),
        ("vgg16", "torchvision.models.vgg16", "B,3,224,224", "maps"),
    ],
)
def test_the_figures_in_the_readme_are_current(name, target, input, style, tmp_path):
    """To renew one, run `modelgraph draw` with these options and `--theme auto`."""
    trace(target, input=input).save(tmp_path / "fresh.svg", style=style, theme="auto")
    assert (DOCS / "_static" / f"{name}.svg").read_bytes() == (tmp_path / "fresh.svg").read_bytes()


def test_the_examples_give_the_same_page_in_rst_and_in_myst(build_site):
    to_myst = runpy.run_path(str(DOCS / "_ext" / "example.py"))["to_myst"]
    blocks = re.findall(
        r"^\.\. example::\n\n((?:   .*\n|\n)+)", page("quickstart") + page("tables"), re.M
    )
    examples = [re.sub(r"\n +:name: .*", "", dedent(block)).strip() for block in blocks]
    build = build_site(
        {
            "examples.py": (DOCS / "examples.py").read_text(encoding="utf-8"),
            "index.rst": "Page\n====\n\n" + "\n\n".join(examples),
            "other.md": "---\norphan: true\n---\n# Page\n\n" + "\n\n".join(map(to_myst, examples)),
        }
    )
    rst, myst = (
        [part.get_text().split() for part in build.page(name).select(".modelgraph, table.docutils")]
        for name in ("index.html", "other.html")
    )
    assert len(rst) == len(examples) > 6
    assert rst == myst
