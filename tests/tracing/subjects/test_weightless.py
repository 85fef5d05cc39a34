"""Weights are not allocated, unless the model needs them and they fit."""

import subprocess
import sys

import pytest
import torch
from torch import nn

from sphinx_modelgraph.errors import RequestError, TraceError
from tests.tracing.graphs import Layers, feeding, flows, notes, ops, results, rows, shapes, traced

#: One square layer of this width takes 4 TB.
HUGE = 10**6


class Experts(nn.Module):
    """Sends each token to its best two experts, in the usual loop."""

    def __init__(self, width=HUGE // 10):
        super().__init__()
        self.router = nn.Linear(width, 4)
        self.experts = nn.ModuleList(nn.Linear(width, width) for _ in range(4))

    def forward(self, x):
        weights, chosen = self.router(x).softmax(-1).topk(2)
        result = torch.zeros_like(x)
        for number, expert in enumerate(self.experts):
            token, rank = torch.where(chosen == number)
            if len(token):
                result.index_add_(0, token, expert(x[token]) * weights[token, rank, None])
        return result


def needing_values(width=4):
    return Layers(lambda m, x: m.a(x).nonzero(), big=nn.Linear(width, width))


def loading(width=4, **how):
    model = Layers(lambda m, x: m.a(x), big=nn.Linear(width, width))
    model.a.load_state_dict({"weight": torch.eye(4), "bias": torch.zeros(4)}, **how)
    return model


@pytest.mark.parametrize("tracer", ["eager", "fx", "autograd"])
def test_terabytes_of_weights_are_traced(tracer):
    def make():
        return nn.Sequential(nn.Embedding(HUGE, HUGE), nn.LayerNorm(HUGE), nn.Linear(HUGE, HUGE))

    graph = traced(make, input="int64[2,8]", tracer=tracer)
    assert (graph.device, graph.parameters) == ("meta", 2 * HUGE**2 + 3 * HUGE)
    assert shapes(graph) == [(2, 8, HUGE)]
    assert flows(graph, "input", "0")
    assert flows(graph, "0", "output")


@pytest.mark.parametrize(
    "weight",
    [
        lambda: torch.randn(HUGE, HUGE) * 0.02,
        lambda: torch.zeros(size=(HUGE, HUGE)),
        lambda: torch.full((HUGE, HUGE), 0.5),
        lambda: torch.eye(HUGE),
        lambda: torch.empty(torch.tensor(HUGE), HUGE),
        lambda: torch.normal(0.0, 1.0, (HUGE, HUGE)),
        lambda: torch.ones(HUGE).outer(torch.ones(HUGE)),
        lambda: torch.ones(1, 1).repeat(HUGE, HUGE),
        lambda: torch.ones(1).new_zeros(HUGE, HUGE),
        lambda: nn.init.orthogonal_(torch.empty(HUGE, HUGE)),
        lambda: nn.init.trunc_normal_(torch.empty(HUGE, HUGE)),
        lambda: torch.empty(HUGE, HUGE, device="cuda").half().float(),
    ],
)
def test_no_way_of_making_a_weight_allocates_it(weight):
    graph = traced(
        lambda: Layers(lambda m, x: x @ m.w, w=nn.Parameter(weight())), input=f"1,{HUGE}"
    )
    assert (graph.device, shapes(graph)) == ("meta", [(1, HUGE)])


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of peak memory")
def test_memory_stays_flat_for_an_instance_and_for_a_legacy_constructor():
    code = """if True:
        import resource, torch
        from tests.tracing.graphs import traced
        traced(torch.nn.Linear(4, 4), input="1,4")
        model = torch.nn.Linear(8000, 8000)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        assert traced(model, input="8000,8000").device == "meta"

        def legacy():
            model.weight = torch.nn.Parameter(torch.Tensor(8000, 8000))
            model.reset_parameters()
            return model

        assert traced(legacy, input="1,8000").device == "meta"
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100_000
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_constructor_can_compute_with_small_tensors():
    def make():
        rates = [rate.item() for rate in torch.linspace(0, 0.5, 3)]
        order = torch.empty(3, dtype=torch.long).fill_(1).cumsum(0).tolist()
        return nn.Sequential(*map(nn.Dropout, rates), nn.Linear(HUGE, order[-1] * HUGE))

    graph = traced(make, input=f"1,{HUGE}")
    assert [module.facts["p"] for module in graph.modules[1:4]] == [0, 0.25, 0.5]
    assert shapes(graph) == [(1, 3 * HUGE)]


def test_what_an_import_makes_during_a_build_is_real(tmp_path, monkeypatch):
    (tmp_path / "late_table.py").write_text("import torch\nTABLE = torch.ones(500, 500)\n")
    monkeypatch.syspath_prepend(tmp_path)

    def make():
        import late_table  # noqa: F401

        return nn.Linear(4, 4)

    traced(make, input="1,4")
    assert sys.modules.pop("late_table").TABLE.sum() == 250_000


@pytest.mark.parametrize("make", [needing_values, loading, lambda: loading(assign=True)])
def test_a_model_that_needs_weights_falls_back_to_the_cpu(make):
    graph = traced(make, rows())
    assert (graph.device, feeding(graph)) == ("cpu", "a")


def test_a_checkpoint_meant_for_a_gpu_is_loaded_without_one(tmp_path):
    torch.save(nn.Linear(4, 2).state_dict(), tmp_path / "weights.pt")

    def make():
        model = nn.Linear(4, 2)
        model.load_state_dict(torch.load(tmp_path / "weights.pt", map_location="cuda"))
        return model

    assert shapes(traced(make, rows())) == [(3, 2)]


def test_an_instance_on_the_meta_device_gets_values_when_it_needs_them():
    model = needing_values().to("meta")
    assert traced(model, rows().to("meta")).device == "cpu"
    assert model.a.weight.is_meta


@pytest.mark.parametrize(("make", "reason"), [(needing_values, "nonzero"), (loading, "checkpoint")])
def test_weights_past_the_limit_are_refused_with_advice(make, reason):
    with pytest.raises(TraceError, match=f"{reason}.*4 TB.*limit is 4 GB.*modelgraph_max_memory"):
        traced(lambda: make(HUGE), rows())


def test_a_constructor_that_reads_a_weight_is_stopped_at_the_limit():
    def make():
        nn.Linear(4, 4).weight.tolist()
        return nn.Linear(HUGE, HUGE)

    with pytest.raises(TraceError, match=r"tolist needs real values.*4 TB"):
        traced(make, rows())


def test_the_limit_is_the_callers():
    with pytest.raises(TraceError, match="limit is 100 B"):
        traced(needing_values, rows(), max_memory=100)


def test_a_huge_input_is_refused_only_where_it_needs_values():
    assert shapes(traced(nn.Linear(4, 2), input=f"{HUGE},{HUGE},4")) == [(HUGE, HUGE, 2)]
    with pytest.raises(RequestError, match="memory limit"):
        traced(needing_values, input=f"{HUGE},{HUGE},4")


def test_a_huge_activation_is_refused_where_it_needs_values():
    model = Layers(lambda m, x: (m.a(x).sum().item(), x.repeat(HUGE, HUGE)))
    with pytest.raises(TraceError, match=r"48 TB.*memory limit"):
        traced(model, rows())


@pytest.mark.parametrize("tracer", ["eager", "autograd"])
def test_a_large_mixture_of_experts_stays_weightless(tracer):
    graph = traced(Experts, input=f"8,{HUGE // 10}", tracer=tracer)
    assert (graph.device, shapes(graph)) == ("meta", [(8, HUGE // 10)])
    for path in ("router", *(f"experts.{number}" for number in range(4))):
        assert flows(graph, "input", path)
        assert flows(graph, path, "output")
    assert "shape" in notes(graph)


def test_a_check_for_nan_does_not_stop_a_large_model():
    def forward(m, x):
        h = m.big(x)
        assert torch.isfinite(h).all()
        return h.nan_to_num() if h.isnan().any() else h

    graph = traced(lambda: Layers(forward, big=nn.Linear(HUGE, HUGE)), input=f"2,{HUGE}")
    assert "nan_to_num" not in ops(graph)
    assert (graph.device, notes(graph)) == ("meta", ["branch"])


@pytest.mark.parametrize("tracer", ["eager", "autograd"])
@pytest.mark.parametrize(
    "step",
    [
        lambda x: x.cuda(),
        lambda x: x.to("cuda:1", non_blocking=True),
        lambda x: x.to(device=torch.device("mps")),
        lambda x: x.pin_memory().to(0),
        lambda x: x + torch.zeros(4, device="cuda"),
        lambda x: x + torch.tensor([1.0], device=0),
        lambda x: x + torch.cuda.FloatTensor(4).fill_(0),
        lambda x: x.type(torch.cuda.FloatTensor),
        lambda x: x.type("torch.cuda.FloatTensor"),
        lambda x: (torch.cuda.synchronize(), torch.cuda.empty_cache(), x)[-1],
        lambda x: torch.autocast("cuda")(torch.neg)(x),
    ],
)
def test_code_for_a_gpu_is_traced_without_one(step, tracer):
    def make():
        extra = nn.Linear(4, 4, device="cuda")
        return Layers(lambda m, x: m.extra(m.a(step(x))), extra=extra).cuda().to("cuda")

    graph = traced(make, input="3,4", tracer=tracer)
    assert flows(graph, "input", "extra")
    assert [(result.shape, result.dtype) for result in results(graph)] == [((3, 4), "float32")]
