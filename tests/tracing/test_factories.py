"""Which functions a glob calls, and which downloads are turned off on the way to a constructor."""

import copy
import functools
import shutil

import pytest
import torch
from torch import nn

from sphinx_modelgraph.tracing.protection.factories import builds_module
from tests.tracing.graphs import traced


class Net(nn.Linear):
    def __init__(self, width=2, pretrained=True):
        super().__init__(4, width)
        assert not pretrained, "It would download."

    @classmethod
    def from_width(cls, width):
        return cls(width)


KINDS = {"net": Net}


def register_model(function):
    return function


def logged(function):
    return lambda *args, **kwargs: function(*args, **kwargs)


def build(kind, **kwargs):
    model = kind(**kwargs)
    if kwargs:
        model = model.eval()
    return model


def small(**kwargs):
    return Net(width=1, **kwargs)


def annotated() -> "nn.Module | None": ...


@register_model
def registered(): ...


def imports_it():
    from torch.nn import Tanh as Layer

    return Layer()


def unpacks():
    model, _ = pair()
    return model


def pair():
    return Net(), 3


def saves(path="best.pt"):
    return torch.save(Net().state_dict(), path)


def clears(folder="checkpoints"):
    shutil.rmtree(folder)


def evaluates():
    return Net()(torch.ones(4))


def yields():
    yield Net()


def recurses():
    return recurses()


def passes_on(model):
    return model


FACTORIES = [
    *(small, annotated, registered, imports_it, unpacks, logged(small), Net.from_width),
    functools.partial(build, Net),
    functools.cache(small),
    lambda: build(Net),
    lambda name="net": KINDS[name](),
    lambda: torch.compile(copy.deepcopy(small())),
    lambda wide=False: small() if wide else None,
]


@pytest.mark.parametrize("function", FACTORIES)
def test_a_factory_is_seen_without_a_call(function):
    assert builds_module(function)


@pytest.mark.parametrize(
    "function", [saves, clears, evaluates, yields, recurses, passes_on, pair, logged(clears), print]
)
def test_nothing_else_is_taken_for_one(function):
    assert not builds_module(function)


def smaller(**options):
    return small(**options)


def asks(**kwargs):
    return Net(pretrained=kwargs.pop("pretrained", True))


class Wrapper(nn.Sequential):
    def __init__(self, **kwargs):
        super().__init__(smaller(**kwargs))


@pytest.mark.parametrize("factory", [small, smaller, asks, Wrapper, functools.partial(smaller)])
def test_a_download_is_turned_off_through_kwargs(factory):
    assert traced(factory, input="1,4").worked_out["arguments"] == "pretrained=False"


def test_a_keyword_that_the_factory_sets_itself_is_left_alone():
    def fixed(**kwargs):
        return Net(pretrained=False, **kwargs)

    assert traced(fixed, input="1,4").worked_out == {}
