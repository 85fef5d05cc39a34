"""Figures for what autodoc and autosummary document."""

import re

import pytest

from tests.extension.models import NETS, NO_TORCH, WATCH
from tests.sites import with_index

ZOO = '''
    """A zoo."""
    import abc, enum
    from torch import nn
    import nets

    WIDTH = 3

    class Classifier(nets.Net):
        """Classifies.

        Args:
            classes: How many.
        """

        class Settings:
            """Nested, and no model."""

        def describe(self):
            """A method."""

    class Undocumented(nets.Net):
        pass

    class Tagger(nn.Embedding):
        """Takes integers."""

        def __init__(self):
            super().__init__(9, 6)

    class Sized(nets.Block):
        """Needs an argument."""

    class Part(nets.Block):
        """Needs an argument, and gets none."""

    class Secret(nets.Net):
        """Opts out."""

    class Base(nn.Module):
        """Has no forward."""

    class Abstract(nets.Net, abc.ABC):
        @abc.abstractmethod
        def more(self):
            """Must be overridden."""

    class Weights(enum.Enum):
        """No model."""

    def factory():
        """Makes a model."""
        return nets.small()

    def names():
        """Makes none."""
        return ["factory"]

    def delete_everything() -> None:
        """Must not be called."""
        raise SystemExit

    def by_name(name):
        """Cannot be called as it is."""
        return Part(name)
'''
DOCSTRINGS = '''
    """A module with a figure of its own.

    .. modelgraph:: Own(2) :input: 1,4
    """
    from torch import nn

    class Own(nn.Linear):
        """Draws itself.

        .. modelgraph::
           :input: 5,4
        """

        def __init__(self, outputs=3):
            super().__init__(4, outputs)

        def forward(self, x):
            """A method draws its class.

            .. modelgraph:: :input: 6,4
            """
            return super().forward(x)

    def make():
        """So does a factory.

        .. modelgraph:: :input: 7,4
        """
        return Own(8)
'''
PATTERNS = {
    "zoo.Tagger": {"input": "int64[B,T]"},
    "zoo.Sized": {"arguments": "width=3"},
    "zoo.Secret": None,
    "zoo.*": {"input": "B,3,8,8", "show": "dtype"},
    "docstrings.*": {"input": "1,4"},
    "zooo.*": {},
}
PAGES = {
    "zoo.rst": ".. automodule:: zoo\n   :members:\n   :undoc-members:",
    "docstrings.rst": ".. automodule:: docstrings\n   :members:",
    "manual.rst": """
        .. modelgraph:: zoo.Tagger

        .. py:function:: nets.small

           .. modelgraph:: :input: 9,3,8,8

        .. py:function:: zoo.factory
           :no-index:
    """,
}
FILES = with_index(PAGES) | {"nets.py": NETS, "zoo.py": ZOO, "docstrings.py": DOCSTRINGS}


@pytest.fixture(scope="module")
def site(make_site):
    return make_site(
        FILES,
        extensions=["sphinx.ext.autodoc", "sphinx.ext.napoleon"],
        autodoc_mock_imports=["torch"],
        modelgraph_autodoc=PATTERNS,
        modelgraph_traces="_traces",
        code=WATCH,
    )


@pytest.fixture(scope="module")
def build(site):
    return site.build().clean()


def labels_by_object(build, page):
    """The labels of each figure, under the name of the object in whose description it stands."""
    owners = (figure.find_parent("dl") for figure in build.figures(page))
    names = [owner.dt["id"] if owner else "" for owner in owners]
    assert len(names) == len(set(names))
    return dict(zip(names, build.labels(page), strict=True))


def test_each_matching_model_gets_a_figure_and_nothing_else_does(build):
    drawn = ["Classifier", "Sized", "Tagger", "Undocumented", "factory"]
    assert list(labels_by_object(build, "zoo.html")) == [f"zoo.{name}" for name in drawn]
    assert len(build.page("zoo.html").select("figure")) == len(drawn)


def test_the_build_names_what_it_passed_over_and_the_patterns_that_match_nothing(build):
    skipped = re.findall(r"^  (zoo\.\w+): .*needs the argument", build.stdout, re.M)
    assert skipped == ["zoo.Part", "zoo.by_name"]
    assert re.findall(r"nothing documented matches '(.*?)'", build.stdout) == ["zooo.*"]


def test_a_specific_pattern_overrides_a_general_one_and_inherits_the_rest(build):
    labels = labels_by_object(build, "zoo.html")
    assert "B×T×6" in labels["zoo.Tagger"] and "float32" in labels["zoo.Tagger"]
    assert "B×7" in labels["zoo.factory"] and "B×3×8×8" in labels["zoo.Sized"]


def test_the_figure_stands_between_the_docstring_and_the_members(build):
    figure = build.figures("zoo.html")[0].parent
    assert "How many" in figure.find_previous_sibling("dl").text
    assert "Settings" in figure.find_next_sibling("dl").text


def test_a_directive_takes_its_input_from_a_matching_pattern(build):
    assert "B×T×6" in build.labels("manual.html")[0]


def test_in_a_description_written_by_hand_the_target_may_be_left_out(build):
    assert "9×7" in build.labels("manual.html")[1]


def test_a_pattern_reaches_a_description_written_by_hand(build):
    assert "B×7" in build.labels("manual.html")[2]


def test_in_a_docstring_names_are_local_and_the_target_may_be_left_out(build):
    outputs = {"": "1×2", "Own": "5×3", "Own.forward": "6×3", "make": "7×8"}
    labels = labels_by_object(build, "docstrings.html")
    assert [name.partition(".")[2] for name in labels] == list(outputs)
    assert all(shape in text for shape, text in zip(outputs.values(), labels.values(), strict=True))


def test_a_host_without_torch_builds_the_same_figures(site, build):
    site.write({"host/sitecustomize.py": NO_TORCH})
    host = site.build("-E", out="host", env={"PYTHONPATH": str(site.root / "host")}).clean()
    assert "STARTS A WORKER" not in host.stdout
    for page in ("zoo.html", "docstrings.html"):
        assert host.page(page).select("figure") == build.page(page).select("figure")


def test_a_model_that_is_named_and_cannot_be_built_is_reported_at_its_docstring(site, build):
    site.edit("conf.py", "'arguments': 'width=3'", "")
    (warning,) = site.build(out="failing").warnings
    assert "zoo.py:docstring of zoo.Sized" in warning.partition("WARNING")[0]
    assert "needs the argument width" in warning


def test_an_autosummary_site_draws_torchvision_classifiers_from_conf_py_alone(build_site):
    names = ["alexnet", "mobilenet_v3_small", "resnet50", "vit_b_32"]
    entries = "\n   ".join([*names, "ResNet", "Weights", "get_model", "list_models"])
    summary = f".. autosummary::\n   :toctree: generated\n\n   {entries}"
    build = build_site(
        {"index.rst": f"Models\n======\n\n.. currentmodule:: torchvision.models\n\n{summary}"},
        extensions=["sphinx.ext.autosummary", "sphinx.ext.napoleon"],
        modelgraph_autodoc={"torchvision.models.*": {"input": "B,3,224,224"}},
    )
    pages = {path.stem.rpartition(".")[2]: path for path in build.out.glob("generated/*.html")}
    assert len(pages) == 8 and not build.figures()
    assert sorted(name for name, path in pages.items() if build.figures(path)) == names
    assert all("B×1000" in build.labels(pages[name])[0] for name in names)

    (resnet,) = build.figures(pages["resnet50"])
    files = build.out.glob("_static/sphinx_modelgraph/modelgraph.*")
    assets = sum(path.stat().st_size for path in files)
    assert assets and len(str(resnet).encode()) + assets < 150_000
