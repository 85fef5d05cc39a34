"""What a figure says of a model's idea: what is new, learned, a condition, or not run."""

import re

import pytest
import torch
from torch import nn
from torch.nn import functional
from torchvision.ops import SqueezeExcitation

from sphinx_modelgraph import trace
from sphinx_modelgraph.layout.fitting.build import build_figure
from sphinx_modelgraph.layout.page.assembly import make_scene
from sphinx_modelgraph.request import make_view, parse_options
from tests.layout.flaws import AVOIDABLE, flaws_of
from tests.models import Function
from tests.view.invariants import check_figure


def figure_of(model, input, **options):
    """The figure, which is checked against its graph too."""
    graph = trace(model, input=input).graph
    figure = build_figure(graph, make_view(parse_options(options)), insides=False)
    check_figure(graph, figure)
    return figure


def box_at(panel, path):
    (box,) = (box for box in panel.boxes if box.path == path)
    return box


def headings(panel):
    return [box.heading for box in panel.boxes]


def mlp(width=16):
    return nn.Sequential(nn.Linear(16, width), nn.GELU(), nn.Linear(width, 16))


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.context = nn.Linear(16, 16), nn.Linear(16, 16)

    def forward(self, x):
        return self.query(x) * self.context(x.cumsum(1)).sort(1).values.flip(1)


class Layer(nn.Module):
    def __init__(self, mixer):
        super().__init__()
        self.norm, self.mixer, self.mlp = nn.LayerNorm(16), mixer, mlp(2048)

    def forward(self, x):
        x = x + self.mixer(self.norm(x))
        return x + self.mlp(x)


class Residual(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return x + self.inner(x)


class Conditioned(nn.Module):
    def __init__(self, width_in, width):
        super().__init__()
        self.data, self.time = nn.Linear(width_in, width), nn.Linear(4, width)

    def forward(self, x, t):
        return (self.data(x) + self.time(t)).relu()


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(1, 4)
        self.a, self.b, self.c = Conditioned(8, 16), Conditioned(16, 32), Conditioned(32, 8)

    def forward(self, x, timestep):
        t = self.embed(timestep)
        return self.c(self.b(self.a(x, t), t), t)


class Neuron(nn.Module):
    charge = 0.0

    def forward(self, x):
        self.charge = 0.9 * self.charge + x
        spikes = (self.charge > 1).float()
        self.charge = self.charge - spikes
        return spikes


def test_a_small_new_block_is_opened_before_a_large_plain_one():
    figure = figure_of(nn.Sequential(*(Layer(Gate()) for _ in range(4))), "B,9,16")
    assert figure.panels[1].title.text == "Gate"


def test_wrappers_and_containers_are_no_titles():
    def stage():
        return nn.Sequential(Residual(Gate()), Residual(mlp()), nn.AvgPool2d((2, 1)))

    figure = figure_of(nn.Sequential(nn.Linear(16, 16), *(stage() for _ in range(4))), "B,64,16")
    titles = [name.text for panel in figure.panels for box in panel.boxes for name in box.title]
    titles += [frame.title for panel in figure.panels for frame in panel.frames]
    titles += [panel.title.text for panel in figure.panels[1:]]
    assert "Gate" in titles
    assert not re.search("Residual|Sequential", " ".join(titles))


def test_a_value_that_feeds_many_boxes_is_a_letter_and_stands_apart():
    figure = figure_of(Denoiser, "float[B,8], float[B,1]", depth=1)
    panel, placed = figure.panels[0], make_scene(figure).panels[0]
    assert box_at(panel, "embed").gives == "t"
    assert [box.path for box in panel.boxes if box.takes == ("t",)] == ["a", "b", "c"]
    source = panel.boxes.index(box_at(panel, "embed"))
    assert source not in {route.source for route in placed.routes}
    assert not any(flaws_of(placed)[flaw] for flaw in AVOIDABLE)


def test_the_data_itself_is_no_condition():
    layers = {name: nn.Linear(8, 4) for name in "abc"}
    model = Function(lambda m, x: (m.a(x), m.b(x), m.c(x)), **layers)
    assert not any(box.gives for box in figure_of(model, "B,8").panels[0].boxes)


def test_what_enters_only_the_first_repeat_is_no_condition():
    def layer():
        def run(m, x, links):
            return m.out(m.mix(x[links]) * x + x.tanh())

        return Function(run, mix=nn.Linear(8, 8), out=nn.Linear(8, 8))

    def run(m, x, links):
        for each in m.layers:
            x = each(x, links)
        return x

    model = Function(run, layers=[layer() for _ in range(4)])
    panel = figure_of(model, "float[5,8], int64[5](0,5)").panels[0]
    assert not panel.boxes[0].gives


def test_patches_that_become_an_image_have_a_box():
    def run(m, x):
        return m.head(x).view(1, 3, 3, 2, 2, 4).permute(0, 5, 1, 3, 2, 4).reshape(1, 4, 6, 6)

    panel = figure_of(Function(run, head=nn.Linear(16, 16)), "1,9,16").panels[0]
    assert "Patches to image 2×2" in said(panel)


def test_a_learned_token_is_a_source_and_a_scale_is_not():
    def run(m, x):
        return m.mix(torch.cat([m.token.expand(len(x), 1, 16), x * m.scale], 1))

    model = Function(run, mix=nn.Linear(16, 16))
    model.token, model.scale = nn.Parameter(torch.ones(16)), nn.Parameter(torch.ones(16))
    panel = figure_of(model, "B,9,16").panels[0]
    (source,) = (at for at, box in enumerate(panel.boxes) if box.settings == "learned")
    assert panel.boxes[source].heading == "token"
    assert [panel.boxes[a.target].heading for a in panel.arrows if a.source == source] == ["concat"]


def test_a_codebook_is_a_source():
    def run(m, x):
        return m.codes[torch.cdist(m.encode(x), m.codes).argmin(-1)]

    model = Function(run, encode=nn.Linear(16, 4))
    model.codes = nn.Parameter(torch.randn(32, 4))
    assert "codebook learned" in said(figure_of(model, "B,16").panels[0])


def test_a_linear_layer_says_that_it_works_across_tokens():
    def run(m, x):
        return m.mix(m.embed(x).transpose(1, 2)).transpose(1, 2)

    model = Function(run, embed=nn.Linear(4, 16), mix=nn.Linear(9, 3))
    assert "Linear across tokens" in headings(figure_of(model, "B,9,4").panels[0])


def test_a_cell_keeps_its_name_and_has_an_arrow_for_its_state():
    def run(m, x):
        m.fire.charge = 0.0
        return torch.stack([m.fire(m.fc(step)) for step in x.unbind(1)], 1)

    panel = figure_of(Function(run, fc=nn.Linear(8, 4), fire=Neuron()), "B,6,8").panels[0]
    cell = headings(panel).index("Neuron")
    assert [arrow[:2] for arrow in panel.arrows if arrow.kind == "loop"] == [(cell, cell)]


def test_modules_that_did_not_run_are_named_with_their_share():
    model = Function(lambda m, x: m.actor(x), actor=nn.Linear(4, 1), critic=nn.Linear(4, 3))
    assert "Not run: critic, with 75% of the parameters." in figure_of(model, "B,4").notes


def test_a_stage_that_an_empty_selection_skips_is_said_to_be_so():
    def run(m, x):
        (kept,) = torch.where(m.score(x)[:, 0].softmax(0) > 0.5)
        return m.refine(x[kept]) if len(kept) else x[kept]

    model = Function(run, score=nn.Linear(4, 1), refine=nn.Linear(4, 4))
    assert re.search("Not run: refine.*selected nothing", " ".join(figure_of(model, "50,4").notes))


def test_a_lazy_distribution_is_sampled():
    class Lazy(torch.distributions.Distribution):
        def __init__(self, net, context):
            self.net, self.context = net, context
            super().__init__(validate_args=False)

        def rsample(self, sample_shape=()):
            return self.net(self.context) + torch.randn(3)

    model = Function(lambda m, x: Lazy(m.net, x), net=nn.Linear(4, 3))
    assert {"Linear", "sample"} <= set(headings(figure_of(model, "B,4").panels[0]))


def test_a_layer_under_vmap_says_how_many_members_it_has():
    def run(m, x):
        return torch.vmap(lambda weight: x @ weight)(m.weights).mean(0)

    model = Function(run)
    model.weights = nn.Parameter(torch.ones(7, 4, 3))
    lines = [box.lines for box in figure_of(model, "B,4").panels[0].boxes if box.lines]
    assert lines == [("vmap over 7 members",)]


def said(panel):
    return [" ".join([box.heading, box.settings, *box.lines]).strip() for box in panel.boxes]


def kept_at_random(m, x):
    kept = torch.rand(x.shape[:2]).argsort(1)[:, :3, None].expand(-1, -1, 16)
    return m.head(x.gather(1, kept))


def placed_among(m, x):
    is_image = (torch.arange(9) < 2)[None, :, None]
    return x.masked_scatter(is_image, m.head(x[0, :2]))


def sampled(m, x):
    policy = torch.distributions.Categorical(logits=m.head(x))
    action = policy.sample()
    return action, policy.log_prob(action)


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (lambda m, x: m.head(x.tanh()[:, 0]), "Select first of 9"),
        (lambda m, x: m.head(x.tanh()[:, -1:]), "Select last of 9"),
        (kept_at_random, "Keep 3 of 9 chosen at random"),
        (placed_among, "Place tokens 2 among 9"),
        (lambda m, x: m.head(x + torch.randn_like(x)), "Noise normal"),
        (sampled, "Categorical sample, log_prob"),
    ],
)
def test_a_step_that_selects_or_samples_is_one_box(run, words):
    assert words in said(figure_of(Function(run, head=nn.Linear(16, 16)), "1,9,16").panels[0])


def test_returned_noise_is_no_lost_flow():
    def run(m, x):
        noise = torch.randn_like(x)
        return m.head(x + noise), noise

    assert not figure_of(Function(run, head=nn.Linear(16, 16)), "B,16").notes


def test_a_loss_is_one_box():
    def run(m, x):
        return {"loss": (m.head(x) - x).square().sum(-1).sqrt().mean()}

    panel = figure_of(Function(run, head=nn.Linear(16, 16)), "B,16").panels[0]
    assert headings(panel)[1:] == ["Linear", "Loss", "loss"]


def distiller(frozen):
    def run(m, x):
        return (m.student(x) - m.teacher(x).detach()).square()

    model = Function(run, student=nn.Linear(4, 4), teacher=nn.Linear(4, 4))
    for name in frozen:
        getattr(model, name).requires_grad_(False)
    return model


def test_a_frozen_part_says_so_and_its_arrow_carries_no_gradient():
    figure = figure_of(distiller(["teacher"]), "B,4")
    panel = figure.panels[0]
    teacher = panel.boxes.index(box_at(panel, "teacher"))
    assert [box.path for box in panel.boxes if "frozen" in box.remarks] == ["teacher"]
    assert [at for at, box in enumerate(make_scene(figure).panels[0].boxes) if box.is_dashed] == [
        teacher
    ]
    assert [arrow.source for arrow in panel.arrows if "no gradient" in arrow.label] == [teacher]
    assert panel.subtitle == "40 parameters, 20 trained"


def test_gradients_can_be_hidden():
    panel = figure_of(distiller(["teacher"]), "B,4", hide="gradients").panels[0]
    assert not any(box.is_frozen or box.remarks for box in panel.boxes)
    assert not any("gradient" in arrow.label for arrow in panel.arrows)
    assert panel.subtitle == "40 parameters"


@pytest.mark.parametrize("frozen", [[], ["student", "teacher"]])
def test_nothing_looks_frozen_where_all_is_alike(frozen):
    panel = figure_of(distiller(frozen), "B,4").panels[0]
    assert not any(box.is_frozen or box.remarks for box in panel.boxes)
    assert any("no gradient" in arrow.label for arrow in panel.arrows) == (not frozen)


class Inverted(nn.Module):
    def __init__(self, is_gated):
        super().__init__()
        layers = [nn.Conv2d(8, 16, 1), nn.MaxPool2d(3, 1, 1), nn.Conv2d(16, 8, 1)]
        if is_gated:
            layers.insert(2, SqueezeExcitation(16, 4))
        self.block = nn.Sequential(*layers)

    def forward(self, x):
        return x + self.block(x)


def test_a_block_that_only_sometimes_has_a_mechanism_is_no_wrapper():
    model = nn.Sequential(*map(Inverted, [False] * 3 + [True] * 3))
    panel = figure_of(model, "1,8,4,4").panels[0]
    assert "Inverted" in [*headings(panel), *(frame.title for frame in panel.frames)]


def test_an_activation_and_a_global_pooling_keep_their_own_boxes():
    def head(m, x):
        return functional.adaptive_avg_pool2d(m.norm(x).relu(), 1)

    model = Function(head, norm=nn.Sequential(nn.MaxPool2d(2), nn.BatchNorm2d(4)))
    assert headings(figure_of(model, "1,4,8,8").panels[0])[-2] == "adaptive_avg_pool2d"


def test_two_named_halves_of_a_block_that_differ_are_not_counted_as_one():
    def half(*more):
        return nn.Sequential(Gate(), nn.LayerNorm(16), *more)

    model = Function(lambda m, x: m.half2(m.half1(x)), half1=half(nn.ReLU()), half2=half())
    panel = figure_of(model, "1,4,16").panels[0]
    assert {each.repeat for each in (*panel.boxes, *panel.frames)} == {1}


class ScaledReadout(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.gamma = nn.Linear(16, 16), nn.Parameter(torch.ones(16))

    def forward(self, x, token):
        return token + self.gamma * self.linear(torch.cat([token, x], 1).mean(1, keepdim=True))


def test_a_residual_sum_on_a_learned_token_keeps_its_junction():
    model = Function(lambda m, x: m.block(x, m.token.expand(2, -1, -1)), block=ScaledReadout())
    model.token = nn.Parameter(torch.ones(1, 1, 16))
    assert headings(figure_of(model, "2,4,16").panels[0])[-3:-1] == ["×", "+"]


def test_a_body_that_is_nearly_all_of_a_model_opens_even_if_it_must_be_squeezed():
    class Body(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(*(Layer(Gate()) for _ in range(24)))
            self.pools = nn.ModuleDict({"p" * n: nn.AdaptiveAvgPool1d(n) for n in range(1, 13)})

        def forward(self, x):
            x = self.layers(x)
            return torch.cat([pool(x) for pool in self.pools.values()], -1)

    model = Function(lambda m, x: m.head(m.body(x)), body=Body(), head=nn.Linear(78, 2))
    panel = figure_of(model, "1,4,16").panels[0]
    assert "Body" not in headings(panel)
