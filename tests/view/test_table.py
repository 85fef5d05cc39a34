import csv

import pytest
from torch import nn

from sphinx_modelgraph import ModelGraphError, trace, variants_table
from tests.models import Function, Stages, Tied, hostile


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
