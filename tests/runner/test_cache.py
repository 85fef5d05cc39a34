"""The cache is keyed by content, and what is wrong in it is never served."""

import compileall
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from sphinx_modelgraph.runner import Cache
from sphinx_modelgraph.runner.cache import KEEP_DAYS, cache_key
from tests.runner.projects import Project, order, total_parameters


def model(imports, width):
    return f"from torch import nn\n{imports}\ndef net(): return nn.Linear(4, {width}, bias=False)"


#: Each model takes its width, 2, from somewhere else; `SOURCE_OF` names the file.
WAYS = {
    "helper": model("from .parts.helper import width", "width()"),
    "constant": model("from . import parts", "parts.WIDTH"),
    "starred": model("from .parts import *", "STARRED"),
    "lazy": model("def width():\n    from .parts.lazy import W\n    return W", "width()"),
    "dynamic": model("import importlib", "importlib.import_module('zoo.parts.' + 'dynamic').W"),
    "data": model(
        "import pathlib\nW = int(pathlib.Path(__file__).with_name('w.json').read_text())", "W"
    ),
    "library": model("import tinylib", "tinylib.W"),
    "base": "from .parts.base import Base\nclass net(Base): pass",
    "alone": model("", "2"),
}
FILES = {
    "zoo/__init__.py": "\n".join(f"from .{name} import net as {name}_net" for name in WAYS),
    **{f"zoo/{name}.py": code for name, code in WAYS.items()},
    "zoo/parts/__init__.py": "from .constant import WIDTH\nfrom .starred import *",
    "zoo/parts/helper.py": "def width(): return 2",
    "zoo/parts/constant.py": "WIDTH = 2",
    "zoo/parts/starred.py": "STARRED = 2",
    "zoo/parts/lazy.py": "W = 2",
    "zoo/parts/dynamic.py": "W = 2",
    "zoo/parts/base.py": """
        from torch import nn
        class Base(nn.Linear):
            def __init__(self): super().__init__(4, 2, bias=False)
    """,
    "zoo/w.json": "2",
    "tinylib/__init__.py": "from .inner import W",
    "tinylib/inner.py": "W = 2",
    "tinylib-1.0.dist-info/RECORD": "tinylib/inner.py,sha256=2,5",
}
SOURCE_OF = {name: f"zoo/parts/{name}.py" for name in WAYS} | {
    "data": "zoo/w.json",
    "library": "tinylib-1.0.dist-info/RECORD",
    "alone": "zoo/alone.py",
}
ORDERS = [order(f"zoo.{name}_net", form="layers") for name in WAYS]


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("warm")).write(FILES)
    assert list(map(total_parameters, project.fill(ORDERS))) == [8] * len(WAYS)
    return project


@pytest.fixture
def moved(warm, project):
    shutil.copytree(warm.root, project.root)
    return project


def test_a_moved_checkout_runs_nothing(moved):
    assert list(map(total_parameters, moved.fill(ORDERS))) == [8] * len(WAYS)
    assert moved.ran == {"matching": [], "tracing": [], "drawing": []}


@pytest.mark.parametrize("name", WAYS)
def test_an_edit_outdates_exactly_the_models_that_came_from_it(moved, name):
    moved.edit(SOURCE_OF[name], "2", "3")
    assert moved.outdated(ORDERS) == [f"zoo.{name}_net"]


def test_a_backdated_edit_is_traced_although_its_bytecode_looks_current(moved):
    compileall.compile_dir(moved.root / "zoo", quiet=1, force=True)
    moved.edit("zoo/parts/helper.py", "2", "3")
    assert total_parameters(moved.fill(ORDERS)[0]) == 12
    assert moved.ran["tracing"] == ["zoo.helper_net"]


def test_a_module_that_fills_a_registry_counts_without_being_named(project):
    project.write(
        {
            "reg/__init__.py": "from . import sizes\nfrom .net import net",
            "reg/table.py": "TABLE = {}\ndef register(f): TABLE[f.__name__] = f",
            "reg/sizes.py": "from .table import register\n@register\ndef small(): return 2",
            "reg/net.py": model("from .table import TABLE", "TABLE['small']()"),
        }
    )
    orders = [order("reg.net", form="layers")]
    assert total_parameters(project.fill(orders)[0]) == 8
    project.edit("reg/sizes.py", "2", "3")
    assert project.outdated(orders) == ["reg.net"]


def test_a_new_module_counts_for_a_package_that_imports_all_it_finds(project):
    finder = """
        import importlib, pkgutil, torch
        PARTS = [importlib.import_module(f"found.{m.name}") for m in pkgutil.iter_modules(__path__)]
        def net(): return torch.nn.Linear(4, len(PARTS))
    """
    project.write({"found/__init__.py": finder, "found/one.py": "", "other/__init__.py": ""})
    project.write({"other/net.py": model("", "2")})
    orders = [order("found.net"), order("other.net.net")]
    project.fill(orders)
    project.write({"found/two.py": "", "other/two.py": ""})
    assert project.outdated(orders) == ["found.net"]


def test_a_new_view_is_drawn_without_a_trace_or_torch(moved, monkeypatch):
    spy = "import sys\nsys.addaudithook(lambda e, a: e == 'import' and a[0] == 'torch' and 1 / 0)"
    moved.write({"spy/sitecustomize.py": spy})
    monkeypatch.setenv("PYTHONPATH", str(moved.root / "spy"))
    views = [order("zoo.alone_net", direction=way) for way in ("TB", "LR")]
    assert all(result.rendered.drawing for result in moved.fill(views))
    assert (moved.ran["tracing"], len(moved.ran["drawing"])) == ([], 2)


def test_views_of_one_model_share_a_trace(project):
    target = "torch.nn.Linear(4, 2)"
    project.fill([order(target), order(target, input="1x4", depth=1), order(target, form="layers")])
    assert project.ran["tracing"] == [target]


KEY = cache_key("question")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: data.replace(b"answer", b"anthem"),
        lambda data: b"\xff\x00" + data,
        lambda data: b"[]",
    ],
)
def test_a_damaged_entry_is_a_miss(tmp_path, damage):
    cache = Cache(tmp_path)
    cache.write(KEY, "answer")
    assert cache.read(KEY, str) == "answer"
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert cache.read(KEY, str) is None


def test_an_entry_under_another_name_is_a_miss(tmp_path):
    Cache(tmp_path).write(KEY, "answer")
    (tmp_path / f"{KEY}.json").rename(tmp_path / f"{cache_key('other')}.json")
    assert Cache(tmp_path).read(cache_key("other"), str) is None


def test_builds_that_share_a_cache_read_only_whole_entries(tmp_path):
    values = [letter * 200_000 for letter in "abcd"]

    def build(value):
        cache = Cache(tmp_path)
        return {cache.write(KEY, value) or cache.read(KEY, str) for _ in range(25)}

    with ThreadPoolExecutor(4) as threads:
        assert set().union(*threads.map(build, values)) <= set(values)


def test_a_cache_that_cannot_be_written_says_why(tmp_path):
    (tmp_path / "file").touch()
    cache = Cache(tmp_path / "file" / "cache")
    cache.write(KEY, "answer")
    assert cache.read(KEY, str) is None and cache.error


def test_pruning_takes_only_our_own_unused_entries(tmp_path):
    cache, used = Cache(tmp_path), cache_key("used")
    cache.write(KEY, "old")
    cache.write(used, "old")
    (tmp_path / "notes.json").touch()
    for path in tmp_path.iterdir():
        long_ago = path.stat().st_mtime - (KEEP_DAYS + 1) * 86400
        os.utime(path, (long_ago, long_ago))
    cache.read(used, str)
    cache.prune()
    assert {path.name for path in tmp_path.iterdir()} == {f"{used}.json", "notes.json"}
