"""Whatever holds a model's tensors comes back as it went in, and names them as its users do."""

import abc
import dataclasses
import types

import numpy as np
import pytest
import torch

from tests.tracing.graphs import Layers, feeding, rows, traced


class Fields:
    def __init__(self, **fields):
        self.__dict__.update(fields)


class Slotted:
    __slots__ = ("later", "x")

    def __init__(self, x):
        self.x = x


class Stored:
    """Keeps its fields in a private store, as torch_geometric's Data does."""

    def __init__(self, **fields):
        self.__dict__["_store"] = fields

    def __getattr__(self, name):
        try:
            return self.__dict__["_store"][name]
        except KeyError:
            raise AttributeError(name) from None

    def __setattr__(self, name, value):
        self._store[name] = value


class Guarded:
    def __init__(self, x):
        self._x = x

    @property
    def x(self):
        return self._x

    @x.setter
    def x(self, value):
        self._x = value


class Mirrored(dict):
    """Keeps each field twice, as an item and as an attribute."""

    def __init__(self, x):
        self.x = x

    def __setattr__(self, name, value):
        self[name] = self.__dict__[name] = value


KINDS = [
    abc.ABCMeta("Batch", (Fields,), {}),
    types.new_class("Made", (Stored,)),
    dataclasses.make_dataclass("Tight", ["x"], slots=True),
    Slotted,
    Stored,
    Guarded,
    Mirrored,
]


def names(graph, kind):
    return [node.name for node in graph.nodes if node.kind == kind]


def assign(m, data):
    data.x = m.a(data.x)
    return data


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_a_container_is_restored_and_its_tensors_have_their_public_names(kind):
    class Net(Layers):
        def forward(self, data):
            return assign(self, data)

    x = rows()
    data = kind(x=x)
    graph = traced(Net(None), data)
    assert data.x is x
    assert (names(graph, "input"), names(graph, "output")) == (["data.x"], ["x"])
    assert feeding(graph) == "a"


def test_a_slot_that_the_model_fills_is_empty_again():
    data = Slotted(rows())
    traced(Layers(lambda m, data: setattr(data, "later", data.x) or m.a(data.x)), data)
    assert not hasattr(data, "later")


def test_a_deeply_nested_object_is_restored():
    x = rows()
    data = inner = Fields(x=x)
    for _ in range(8):
        data = Fields(inner=data)
    graph = traced(Layers(lambda m, _: assign(m, inner).x), data)
    assert inner.x is x and len(names(graph, "input")) == 1


def test_a_tensor_that_objects_hold_twice_is_listed_once_under_its_public_name():
    x = rows()
    data = Fields(_cache=x, x=x)
    graph = traced(Layers(lambda m, a, b: Fields(_raw=(y := m.a(a.x)), y=y)), data, Fields(same=x))
    assert (names(graph, "input"), names(graph, "output")) == (["input.0.x"], ["y"])


def test_an_array_that_the_model_changes_in_place_is_restored():
    array = np.ones((3, 4), np.float32)
    traced(Layers(lambda m, array: m.a(torch.from_numpy(array).mul_(2))), array)
    assert (array == 1).all()
