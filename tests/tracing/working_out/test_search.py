"""Inputs that nobody gave."""

import pytest
import torch
from torch import Tensor, nn

from sphinx_modelgraph import trace
from sphinx_modelgraph.errors import RequestError, TraceError
from sphinx_modelgraph.tracing.working_out.search import MOST_TRIALS


def input_of(model, **options):
    return trace(model, **options).graph.worked_out["input"]


def holding(forward, **parts):
    """A model with this `forward`, whose signature and docstring are its only declarations."""
    model = type("Net", (nn.Module,), {"forward": forward})()
    for name, part in parts.items():
        setattr(model, name, part)
    return model


def lenet():
    stages = [(nn.Conv2d(a, b, 5), nn.MaxPool2d(2)) for a, b in [(1, 6), (6, 16)]]
    return nn.Sequential(*stages[0], *stages[1], nn.Flatten(), nn.Linear(400, 10))


@pytest.mark.parametrize(
    ("model", "text"),
    [
        (nn.Linear(7, 2), "B,7"),
        (nn.Conv2d(4, 2, 3), "B,4,224,224"),
        (nn.Conv3d(1, 2, 3), "B,1,96,96,96"),
        (nn.Conv3d(3, 2, 3), "B,3,16,224,224"),
        (nn.Conv1d(1, 2, 400), "B,1,16000"),
        (nn.Conv1d(12, 2, 400), "B,12,1024"),
        (nn.Embedding(9, 4), "int64[B,T]"),
        (nn.GRU(5, 4, batch_first=True), "B,T,5"),
        (nn.GRU(5, 4), "T,B,5"),
        (nn.Sequential(nn.Embedding(9, 4), nn.LSTM(4, 4)), "int64[T,B]"),
        (nn.Transformer(8, 2, 1, 1, 8, batch_first=True), "B,T,8; B,T,8"),
        (lenet(), "B,1,32,32"),
        (nn.Sequential(nn.Conv1d(3, 4, 9, 2), nn.Flatten(), nn.Linear(4 * 371, 2)), "B,3,750"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_layers_tell_the_input(model, text):
    assert input_of(model) == text


def test_the_layer_that_runs_first_counts_and_not_the_one_declared_first():
    def forward(self, x):
        return self.d(self.c(self.b(self.a(x).mean((2, 3)))))

    parts = {"d": nn.Linear(3, 2), "c": nn.LayerNorm(3), "b": nn.BatchNorm1d(3)}
    assert input_of(holding(forward, **parts, a=nn.Conv2d(6, 3, 1))) == "B,6,224,224"


def test_several_inputs_each_get_what_their_own_layer_demands():
    def forward(self, photo, table, question):
        return self.a(photo).mean((2, 3)) + self.b(table) + self.c(question).mean(1)

    model = holding(forward, a=nn.Conv2d(3, 4, 1), b=nn.Linear(11, 4), c=nn.Embedding(9, 4))
    assert input_of(model) == "float[B,3,224,224], float[B,11], int64[B,T]"


def test_a_table_of_positions_tells_the_size_of_the_image():
    def forward(self, x):
        return self.patches(x).flatten(2) + self.positions

    positions = nn.Parameter(torch.zeros(8, 24 * 24))
    model = holding(forward, patches=nn.Conv2d(3, 8, 16, 16), positions=positions)
    assert input_of(model) == "B,3,384,384"


def test_an_error_that_names_the_size_it_wants_is_believed():
    def forward(self, x):
        if x.shape[-1] != 3000:
            raise ValueError(f"Expected a length of 3000, but found {x.shape[-1]}.")
        return self.a(x)

    assert input_of(holding(forward, a=nn.Conv1d(80, 4, 3))) == "B,80,3000"


@pytest.mark.parametrize(
    ("declared", "text"),
    [
        ({"input_shape": (None, 3, 40, 50)}, "B,3,40,50"),
        ({"input_shape": (1, 3, 40, 50)}, "B,3,40,50"),
        ({"pretrained_cfg": {"input_size": (3, 48, 48)}}, "B,3,48,48"),
        ({"config": {"vision_config": {"image_size": 72}}}, "B,3,72,72"),
    ],
)
def test_a_declared_size_comes_before_a_usual_one(declared, text):
    assert input_of(holding(lambda self, x: self.a(x), a=nn.Conv2d(3, 2, 1), **declared)) == text


def test_an_annotation_asks_for_a_list():
    def forward(self, images: list[Tensor]):
        return self.a(torch.stack(images))

    assert input_of(holding(forward, a=nn.Conv2d(3, 2, 1))) == "[float[3,224,224]]"


def test_a_docstrings_example_gives_shapes_and_is_not_run():
    def forward(self, x, counts):
        """
        >>> raise SystemExit
        >>> x = torch.randn(5, 3,
        ...                 20, 30)
        >>> y = model(x, torch.randint(0, 9, (5, 4)))
        """
        return self.a(x), counts + 1

    assert input_of(holding(forward, a=nn.Conv2d(3, 2, 1))) == "float[B,3,20,30], int64[B,4]"


def test_a_shape_in_words_is_understood():
    def forward(self, x):
        """
        Args:
            x: Of shape (batch, n_leads, time).
        """
        return x.mean(1)

    assert input_of(holding(forward, n_leads=12)) == "B,12,256"


def test_what_is_stated_gives_the_same_trace_when_pasted():
    found = trace(lenet)
    pasted = trace(lenet, **found.graph.worked_out)
    assert (pasted.graph.nodes, pasted.graph.worked_out) == (found.graph.nodes, {})


def test_dims_size_an_axis_that_was_worked_out():
    assert trace(nn.Embedding(9, 4), dims="T=5").graph.dims == {"B": 2, "T": 5}
    with pytest.raises(RequestError, match="sizes the axis 'H'"):
        trace(nn.Embedding(9, 4), dims="H=5")


def test_an_authors_example_that_fails_is_reported_and_not_replaced():
    model = nn.Linear(4, 2)
    model.example_input_array = torch.zeros(1, 5)
    with pytest.raises(TraceError, match=r"float32\[1,5\]"):
        trace(model)


def test_a_hopeless_search_is_bounded_and_says_what_it_tried(capsys):
    def forward(self, x):
        print("run")  # A list would be put back after each run.
        raise ValueError(f"Never {x.shape[-1]}, rather {x.shape[-1] + 1}")

    with pytest.raises(RequestError, match=r"(?s)needs the option 'input'.*Tried 'B,4'.*Never"):
        trace(holding(forward, a=nn.Linear(4, 2)))
    assert 10 < capsys.readouterr().out.count("run") <= MOST_TRIALS + 3


@pytest.mark.parametrize(
    ("target", "worked_out"),
    [
        ("torchvision.models.inception_v3(init_weights=False)", {"input": "B,3,299,299"}),
        ("timm.create_model('vit_tiny_patch16_384', depth=1)", {"input": "B,3,384,384"}),
        (
            "torchvision.models.segmentation.lraspp_mobilenet_v3_large",
            {"arguments": "weights_backbone=None", "input": "B,3,520,520"},
        ),
    ],
)
def test_real_libraries_declare_their_sizes(target, worked_out):
    assert trace(target).graph.worked_out == worked_out
