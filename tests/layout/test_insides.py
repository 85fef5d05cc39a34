"""Every module has a place among a figure's details, and sharing changes no word of them."""

import pytest
import torch
from msgspec.structs import replace
from torch import nn
from torch.nn.functional import interpolate

from sphinx_modelgraph import trace
from sphinx_modelgraph.draw import make_drawing
from sphinx_modelgraph.layout.fitting import insides
from sphinx_modelgraph.layout.fitting.build import build_figure
from sphinx_modelgraph.layout.text.cards import card_of
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.view.explore.details import path_from, whole_path
from sphinx_modelgraph.view.explore.items import Likeness
from tests.stored import stored


class Borrower(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x, sibling):
        return sibling(self.linear(x)) * x


class Odd(nn.Module):
    """Has a wrapper, an idle module, a hidden one, one of its parent's and one that it lends."""

    def __init__(self, shared):
        super().__init__()
        self.wrapper = nn.Sequential(nn.LayerNorm(4))
        self.linear, self.shared = nn.Linear(4, 4), shared
        self.idle, self.dropout = nn.Identity(), nn.Dropout()
        self.borrower, self.lent = Borrower(), nn.Tanh()

    def forward(self, x):
        y = self.idle(self.shared(self.linear(self.wrapper(x))))
        return x + self.dropout(self.borrower(y, self.lent))


@pytest.fixture(scope="module")
def odd():
    shared = nn.ReLU()
    model = nn.Sequential(*(Odd(shared) for _ in range(5)))
    model[3].linear.requires_grad_(False)
    return trace(model, torch.zeros(2, 4)).graph


def modules(details):
    return {path: part for path, part in details.walk() if part.kind == "module"}


def everything_said(figure):
    said = []
    for path, part in figure.details.walk():
        said.append((path, replace(part, layers=(), members=(), inside=None)))
        if part.inside:
            panel = figure.panels[part.inside]
            said += [panel.notes, *(card_of(box, panel.style).lines for box in panel.boxes)]
    return said


@pytest.mark.parametrize(
    "view",
    [
        ViewOptions(),
        ViewOptions(depth=1),
        ViewOptions(depth="all"),
        ViewOptions(collapse=("Odd",)),
        ViewOptions(fold=False),
        ViewOptions(style="maps"),
    ],
)
def test_every_module_that_ran_has_a_place(odd, view):
    found = modules(make_drawing(odd, view).details)
    assert found.keys() - {""} == {call.module for call in odd.calls} - {""}


def test_a_focus_leaves_out_the_modules_around_it(odd):
    found = modules(make_drawing(odd, ViewOptions(focus="2.borrower")).details)
    assert found.keys() - {"2.borrower"} == {"2.borrower.linear", "2.lent"}


def test_members_that_look_the_same_keep_their_own_numbers(odd):
    found = modules(build_figure(odd, ViewOptions()).details)
    assert [found[f"{number}.linear"].frozen for number in range(5)] == [0, 0, 0, 20, 0]


@pytest.mark.parametrize("name", ["odd", "resnet50", "transformer", "unet"])
def test_sharing_changes_nothing_that_is_said(odd, name, monkeypatch):
    graph = odd if name == "odd" else stored(name).graph
    shared = build_figure(graph, ViewOptions())
    key = Likeness.key
    monkeypatch.setattr(Likeness, "key", lambda self, i, *rest: (*i.ops, key(self, i, *rest)))
    assert everything_said(shared) == everything_said(build_figure(graph, ViewOptions()))


def test_a_deeper_model_needs_no_more_panels_and_alike_panels_share_a_picture():
    shallow, deep = (
        make_drawing(stored(n).graph, ViewOptions()) for n in ("resnet50", "resnet152")
    )
    assert len(deep.panels) == len(shallow.panels) >= 2 * len(deep.pictures)


def test_past_the_limit_on_panels_the_modules_are_still_listed(monkeypatch):
    monkeypatch.setattr(insides, "MOST_PANELS", 3)
    graph = stored("resnet50").graph
    figure = build_figure(graph, ViewOptions())
    assert len(figure.panels) <= 4 and "Only the first 3" in figure.notes[-1]
    assert modules(figure.details)["layer4.2.conv2"].parameters == 2_359_296


@pytest.mark.parametrize("outer", ["", "a", "a.b", "a.bc.d"])
@pytest.mark.parametrize("path", ["", "a", "a.b", "a.b.c", "a.bc", "x.y"])
def test_a_path_is_found_again_from_anywhere(path, outer):
    assert whole_path(path_from(path, outer), outer) == path


def test_loose_steps_on_crops_of_many_sizes_fold_and_only_a_few_of_them_open():
    class Crops(nn.Module):
        def forward(self, x):
            crops = (interpolate(x, size=(n, n + 1)).flip(2).tril() for n in range(2, 32))
            return torch.stack([crop.norm() for crop in crops])

    figure = build_figure(trace(Crops(), input="1,2,8,8").graph, ViewOptions())
    assert max(box.repeat for panel in figure.panels for box in panel.boxes) == 30
    assert len(figure.panels) < 15
