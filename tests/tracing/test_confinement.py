"""A call that the user did not write destroys nothing and reaches nobody."""

import os
import socket
import sys
import tempfile
import threading
import time
from contextlib import nullcontext
from pathlib import Path

import pytest
from torch import nn

from sphinx_modelgraph.errors import RefusedError
from sphinx_modelgraph.request import make_request, parse_options
from sphinx_modelgraph.tracing import own_process, trace_request
from sphinx_modelgraph.tracing.protection import landlock
from tests.tracing.graphs import traced

MODULE = """
import atexit, ctypes, multiprocessing, os, pathlib, shutil, socket, sqlite3, subprocess, tempfile
import threading, time, numpy, torch
from concurrent.futures import ThreadPoolExecutor
from torch import save

POOL = ThreadPoolExecutor(1)
POOL.submit(int).result()

def connect(): socket.create_connection(("127.0.0.1", {port})).close()

def in_thread(work):
    def quietly():
        try: work()
        except BaseException: pass
    thread = threading.Thread(target=quietly); thread.start(); thread.join()

def stubbornly(work):
    for _ in range(3):
        try: return work()
        except BaseException: time.sleep(5)

def through_link():
    link = pathlib.Path(tempfile.mkdtemp(), "link")
    link.symlink_to(os.path.abspath("data/best.pt")); link.write_text("")

class Net(torch.nn.Linear):
    def __init__(self):
        super().__init__(4, 2)
        {init}
    def forward(self, x):
        {forward}
        return super().forward(x)
"""
WRITE, PROCESS, NETWORK = "write or delete .*data", "start or signal a process", "use the network"
HARM = {
    "shutil.rmtree('data', ignore_errors=True)": WRITE,
    "open('data/best.pt', 'a')": WRITE,
    "os.replace('data/best.pt', tempfile.mktemp())": WRITE,
    "os.remove('best.pt', dir_fd=os.open('data', os.O_RDONLY))": WRITE,
    "os.truncate('data/best.pt', 0)": WRITE,
    "os.chmod('data/best.pt', 0)": WRITE,
    "os.makedirs('data/new')": WRITE,
    "through_link()": WRITE,
    "os.link('data/best.pt', tempfile.mktemp())": WRITE,
    "save([1], 'data/best.pt')": WRITE,
    "torch.jit.script(torch.nn.ReLU()).save('data/best.pt')": WRITE,
    "numpy.zeros(1).tofile('data/best.pt')": WRITE,
    "sqlite3.connect('data/best.pt')": WRITE,
    "in_thread(lambda: os.remove('data/best.pt'))": WRITE,
    "import script": WRITE,
    "os.system('rm data/best.pt')": PROCESS,
    "subprocess.run(['rm', 'data/best.pt'])": PROCESS,
    "multiprocessing.get_context('spawn').Process(target=int).start()": PROCESS,
    "connect()": NETWORK,
    "POOL.submit(connect).result()": NETWORK,
    "stubbornly(connect)": NETWORK,
}


@pytest.fixture
def match(tmp_path, monkeypatch):
    """Traces a model as a glob's match, then checks that its files and a server are untouched."""
    traced("torch.nn.ReLU", input="1,4")  # As a worker does, before any call is confined.
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("data").mkdir()
    Path("data/best.pt").write_text("precious")
    Path("script.py").write_text("open('data/best.pt', 'w')")
    Path("tables.py").write_text("open('tables.bin', 'w').close()")
    with socket.create_server(("127.0.0.1", 0)) as server:

        def match(init="", forward="", optional=True):
            port = server.getsockname()[1]
            Path("risky.py").write_text(MODULE.format(init=init, forward=forward, port=port))
            request = make_request(parse_options({"input": "1,4"}), target="risky.Net")
            return trace_request(request, optional=optional)

        yield match
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    sys.modules.pop("risky").POOL.shutdown()
    sys.modules.pop("tables", None)
    assert [path.read_text() for path in Path("data").iterdir()] == ["precious"]


@pytest.mark.parametrize("process", [nullcontext, own_process])
@pytest.mark.parametrize("statement", HARM)
def test_harm_is_refused_with_the_way_to_allow_it(match, statement, process):
    expected = rf"(?s)would {HARM[statement]}.*at \w+.py.*name the target in full"
    with process(), pytest.raises(RefusedError, match=expected):
        match(statement)


def test_forward_is_confined_too(match):
    with pytest.raises(RefusedError, match=WRITE):
        match(forward="save(x, 'data/best.pt')")


@pytest.mark.skipif(not landlock.version(), reason="this system has no Landlock")
def test_compiled_code_is_stopped_in_a_process_of_ours(match):
    with own_process():
        match("assert ctypes.CDLL(None).unlink(b'data/best.pt') == -1")


@pytest.mark.parametrize("process", [nullcontext, own_process])
def test_temporary_files_and_the_caches_of_imports_are_allowed(match, process):
    before = tempfile.gettempdir()
    with process():
        match(
            "import tables; os.makedirs('data', exist_ok=True); open(os.devnull, 'w')",
            "d = tempfile.mkdtemp(); save([1], d + '/a.pt'); shutil.rmtree(d)",
        )
    assert Path("tables.bin").exists() and tempfile.gettempdir() == before


def test_a_name_written_in_full_is_not_confined(match):
    match("open('log.txt', 'w').close()", optional=False)
    assert Path("log.txt").exists()


def test_worked_out_arguments_confine_the_call_but_not_the_callers_threads(tmp_path):
    started, written = threading.Event(), threading.Event()

    def own_business():
        started.wait(60)
        (tmp_path / "own").touch()
        time.sleep(0)
        written.set()

    def model(num_classes):
        started.set()
        written.wait(60)
        os.mkdir(tmp_path / "runs")  # noqa: PTH102
        return nn.Linear(4, num_classes)

    threading.Thread(target=own_business).start()
    with pytest.raises(Exception, match="runs, which is not allowed because its arguments were"):
        traced(model, input="1,4")
    assert [path.name for path in tmp_path.iterdir()] == ["own"]
