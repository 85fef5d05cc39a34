"""Targets and bodies, and what is said about those that are wrong."""

import sys

import pytest

from sphinx_modelgraph.errors import NotAModelError, RequestError, TraceError
from sphinx_modelgraph.graph import to_json
from sphinx_modelgraph.request import make_request, parse_options
from sphinx_modelgraph.tracing import find_targets, is_model, trace_request
from tests.tracing.graphs import shapes, traced, traced_body

NETS = """\
import sys
from torch import nn

class Config:
    def __init__(self, width=2):
        self.width = width

class Net(nn.Module):
    def __init__(self, config=Config()):
        super().__init__()
        self.head = nn.Linear(4, config.width)

    def forward(self, x):
        return self.head(x)

class Wide(Net):
    def __init__(self, width):
        super().__init__(Config(width))

class Broken(Net):
    def forward(self, x):
        raise ValueError("no <luck>")

class Quitter(Net):
    def forward(self, x):
        sys.exit(3)

class Unbuildable(Net):
    def __init__(self):
        1 / 0

def net10() -> Net:
    return Wide(10)

def net9():
    return Wide(9)

def net_count() -> int:
    return 2

shared = Wide(5)
"""


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    for name, text in {"__init__": "", "nets": NETS, "faulty": "import no_such_thing"}.items():
        (tmp_path / "shop" / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in ("shop", "shop.nets"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("target", "width"),
    [
        ("shop.nets.Net", 2),
        ("shop.nets:Net", 2),
        ("shop.nets.Wide(width=3)", 3),
        ("shop.nets.Net(shop.nets.Config(7))", 7),
        ("shop.nets.net9", 9),
        ("shop.nets.shared", 5),
        ("shop.nets.shared.head", 5),
    ],
)
def test_a_target_is_a_class_a_factory_or_an_instance(target, width):
    assert shapes(traced(target, input="1,4")) == [(1, width)]


def test_a_module_is_found_behind_a_function_of_its_name(tmp_path):
    (tmp_path / "shop" / "__init__.py").write_text("from shop.nets import net9 as nets")
    assert shapes(traced("shop.nets.net10", input="1,4")) == [(1, 10)]


def test_a_trace_names_its_code_and_holds_no_local_path(tmp_path):
    request = make_request(parse_options({"input": "1,4"}), target="Net", scope="shop.nets")
    found = trace_request(request)
    assert '"source":"shop/nets.py:14"' in to_json(found)
    assert str(tmp_path) not in to_json(found)


def test_a_class_that_belongs_to_no_python_module_is_traced():
    names = {}
    exec(NETS, names)
    assert shapes(traced(names["Net"], input="1,4")) == [(1, 2)]


def test_a_body_sets_the_model_and_its_arguments():
    body = "import torch\nfrom shop.nets import Wide\nmodel = Wide(3)\n"
    assert shapes(traced_body(body, input="1,4")) == [(1, 3)]
    assert shapes(traced_body(body + "args = torch.rand(6, 4)")) == [(6, 3)]
    assert shapes(traced_body(body + "kwargs = {'x': torch.rand(7, 4)}")) == [(7, 3)]


@pytest.mark.parametrize(
    ("target", "kind", "words"),
    [
        ("shop.nets.Nett", RequestError, "Did you mean 'Net'"),
        ("shop.net.Net", RequestError, "Did you mean 'nets'"),
        ("shopp.nets.Net", RequestError, "Did you mean 'shop'"),
        ("shop.nets.Wide", RequestError, r"(?s)needs the argument width.*Wide\(width=...\)"),
        ("shop.nets.Wide(widht=3)", RequestError, "Did you mean 'width'"),
        ("shop.nets.shared()", RequestError, "is an instance"),
        ("shop.nets", NotAModelError, "such as shop.nets.Net"),
        ("shop.nets.Config", NotAModelError, "not a subclass"),
        ("shop.nets.net_count", NotAModelError, "returns an object of type int"),
        ("shop.faulty.Net", TraceError, "no_such_thing"),
        ("shop.nets.Unbuildable", TraceError, r"ZeroDivisionError.*\n  at shop/nets.py:\d+: 1 / 0"),
        ("shop.nets.Broken", TraceError, r"no <luck>.\n  at shop/nets.py:22"),
        ("shop.nets.Quitter", TraceError, r"sys.exit\(3\)"),
    ],
)
@pytest.mark.parametrize("tracer", ["eager", "fx", "autograd"])
def test_a_bad_target_gets_its_cause(target, kind, words, tracer):
    with pytest.raises(kind, match=words):
        traced(target, input="1,4", tracer=tracer)


@pytest.mark.parametrize("tracer", ["eager", "fx", "autograd"])
def test_a_wrong_shape_names_the_layer_what_it_got_and_the_line(tracer):
    with pytest.raises(TraceError) as raised:
        traced("shop.nets.Net", input="1,5", tracer=tracer)
    for part in ("in head, Linear(", "float32[1,5]", "shop/nets.py:14: return self.head(x)"):
        assert part in str(raised.value)


@pytest.mark.parametrize("tracer", ["eager", "fx", "autograd"])
def test_inputs_that_do_not_fit_the_signature_are_told_what_it_takes(tracer):
    with pytest.raises(TraceError, match=r"does not fit Net.forward.*It takes \(x\)"):
        traced("shop.nets.Net", input="1,4; 1,4", tracer=tracer)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("model = (", "cannot be read"),
        ("modl = 1", "must set `model`.*'modl'"),
        ("model = 1", "not a torch.nn.Module"),
        ("import torch\nmodel = torch.nn.ReLU()\nkwargs = [1]", "must be a dict"),
    ],
)
def test_a_bad_body_gets_its_cause(body, words):
    with pytest.raises(RequestError, match=words):
        traced_body(body, input="1,4")


def test_a_pattern_finds_models_in_natural_order():
    assert find_targets("shop.nets.net*") == ["shop.nets.net9", "shop.nets.net10"]
    assert find_targets("W*", "shop.nets") == ["shop.nets.Wide"]
    with pytest.raises(RequestError, match="No model class or factory matches"):
        find_targets("shop.nets.Conf*")


def test_models_are_told_from_other_things_without_a_call():
    names = ["Net", "Unbuildable", "net9", "net10", "shared", "Config", "net_count", "sys"]
    assert [name for name in names if is_model(name, "shop.nets")] == names[:5]
