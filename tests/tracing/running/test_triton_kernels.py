"""Triton kernels, on a machine that need have no GPU."""

import pytest
import torch
from torch import nn

from sphinx_modelgraph import trace

if torch.__version__ < "2.6":
    pytest.skip("The oldest torch is installed without Triton.", allow_module_level=True)

import triton
import triton.language as tl


@triton.jit
def put(pointer, values):
    tl.store(pointer, values)


@triton.autotune([triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 32})], key=["width"])
@triton.jit
def softmax(source, rows, scale, target, sums, width, BLOCK: tl.constexpr):
    row, places = tl.load(rows + tl.program_id(0)), tl.arange(0, BLOCK)
    reading, writing = source + row * width, target + row * width
    values = tl.exp(tl.load(reading + places)) * tl.load(scale + places)
    put(writing + places, values / tl.sum(values))
    tl.atomic_add(sums + row, tl.sum(values))


def launched(x, scale):
    y, sums = torch.empty_like(x), x.new_zeros(len(x))
    softmax[lambda meta: (len(x),)](x, torch.arange(len(x)), scale, y, sums=sums, width=x.shape[1])
    return y


class Wrapped(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        assert x.is_cuda
        with torch.cuda.device(x.device):
            return launched(x, scale)


class Net(nn.Module):
    def __init__(self, launch):
        super().__init__()
        self.first, self.second = nn.Linear(8, 16), nn.Linear(16, 4)
        self.scale, self.launch = nn.Parameter(torch.ones(16)), launch

    def forward(self, x):
        h = self.first(x)
        return self.second(self.launch(h, self.scale)), h.relu()


@pytest.mark.parametrize("launch", [launched, Wrapped.apply])
def test_a_kernel_is_one_operation_between_what_it_reads_and_what_uses_its_stores(launch):
    graph = trace(Net(launch), input="B,8").graph
    nodes = {node.id: node for node in graph.nodes}
    (kernel,) = (node for node in graph.nodes if node.op == "triton_softmax")
    sources = {
        nodes[e.source].name or nodes[e.source].module for e in graph.edges if e.target == kernel.id
    }
    users = {nodes[e.target].module for e in graph.edges if e.source == kernel.id}
    assert {"first", "scale"} <= sources
    assert users == {"second"}
    assert [result.axes for result in kernel.outputs] == [("B", "16"), ("B",)]
    assert kernel.flops is None
    assert not graph.notes


def test_triton_is_left_as_it_was():
    before = vars(triton.runtime.KernelInterface)["__getitem__"]
    trace(Net(launched), input="2,8")
    assert vars(triton.runtime.KernelInterface)["__getitem__"] is before
    assert not torch.zeros(1).is_cuda
