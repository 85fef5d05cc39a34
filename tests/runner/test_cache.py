"""The cache is keyed by content, and what is wrong in it is never served."""

import compileall
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from sphinx_modelgraph.graph import from_json
from sphinx_modelgraph.runner import Cache, Sources, Store
from sphinx_modelgraph.runner.cache import KEEP_DAYS, cache_key
from tests.runner.projects import Project, library, order, total_parameters


def model(imports, width):
    return f"from torch import nn\n{imports}\ndef net(): return nn.Linear(4, {width}, bias=False)"


HERE = "import os, pathlib\nHERE = pathlib.Path(__file__).parent"
REGISTRY = """
    SIZES = {}
    class Size:
        def __init_subclass__(cls): SIZES[cls.__name__] = cls.width
"""
#: For each package: its files, which give its model a width of 2, and then a change to make it 3.
WAYS = {
    "helper": (
        {"m.py": model("from .h import width", "width()"), "h.py": "def width(): return 2"},
        {"h.py": "def width(): return 3"},
    ),
    "lazy": (
        {"m.py": model("import importlib", "importlib.import_module('lazy.h').W"), "h.py": "W = 2"},
        {"h.py": "W = 3"},
    ),
    "registry": (
        {
            "__init__.py": "from . import sizes",
            "table.py": REGISTRY,
            "sizes.py": "from .table import Size\nclass Small(Size): width = 2",
            "m.py": model("from .table import SIZES", "SIZES['Small']"),
        },
        {"sizes.py": "from .table import Size\nclass Small(Size): width = 3"},
    ),
    "shadowed": (
        {"m.py": model("from .h import W", "W"), "h.py": "W = 2"},
        {"h/__init__.py": "W = 3"},
    ),
    "optional": (
        {"m.py": model("try: from .local import W\nexcept ImportError: W = 2", "W")},
        {"local.py": "W = 3"},
    ),
    "own_path": (
        {
            "m.py": model(
                f"{HERE}\nimport sys\nsys.path[:0] = [str(HERE / 'a'), str(HERE / 'b')]",
                "__import__('vendored').W",
            ),
            "b/vendored.py": "W = 2",
        },
        {"a/vendored.py": "W = 3"},
    ),
    "plugins": (
        {"m.py": model(f"{HERE}\nimport pkgutil", "len([*pkgutil.iter_modules([str(HERE)])]) + 1")},
        {"extra.py": ""},
    ),
    "data": ({"m.py": model(HERE, "int((HERE / 'w').read_text())"), "w": "2"}, {"w": "3"}),
    "updated": ({"m.py": model(HERE, "int(open(HERE / 'w', 'r+').read())"), "w": "2"}, {"w": "3"}),
    "exists": ({"m.py": model(HERE, "2 + (HERE / 'wide').exists()")}, {"wide": ""}),
    "isfile": ({"m.py": model(HERE, "2 + os.path.isfile(HERE / 'wide')")}, {"wide": ""}),
    "sized": ({"m.py": model(HERE, "os.path.getsize(HERE / 'w')"), "w": "ab"}, {"w": "abc"}),
    "globbed": (
        {"m.py": model(HERE, "len([*HERE.glob('c/*.json')])"), "c/a.json": "", "c/b.json": ""},
        {"c/c.json": ""},
    ),
    "deep_glob": (
        {"m.py": model(HERE, "len([*HERE.glob('*/c.json')]) + 1"), "a/c.json": "", "b/log": ""},
        {"b/c.json": ""},
    ),
    "compiled": (
        {
            "m.py": model(
                f"{HERE}\nimport ctypes\nC = ctypes.CDLL(None)\nB = ctypes.create_string_buffer(1)"
                "\nC.read(C.open(bytes(HERE / 'width.bin'), 0), B, 1)",
                "int(B.raw)",
            ),
            "width.bin": "2",
        },
        {"width.bin": "3"},
    ),
    "default": (
        {
            "m.py": model(
                f"{HERE}\nW = HERE / 'w'\nif not W.exists(): W.write_text('2')",
                "int(W.read_text())",
            )
        },
        {"w": "3"},
    ),
    "scratch": (
        {
            "m.py": model(
                f"{HERE}\nimport tempfile\n"
                "with tempfile.TemporaryDirectory(dir=HERE) as folder:\n"
                "    pathlib.Path(folder, 'w').write_text(os.listdir(HERE / 'c')[0])\n"
                "    W = int(pathlib.Path(folder, max(os.listdir(folder))).read_text())",
                "W + len(os.listdir(HERE / 'c')) - 1",
            ),
            "c/2": "",
        },
        {"c/02": ""},
    ),
}
FILES = (
    {f"{way}/__init__.py": "" for way in WAYS}
    | {f"{way}/{name}": text for way, (files, _) in WAYS.items() for name, text in files.items()}
    | library("direct", "from indirect import W")
    | library("indirect", "W = 2")
    | library("settings", "import os\ndef get(name): return int(os.getenv(name, 2))")
    | {"own_variable.py": model("import os", "int(os.environ.get('OWN_WIDTH', '2'))")}
    | {"lent_variable.py": model("import settings", "settings.get('LENT_WIDTH')")}
    | {"all_variables.py": model("import os", "2 + any('NET_' in name for name in os.environ)")}
    | {"asks_program.py": model("import os", "2 + os.system('exit 0')")}
    | {"installed.py": model("import direct", "direct.W")}
    | {"lists_all.py": model(HERE, "2 + sum(p.suffix == '.cfg' for p in HERE.iterdir())")}
)
ORDERS = [order(f"{way}.m.net", form="layers") for way in WAYS]
INSTALLED, LISTS_ALL = (order(f"{name}.net", form="layers") for name in ("installed", "lists_all"))
READERS = ["own_variable", "lent_variable", "all_variables", "asks_program"]
ALL = [*ORDERS, INSTALLED, LISTS_ALL, *(order(f"{name}.net", form="layers") for name in READERS)]


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("warm") / "checkout").write(FILES)
    assert list(map(total_parameters, project.fill(ALL))) == [8] * len(ALL)
    return project


@pytest.fixture
def moved(warm, project):
    shutil.copytree(warm.root, project.root)
    return project


def change(project, way):
    project.write({f"{way}/{name}": text for name, text in WAYS[way][1].items()})


def test_a_moved_checkout_runs_nothing(moved):
    assert list(map(total_parameters, moved.fill(ALL))) == [8] * len(ALL)
    assert moved.ran == {"matching": [], "tracing": [], "drawing": []}


@pytest.mark.parametrize("way", WAYS)
def test_a_change_outdates_the_model_whose_process_could_see_it(moved, way):
    change(moved, way)
    assert moved.outdated(ALL) == [f"{way}.m.net"]


def test_changed_models_are_traced_anew_although_their_bytecode_looks_current(moved):
    compileall.compile_dir(moved.root, quiet=1, force=True)
    moved.edit("helper/h.py", "2", "3")
    for way in WAYS.keys() - {"helper"}:
        change(moved, way)
    assert list(map(total_parameters, moved.fill(ORDERS))) == [12] * len(ORDERS)


@pytest.mark.parametrize("name", ["indirect", "newly_installed"])
def test_any_change_to_the_installed_distributions_outdates_a_trace(moved, name):
    moved.write(library(name, "W = 3", version="2"))
    assert moved.outdated([INSTALLED]) == ["installed.net"]


def test_an_edit_inside_an_installed_package_outdates_the_models_that_imported_it(moved):
    assert moved.outdated(ALL) == []
    moved.edit("indirect/__init__.py", "2", "3")
    assert moved.outdated(ALL) == ["installed.net"]
    moved.edit("indirect/__init__.py", "3", "2")
    assert moved.outdated(ALL) == []


@pytest.mark.parametrize(
    ("variable", "readers"),
    [("OWN_WIDTH", ["own_variable.net"]), ("LENT_WIDTH", ["lent_variable.net"]), ("OTHER", [])],
)
def test_a_variable_outdates_the_models_that_read_it(moved, monkeypatch, variable, readers):
    monkeypatch.setenv(variable, "3")
    assert moved.outdated(ALL) == ["all_variables.net", *readers]


def test_what_asked_another_program_is_traced_again_when_sphinx_starts_afresh(moved):
    assert moved.outdated(ALL, epoch="another") == ["asks_program.net"]


def test_a_change_in_the_middle_of_a_large_file_is_noticed(tmp_path):
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(2**25)
        os.utime(tmp_path / "weights", (0, 0))
        before = Sources(tmp_path).digest("file:weights")
        file.seek(2**24)
        file.write(b"x")
    assert Sources(tmp_path).digest("file:weights") != before


def test_a_new_version_of_an_editable_install_outdates_nothing(project):
    def installed(version):
        shutil.rmtree(project.root, ignore_errors=True)
        info = f"ours-{version}.dist-info"
        origin = '{"dir_info": {"editable": true}}'
        project.write({f"{info}/direct_url.json": origin, f"{info}/METADATA": version})
        with project.importable():
            return Sources(project.root).installed

    assert installed("0.1.dev1") == installed("0.1.dev2")


def test_unrelated_files_and_the_builds_own_output_outdate_nothing(moved):
    moved.write({"helper/unused.py": "", "helper/notes.txt": "", "out/index.html": ""})
    moved.write({"__pycache__/lists_all.pyc": ""})
    assert moved.outdated(ALL) == []
    assert moved.write({"new.cfg": ""}).outdated(ALL) == ["lists_all.net"]


def test_a_page_is_not_drawn_again_for_a_trace_that_came_out_the_same(moved):
    moved.edit("helper/h.py", "return 2", "return 1 + 1")
    moved.fill(ALL)
    assert (moved.ran["tracing"], moved.ran["drawing"]) == (["helper.m.net"], [])


def test_only_a_fresh_run_checks_or_overwrites_a_stored_trace(project, monkeypatch):
    # The cache cannot see what compiled code reads of the environment, so its entry goes stale.
    reader = "import ctypes\nREAD = ctypes.CDLL(None).getenv\nREAD.restype = ctypes.c_char_p"
    project.write({"env.py": model(reader, "int(READ(b'WIDTH'))")})
    orders, folder = [order("env.net", form="layers")], project.root / "traces"
    monkeypatch.setenv("WIDTH", "2")
    project.fill(orders, Store(folder, checking=False))
    (path,) = folder.iterdir()
    shutil.copytree(project.root / "cache", project.root / "out/stale")
    assert project.outdated(orders, Store(folder, checking=False)) == []

    monkeypatch.setenv("WIDTH", "3")
    (checked,) = project.fill(orders, Store(folder, checking=True))
    assert "stale" in checked.problems[0].message

    project.fill(orders, Store(folder, checking=False))
    right = path.read_text()
    assert from_json(right).parameters == 12
    shutil.copytree(project.root / "out/stale", project.root / "cache", dirs_exist_ok=True)
    assert total_parameters(project.fill(orders, Store(folder, checking=False))[0]) == 12
    assert path.read_text() == right


def test_a_new_view_is_drawn_without_a_trace_or_torch(moved, monkeypatch):
    spy = "import sys\nsys.addaudithook(lambda e, a: e == 'import' and a[0] == 'torch' and 1 / 0)"
    moved.write({"out/spy/sitecustomize.py": spy})
    monkeypatch.setenv("PYTHONPATH", str(moved.root / "out/spy"))
    views = [order("helper.m.net", direction=way) for way in ("TB", "LR")]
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
    foreign = {"notes.json", f"{'9e' * 16}.json"}
    for name in foreign:
        (tmp_path / name).write_text('{"check": "", "value": 1}')
    for path in tmp_path.iterdir():
        long_ago = path.stat().st_mtime - (KEEP_DAYS + 1) * 86400
        os.utime(path, (long_ago, long_ago))
    cache.read(used, str)
    cache.prune()
    assert {path.name for path in tmp_path.iterdir()} == {f"{used}.json", *foreign}
