"""After a trace, the process computes what it would have computed without it."""

import importlib
import os
import sys
from pathlib import Path
from textwrap import dedent, indent

import pytest
import torch
from torch import nn

from sphinx_modelgraph.errors import TraceError
from tests.tracing.graphs import traced

MODULE = """
import functools, itertools, random
import numpy as np
import torch
from torch import nn
import {helper} as helper

{setup}

class Net(nn.Module):
    table, count = None, 0
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(8, 8)
        self.extra = 0
{init}
    def forward(self, x):
{forward}
        return self.fc(x) + self.extra
"""
HELPER = """
import torch
CACHE, WEIGHT = {}, None
def kept(key, tensor): return CACHE.setdefault(key, tensor)
def first(tensor):
    global WEIGHT
    if WEIGHT is None: WEIGHT = tensor
    return WEIGHT
"""
ONES = "torch.empty(4, 8).fill_(1)"
#: What stands in the module, in the constructor and in `forward`.
WAYS = {
    "dict": ("D = {}", "", "x = x @ D.setdefault('w', self.fc.weight.t().contiguous())"),
    "global": ("T = None", f"global T\nT = {ONES} if T is None else T", "x = x + T[0]"),
    "class_attribute": ("", f"if Net.table is None: Net.table = {ONES}", "x = x + self.table[0]"),
    "class_counter": ("", "Net.count += 1; self.extra = Net.count", ""),
    "itertools_count": ("IDS = itertools.count(3)", "self.extra = next(IDS)", ""),
    "flag": ("FIRST = True", "", "global FIRST\nx = x * (2 if FIRST else 3); FIRST = False"),
    "closure": (
        "def keeper():\n    kept = None\n    def keep(t):\n        nonlocal kept\n"
        "        kept = t if kept is None else kept\n        return kept\n    return keep\n"
        "keep = keeper()",
        "",
        "x = x + keep(self.fc.bias * 2)",
    ),
    "default": ("def keep(t, kept=[]): kept.append(t); return kept[0]", "", "x = keep(x)"),
    "lru_cache": (f"@functools.lru_cache\ndef table(): return {ONES}", "", "x = x + table()[0]"),
    "cached_layer": (
        "@functools.cache\ndef layer(): return nn.Linear(8, 8)",
        "self.shared = layer()",
        "x = self.shared(x)",
    ),
    "object": (
        "class Box: t = None\nBOX = Box()",
        "",
        "BOX.t = x if BOX.t is None else BOX.t\nx = BOX.t",
    ),
    "other_module": ("", "", "x = x + helper.kept('b', self.fc.bias + 1)"),
    "other_global": ("", f"self.extra = helper.first({ONES})[0]", ""),
    "tensor_written": ("STEP = torch.zeros(8)", "STEP.add_(1)", "x = x + STEP.add_(1)"),
    "array_written": ("A = np.zeros(1)", "", "A[0] += 1; x = x + float(A[0])"),
    "own_generators": (
        "R, G, T = random.Random(1), np.random.default_rng(1), torch.Generator().manual_seed(1)",
        "self.extra = R.random() + G.random()",
        "x = x + torch.rand(8, generator=T)",
    ),
    "global_layer": (
        "torch.manual_seed(0); NORM = nn.BatchNorm1d(8)",
        "nn.init.constant_(NORM.bias, float(NORM.bias.detach()[0]) + 1)",
        "x = NORM(x) + NORM.running_mean",
    ),
    "needs_weights": (
        f"@functools.lru_cache\ndef table(): return {ONES}",
        "self.extra = table()[0]",
        "x = x if self.extra.sum() == 8 else x[:, :1]",
    ),
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports a new copy of a model's module, with a helper module that may be installed."""
    (tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    before = set(sys.modules)

    def load(name, setup="", init="", forward="", installed=False):
        parts = {"init": indent(init, " " * 8), "forward": indent(forward, " " * 8)}
        text = MODULE.format(helper=f"{name}_helper", setup=dedent(setup), **parts)
        folder = tmp_path / ("site-packages" if installed else "")
        (folder / f"{name}.py").write_text(text)
        (folder / f"{name}_helper.py").write_text(HELPER)
        importlib.invalidate_caches()
        return importlib.import_module(name)

    yield load
    for name in set(sys.modules) - before:
        if str(tmp_path) in str(vars(sys.modules[name]).get("__file__")):
            del sys.modules[name]


def computed(module):
    torch.manual_seed(0)
    return module.Net()(torch.rand(2, 8))


@pytest.mark.parametrize("way", WAYS)
def test_a_later_real_call_gives_what_it_would_have(load, way):
    untouched, used = (load(name, *WAYS[way]) for name in ("untouched", "used"))
    traced(used.Net, input="B,8")
    assert torch.equal(computed(used), computed(untouched))


@pytest.mark.parametrize(
    "way", ["dict", "global", "class_attribute", "class_counter", "other_module"]
)
def test_that_holds_for_an_installed_library(load, way):
    untouched, used = (load(name, *WAYS[way], installed=True) for name in ("untouched", "used"))
    traced(used.Net, input="B,8")
    assert torch.equal(computed(used), computed(untouched))


@pytest.mark.parametrize("tracer", ["eager", "fx", "autograd"])
def test_a_failed_trace_of_an_instance_leaves_nothing_either(load, tracer):
    module = load("used", "D = {}", "", "D['w'] = self.fc.weight * 2\n1 / 0")
    with pytest.raises(TraceError, match="ZeroDivisionError"):
        traced(module.Net(), input="2,8", tracer=tracer)
    assert module.D == {}


def test_a_cache_keeps_the_entries_that_the_caller_made(load):
    setup = "@functools.lru_cache(2)\ndef noise(n): return torch.randn(n)"
    module = load("used", setup, "", "x = x + noise(8)")
    mine = module.noise(3)
    traced(module.Net, input="2,8")
    assert module.noise(3) is mine and module.noise.cache_info().currsize == 1
    assert [len(module.noise(n)) for n in (8, 4, 5, 6, 8)] == [8, 4, 5, 6, 8]


def test_what_an_import_registers_stays_and_its_cache_does_not(load, tmp_path):
    plugin = "from used import KINDS\nKINDS['late'] = int\nCACHE = {}"
    (tmp_path / "plugin.py").write_text(plugin)
    module = load(
        "used", "KINDS = {}", "import plugin; KINDS['late']", "import plugin; plugin.CACHE[0] = x"
    )
    traced(module.Net, input="B,8")
    assert ({"late": int}, {}) == (module.KINDS, sys.modules["plugin"].CACHE)


def test_a_library_does_not_set_itself_up_twice(load):
    setup = "import os\nREADY = False\ndef ready():\n    global READY\n    READY = True"
    module = load("used", setup, "ready()", installed=True)
    traced(module.Net, input="2,8")
    assert module.READY


def test_a_setting_that_the_project_changes_in_a_library_comes_back(load):
    setter = "FUSED = False\ndef set_fused(on):\n    global FUSED\n    FUSED = on"
    library = load("library", setter, installed=True)
    traced(load("used", "import library", "library.set_fused(True)").Net, input="2,8")
    assert library.FUSED is False


def test_the_settings_of_the_process_come_back(tmp_path):
    def settings():
        flags = torch.get_float32_matmul_precision(), torch.backends.cudnn.benchmark
        return (
            flags,
            Path.cwd(),
            dict(os.environ),
            torch.get_default_dtype(),
            nn.Tanh()(torch.ones(1)),
        )

    def meddling():
        torch.set_float32_matmul_precision("medium")
        torch.backends.cudnn.benchmark = True
        torch.set_default_dtype(torch.float64)
        nn.modules.module.register_module_forward_hook(lambda module, args, out: out * 2)
        os.environ["MEDDLED"] = "1"
        os.chdir(tmp_path)
        return nn.Linear(8, 8)

    before = settings()
    traced(meddling, input="2,8")
    assert settings() == before


class Sharded(nn.Linear):
    def __init__(self, gathers=True):
        super().__init__(64, 64)
        self.kept, self.gathers = self.weight.detach().clone(), gathers
        self.weight.untyped_storage().resize_(0)

    def forward(self, x):
        self.weight.untyped_storage().resize_(self.kept.nbytes if self.gathers else 0)
        with torch.no_grad():
            self.weight.copy_(self.kept)
        y = super().forward(x)
        self.weight.untyped_storage().resize_(0)
        return y


@pytest.mark.parametrize("tracer", ["eager", "autograd"])
def test_a_model_whose_storage_is_freed_is_traced_and_stays_so(tracer):
    model, x = Sharded(), torch.rand(2, 64)
    expected = model(x)
    assert traced(model, input="B,64", tracer=tracer).parameters == 64 * 65
    assert model.weight.untyped_storage().nbytes() == 0 and torch.equal(model(x), expected)


def test_a_model_that_reads_freed_storage_is_refused_in_words():
    with pytest.raises(TraceError, match="storage has been freed"):
        traced(Sharded(gathers=False), input="B,64")
