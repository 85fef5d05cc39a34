import csv
import io

import pytest
import torch
import transformers
from msgspec.structs import replace
from torch import nn

from sphinx_modelgraph import ModelGraphError, trace, variants_table
from sphinx_modelgraph.draw import format_table
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.tables import layer_table, zoo_table
from tests.models import Function, Stages, Tied, hostile
from tests.stored import stored


def rows(traced, **view):
    return list(csv.DictReader(traced.table("csv", **view).splitlines()))


@pytest.mark.parametrize("tracer", ["eager", "autograd"])
@pytest.mark.parametrize(
    "view", [{"depth": "auto"}, {"depth": 3}, {"depth": "all"}, {"fold": False}]
)
def test_the_total_is_the_sum_of_the_rows_and_that_of_the_model(tracer, view):
    traced = trace(Stages, input="1,3,16,16", tracer=tracer)
    *layers, total = rows(traced, **view)
    for column in ("Parameters", "FLOPs"):
        assert sum(int(row[column]) for row in layers) == int(total[column])
    assert int(total["Parameters"]) == sum(p.numel() for p in Stages().parameters())
    assert int(total["FLOPs"]) == sum(node.flops for node in traced.graph.nodes)


def test_repeats_are_folded():
    table = {row["Layer"]: row for row in rows(trace(Stages, input="B,3,16,16"))}
    assert table["late"]["Type"] == "Residual ×4 (first downsamples)"
    assert table["late"]["Output shape"] == "B×16×8×8"
    assert table["(top)"]["Type"].startswith("mean")


def test_shared_frozen_and_unused_parameters_are_told_apart():
    table = rows(trace(Tied, input="int64[1,4]"))
    assert [(r["Layer"], r["Trainable"], r["Frozen"]) for r in table] == [
        ("embed", "400", "0"),
        ("frozen", "0", "72"),
        ("head", "0", "0"),
        ("(not used in this run)", "6", "0"),
        ("Total", "406", "72"),
    ]


def test_fx_at_depth_all_lists_every_node():
    model = Function(lambda m, x: m.fc(x).view(x.size(0), -1), fc=nn.Linear(4, 2))
    table = rows(trace(model, input="3,4", tracer="fx"), depth="all")
    assert list(table[0]) == ["Opcode", "Name", "Target", "Arguments", "Result"]
    assert [list(row.values()) for row in table if row["Name"] == "view"] == [
        ["call_method", "view", "view", "fc, size, -1", "3×2 float32"]
    ]


def test_an_unknown_cost_is_said_to_be_unknown():
    text = trace(Function(lambda m, x: x.inverse()), input="4,4").table()
    assert "? marks a cost that is unknown: inverse" in text


def test_text_is_aligned_and_states_the_convention():
    text = trace(Stages, input="B,3,16,16").table()
    assert len({len(line) for line in text.partition("\n\n")[0].splitlines()}) == 1
    assert "whole input, at B=2; a multiply-add counts as two" in text


def test_markdown_keeps_a_users_text_in_its_cell():
    lines = trace(hostile(), input="2,4").table("markdown").partition("\n\n")[0].splitlines()
    assert len({line.replace("\\\\", "").replace("\\|", "").count("|") for line in lines}) == 1
    assert "<" not in "".join(lines).replace("\\<", "")


def test_variants_have_one_row_each():
    traces = {f"d{n}": trace(Stages((n, n)), input="1,3,16,16") for n in (1, 2)}
    table = list(csv.DictReader(variants_table(traces, "csv").splitlines()))
    assert [(r["Model"], int(r["Parameters"]), r["Output shape"]) for r in table] == [
        (f"d{n}", sum(p.numel() for p in Stages((n, n)).parameters()), "1×10") for n in (1, 2)
    ]


def test_an_unknown_format_names_the_known_ones():
    with pytest.raises(ModelGraphError, match="text, markdown, csv"):
        trace(nn.ReLU(), input="2").table("html")


def test_a_row_names_every_layer_that_it_counts():
    table = {row["Layer"]: row for row in rows(stored("resnet50"), depth=3)}
    assert int(table["layer3.1–5.conv2, bn2"]["Parameters"]) == 5 * (256 * 256 * 9 + 2 * 256)
    assert int(table["conv1, bn1"]["Parameters"]) == 64 * 3 * 49 + 2 * 64
    assert "layer3.1.conv2" not in table


def per_sample(model, input):
    table = rows(trace(model, input=input), columns="flops per sample")
    return table[-1]["FLOPs per sample"]


@pytest.mark.parametrize("batch", ["B", "N"])
def test_flops_per_sample_are_those_of_a_batch_of_one(batch):
    def forward(m, x):
        # No batch changes the cost of the first product, and the last grows with its square.
        y = m.fc(x) + m.fixed(torch.ones(5, 4)).sum(0)
        return y @ y.T

    model = Function(forward, fc=nn.Linear(4, 3), fixed=nn.Linear(4, 3))
    assert per_sample(model, f"{batch},4") == rows(trace(model, input="1,4"))[-1]["FLOPs"]


@pytest.mark.parametrize("links", ["int64[2,E]", "float[N,N]"])
def test_the_nodes_of_a_graph_are_no_batch(links):
    model = Function(lambda m, x, links: m.fc(x), fc=nn.Linear(4, 3))
    assert per_sample(model, f"float[N,4], {links}") == ""


def test_the_column_for_one_sample_is_in_every_format():
    assert "8,178,368,512" in stored("resnet50").table().splitlines()[-4]
    assert rows(stored("resnet50"))[-1]["FLOPs per sample"] == "8178368512"


def test_columns_and_sort_take_titles_and_keep_the_total_last():
    table = rows(stored("resnet50"), columns="params, Output shape", sort="-FLOPs")
    assert list(table[0]) == ["Layer", "Parameters", "Output shape"]
    assert [row["Layer"] for row in (*table[:2], table[-1])] == ["layer3", "layer2", "Total"]


@pytest.mark.parametrize("option", ["columns", "sort"])
def test_an_unknown_column_names_the_nearest(option):
    with pytest.raises(ModelGraphError, match=r"no column 'paramters'\. Did you mean 'parameters'"):
        stored("resnet50").table(**{option: "paramters"})


def test_what_tracing_worked_out_is_stated():
    graph = replace(stored("unet").graph, worked_out={"input": "B,1,64,64"})
    assert "Worked out :input: B,1,64,64" in layer_table(graph, ViewOptions()).notes
    assert not layer_table(graph, ViewOptions(hide=("notes",))).notes


def test_a_zoo_table_has_short_linked_names_and_keeps_a_model_that_failed():
    graph = stored("resnet50").graph
    models = [("lib.nets.net101", graph), ("lib.nets.broken", None), ("lib.nets.net50", graph)]
    table = zoo_table(models, sort="model")
    assert [row.cells[:3] for row in table.rows] == [
        ("broken", "", ""),
        ("net50", "B×3×224×224", "25,557,032"),
        ("net101", "B×3×224×224", "25,557,032"),
    ]
    assert table.rows[1].symbol in table.symbols
    assert "broken could not be traced." in table.notes
    for sort in ("size", "-size"):
        assert zoo_table(models, sort=sort).rows[-1].cells[0] == "broken"
    assert format_table(table, "csv").startswith("Model,Input,Parameters,FLOPs,FLOPs per sample,")


@pytest.mark.parametrize(
    ("targets", "names"),
    [
        (["a.b.Net(w=0.5)", "a.b.Net(w=1.5)"], ["Net(w=0.5)", "Net(w=1.5)"]),
        (["a.b.Net", "a.c.Net"], ["b.Net", "c.Net"]),
        (["timm.create_model('vit')", "timm.create_model('beit')"], ["vit", "beit"]),
        (["a.Net"], ["Net"]),
    ],
)
def test_short_names_still_tell_models_apart(targets, names):
    assert [row.cells[0] for row in zoo_table([(t, None) for t in targets]).rows] == names


def test_active_parameters_and_the_cache_are_columns():
    sizes = {"hidden_size": 32, "intermediate_size": 16, "num_hidden_layers": 2, "vocab_size": 50}
    config = transformers.MixtralConfig(**sizes, num_attention_heads=4, num_key_value_heads=2)
    graph = trace(lambda: transformers.MixtralModel(config), input="int64[B,T]").graph
    table = zoo_table([("m", graph), ("r", stored("resnet50").graph)], ("active", "cache"))
    idle = 2 * 6 * 3 * 32 * 16
    assert [row.cells for row in table.rows] == [
        ("m", f"{graph.parameters - idle:,}", f"{2 * 2 * 16 * 2} bytes"),
        ("r", "25,557,032", ""),
    ]
    assert "16 bits" in " ".join(table.notes)


@pytest.mark.parametrize("start", [*"=+-@\t\r\n＝＋－＠", " =", "-1"])
def test_csv_keeps_text_that_a_spreadsheet_would_evaluate_as_text(start):
    text = f"{start}1+1"
    printed = variants_table({text: stored("resnet50")}, "csv")
    name, _, parameters, *_ = list(csv.reader(io.StringIO(printed)))[1]
    assert (name, parameters) == (f"'{text}" if start.strip() else " 1+1", "25557032")


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_quantized_weights_count_in_their_layers():
    model = nn.Sequential(nn.Linear(16, 32), nn.Dropout(), nn.Linear(32, 4)).eval()
    table = rows(trace(torch.ao.quantization.quantize_dynamic(model), input="2,16"))
    assert [row["Parameters"] for row in table] == ["544", "132", "676"]


@pytest.mark.parametrize("depth", ["auto", "all"])
@pytest.mark.parametrize(("start", "remark"), [(4, "(counted elsewhere)"), (3, "(shared)")])
def test_a_row_is_shared_only_if_it_reads_the_same_elements(start, remark, depth):
    def run(m, x):
        return m.norm(x @ m.flat[:4]) @ m.flat[start : start + 4]

    model = Function(run, norm=nn.LayerNorm(4))
    model.flat = nn.Parameter(torch.ones(8, 4))
    types = [row["Type"] for row in rows(trace(model, input="B,4"), depth=depth)]
    assert sum(each.endswith(remark) for each in types) == 1
