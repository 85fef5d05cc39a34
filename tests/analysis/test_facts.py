"""Real models: published figures, any names, and traces that are old, bare or damaged."""

import random
from pathlib import Path

import pytest
from msgspec.structs import replace

from sphinx_modelgraph import Trace, trace
from sphinx_modelgraph.graph import to_json
from tests.analysis.nameless import Found, Thing, found_in, linears
from tests.stored import stored

MODELS = ["mixtral", "deepseek_v3", "qwen3_next", "gemma3", "swin_t", "transformer"]


def language_model(name, settings=""):
    target = f"transformers.{name}ForCausalLM(transformers.{name}Config({settings}))"
    return trace(target, input="int64[2,16]").facts()


def of_kind(facts, kind):
    return [entry for entry in facts["mechanisms"] if entry["kind"] == kind]


def test_mixtral_has_its_published_active_parameters():
    facts = language_model("Mixtral")
    assert (facts["parameters"], facts["active_parameters"]) == (46_702_792_704, 12_879_925_248)
    attention, experts = facts["mechanisms"][:2]
    assert attention.items() >= {"module": "model.layers.0.self_attn", "kv_heads": 8}.items()
    assert experts.items() >= {"module": "model.layers.0.mlp", "experts": 8, "active": 2}.items()


def test_deepseek_v3_uses_37_billion_parameters_and_caches_its_latent():
    facts = language_model("DeepseekV3")
    assert facts["active_parameters"] // 10**9 == 37
    assert facts["cache_per_token"] == 61 * (512 + 64)
    assert [len(of_kind(facts, kind)) for kind in ("gated_mlp", "experts")] == [3, 58]


def test_llama_3_caches_128_kib_a_token_at_16_bits():
    facts = language_model("Llama", "intermediate_size=14336, num_key_value_heads=8")
    assert 2 * facts["cache_per_token"] == 128 * 1024
    assert facts["active_parameters"] == facts["parameters"]


def test_a_plain_cnn_has_no_mechanisms_and_no_cache():
    facts = stored("resnet50").facts()
    assert (facts["mechanisms"], facts["cache_per_token"]) == ([], None)


def test_gemma_3_has_five_local_layers_for_each_global_one():
    windows = [entry["window"] for entry in of_kind(stored("gemma3").facts(), "attention")]
    assert windows[:12] == [*[4096] * 5, None] * 2


def test_a_trace_without_the_facts_of_masks_says_nothing_of_windows():
    graph = stored("gemma3").graph
    old = replace(graph, revision=0, nodes=tuple(replace(node, facts={}) for node in graph.nodes))
    entries = of_kind(Trace.from_json(to_json(old)).facts(), "attention")
    assert {(entry["heads"], "window" in entry) for entry in entries} == {(8, False)}


def test_recurrent_mixers_are_told_apart():
    delta = of_kind(stored("qwen3_next").facts(), "recurrence")[0]
    (scan,) = of_kind(language_model("Mamba", "num_hidden_layers=1"), "recurrence")
    assert (delta["rule"], delta["heads"], delta["state"]) == ("delta", 32, [128, 128])
    assert (scan["rule"], scan["width"], scan["state"]) == ("state_space", 1536, [16])


def renamed(graph):
    """The graph as it would be had every class, attribute, function and output another name."""
    words = {}

    def path(text):
        name, mark, number = text.partition("#")
        parts = (words.setdefault(part, f"n{len(words)}") for part in name.split(".") if part)
        return ".".join(parts) + mark + number

    def module(old):
        is_torch = old.symbol.startswith("torch.nn.")
        weights = tuple(replace(each, name=path(each.name)) for each in old.weights)
        kept = {} if is_torch else {"type": "Thing", "symbol": "", "settings": "", "facts": {}}
        return replace(old, path=path(old.path), weights=weights, **kept)

    def node(old):
        facts = {key: value for key, value in old.facts.items() if key != "window"}
        names = {"module": path(old.module), "call": old.call and path(old.call)}
        return replace(old, name=path(old.name), via=(), facts=facts, **names)

    calls = (
        replace(
            old, id=path(old.id), module=path(old.module), parent=old.parent and path(old.parent)
        )
        for old in graph.calls
    )
    modules, nodes = tuple(map(module, graph.modules)), tuple(map(node, graph.nodes))
    return replace(graph, modules=modules, nodes=nodes, calls=tuple(calls), symbols={})


@pytest.mark.parametrize("name", MODELS)
def test_renaming_everything_loses_no_mechanism(name):
    graph = stored(name).graph
    named, nameless = Found(graph), Found(renamed(graph))
    assert named.all
    assert [(m.title, m.ops) for m in nameless.all] == [(m.title, m.ops) for m in named.all]
    for key in ("active_parameters", "cache_per_token"):
        assert nameless.facts[key] == named.facts[key]


def damaged(graph, chance):
    """The start of a graph, with some edges, shapes and arguments lost or mixed up."""
    nodes = list(graph.nodes[:450])
    for at in chance.sample(range(len(nodes)), 25):
        other = chance.choice(nodes)
        changes = [{"outputs": ()}, {"outputs": other.outputs}, {"args": other.args}]
        nodes[at] = replace(nodes[at], **chance.choice([*changes, {"op": other.op}]))
    ids = {node.id for node in nodes}
    edges = [edge for edge in graph.edges if edge.target in ids and chance.random() > 0.02]
    return replace(graph, nodes=tuple(nodes), edges=tuple(edges), notes=())


@pytest.mark.parametrize("name", MODELS)
def test_a_damaged_trace_still_gives_nested_mechanisms(name):
    chance = random.Random(name)
    found = [Found(damaged(stored(name).graph, chance), strict=False) for _ in range(20)]
    assert any(each.all for each in found)


def test_the_first_stored_format_gives_facts():
    loaded = Trace.load(Path(__file__).parents[1] / "graph" / "format_1.json")
    assert loaded.facts()["parameters"] == loaded.graph.parameters


def test_an_autograd_trace_has_no_mechanisms():
    model = Thing(lambda m, x: m.b(m.a(x).relu()), **linears("ab"))
    assert found_in(model).kinds == ["mlp"]
    assert found_in(model, tracer="autograd").kinds == []


def test_transformers_generate_is_one_loop_of_causal_layers():
    config = (
        "hidden_size=32, intermediate_size=64, num_hidden_layers=2, num_attention_heads=4, "
        "num_key_value_heads=2, vocab_size=100, sliding_window=64"
    )
    target = f"transformers.MistralForCausalLM(transformers.MistralConfig({config}))"
    given = "int64[2,6], max_new_tokens=5, min_new_tokens=5"
    facts = trace(target, input=given, method="generate").facts()
    assert [entry["steps"] for entry in of_kind(facts, "loop")] == [5]
    said = [(e["kv_heads"], e["causal"], e["window"]) for e in of_kind(facts, "attention")]
    assert said == [(2, True, 64)] * 10
