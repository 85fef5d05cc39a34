import pytest
import torch
from torch import nn

from sphinx_modelgraph import trace
from sphinx_modelgraph.graph.arguments import UNKNOWN, Operand
from sphinx_modelgraph.program import Origin, Program
from sphinx_modelgraph.program.elements import elements_of
from sphinx_modelgraph.program.evaluation import evaluate, random_inputs
from sphinx_modelgraph.program.factors import COPIES, factors_of
from sphinx_modelgraph.program.regions import Cutter
from sphinx_modelgraph.program.shrinking import shrunk
from sphinx_modelgraph.program.steps import Opaque, Term
from tests.program.agreement import graph_of
from tests.stored import stored


def last_step(function):
    program = Program(graph_of(function))
    return program.steps[program.operands[program.outputs[0]][0][0]]


@pytest.mark.parametrize(
    "spellings",
    [
        [lambda x, y: x + y, lambda x, y: torch.add(x, y), lambda x, y: x.clone().add_(y)],
        [lambda x, y: 1 - x, lambda x, y: torch.rsub(x, 1), lambda x, y: torch.sub(1, x)],
        [lambda x, y: x @ y.mT, lambda x, y: torch.bmm(x, y.mT), lambda x, y: x.matmul(y.mT)],
        [lambda x, y: x.sum(-1), lambda x, y: torch.sum(x, dim=2), lambda x, y: x.sum(axis=[-1])],
    ],
)
def test_spellings_of_one_computation_give_one_step(spellings):
    assert len({last_step(function) for function in spellings}) == 1


def test_a_number_that_was_read_from_a_tensor_is_unknown():
    assert last_step(lambda x, y: x * y.sum().item()).term == Term("mul", (Operand(0), UNKNOWN))


def test_an_argument_that_no_reader_knows_makes_the_step_opaque():
    step = last_step(lambda x, y: x.index_add(0, torch.arange(3), y, alpha=2))
    assert step == Opaque(name="index_add", kind="scatter")


class Sources(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(12, 4))
        self.register_buffer("two", torch.tensor(2.0))

    def forward(self, x, ids):
        q, k, _ = self.weight.chunk(3)
        rows = self.weight.T[:, 2:6].T
        return x.abs(), self.weight[ids], torch.randn(2), (self.two * 8).sqrt(), q, k, rows


@pytest.fixture(scope="module")
def sources():
    program = Program(trace(Sources(), (torch.ones(2), torch.tensor([1]))).graph)
    return program, [program.operands[op][0] for op in program.outputs]


@pytest.mark.filterwarnings("ignore")
def test_origins_tell_what_a_tensor_was_made_from(sources):
    program, results = sources
    expected = [Origin.REAL, Origin.WEIGHT | Origin.INDICES, Origin.NOISE, Origin.STORED]
    assert [program.origins[op] for op, _ in results[:4]] == expected


def test_a_constant_is_worked_out_from_a_stored_number(sources):
    program, results = sources
    noise, stored = map(Cutter(program).known, results[2:4])
    assert noise is None
    assert stored.values == 4


def test_slices_of_a_weight_overlap_only_if_they_share_elements(sources):
    program, results = sources
    q, k, rows = (elements_of(program, result) for result in results[4:])
    assert (q.overlaps(k), q.overlaps(rows), k.overlaps(rows)) == (False, True, True)


def test_an_axis_is_followed_through_a_split_a_copy_and_a_merge():
    def function(x, y):
        return x.view(3, 4, 2, 1, 3).expand(3, 4, 2, 5, 3).permute(0, 2, 3, 1, 4).reshape(30, 4, 3)

    program = Program(graph_of(function))
    axes = factors_of(program, program.operands[program.outputs[0]][0], lambda op: True)
    batch, tokens, features = (((0, 0), axis) for axis in range(3))
    assert axes == [((batch, 3), (features, 2), (COPIES, 5)), ((tokens, 4),), ((features, 3),)]


def test_equal_blocks_give_one_region_that_runs_on_a_few_rows():
    program = Program(stored("llama_405b").graph)
    cutter, regions = Cutter(program), set()
    for squares in program.named("pow"):
        ops, source = range(squares, squares + 5), program.operands[squares][0]
        regions.add(cutter.cut(ops, [source], [(ops[-1], 0)]).region)
    (region,) = regions
    small = shrunk(region)
    (normed,) = evaluate(small, random_inputs(small))
    assert normed.shape == (2, 2, 16384)
    assert (normed**2).mean(-1) == pytest.approx(1, rel=1e-4)
