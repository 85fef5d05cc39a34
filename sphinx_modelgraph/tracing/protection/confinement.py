"""Runs a call that the user did not write, so that it can do no harm.

That is a glob's match, or a call with arguments that were worked out. It changes no file outside a
temporary folder of its own, starts no process and opens no connection. An audit hook refuses these
in words. In a process of our own, Linux refuses them as well, which stops compiled code.
"""

import atexit
import errno
import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from multiprocessing.process import BaseProcess
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from sphinx_modelgraph.errors import RefusedError, TraceError
from sphinx_modelgraph.tracing.protection import effects, landlock
from sphinx_modelgraph.tracing.protection.imports import imports_through
from sphinx_modelgraph.tracing.recording.failures import user_line
from sphinx_modelgraph.tracing.running.devices import OnCpu
from sphinx_modelgraph.tracing.running.patching import patched

T = TypeVar("T")
_EVENTS = effects.FILES | effects.NETWORK | effects.PROCESSES
_DEVICES = Path("/dev")
#: Names such as ".config", "__pycache__" and "site-packages".
_LIBRARY_PLACE = re.compile(r"^\.|cache|-packages$", re.IGNORECASE)
_ADVICE = (
    "To allow it, name the target in full, in a directive, in modelgraph_autodoc or on the command "
    "line, and give it the arguments that it needs."
)
_active: "_Confinement | None" = None
_process_is_ours = False


class Refusal(BaseException):
    """It passes a library's `except Exception`, which would wait and try again."""


@contextmanager
def own_process() -> Iterator[None]:
    """Declare that this process exists to trace, so that no thread of a caller runs in it."""
    with patched(sys.modules[__name__], "_process_is_ours", True):
        yield


def confined(call: Callable[[], T], label: str, reason: str) -> T:
    """What `call` returns. Raises RefusedError if it tried to do harm, even if it carried on.

    `reason` says why the user did not write the call, as in "a pattern chose it".
    """
    if _active is not None:
        return _active.explaining(call, label, reason)
    with tempfile.TemporaryDirectory(prefix="modelgraph-", ignore_cleanup_errors=True) as folder:
        confinement = _Confinement(Path(folder).resolve())
        explained = partial(confinement.explaining, call, label, reason)
        with confinement.applied():
            # A thread that the call leaves behind stays restricted, which no caller may inherit.
            if _process_is_ours and landlock.version():
                return _in_restricted_thread(explained, [folder, str(_DEVICES)])
            return explained()


def is_confined() -> bool:
    """Whether a confined call is running."""
    return _active is not None


def forgive(error: BaseException | None) -> None:
    """Let the confined call go on after `error`, if that is a refusal that our own code handles."""
    if _active is not None and _active.refusal is error:
        _active.refusal = None


def _was_denied(error: BaseException) -> bool:
    """Whether the kernel may have refused compiled code, whose errors are of any class."""
    return type(error) is TraceError and os.strerror(errno.EACCES) in str(error)


class _Confinement:
    """The rules for one call, and the stand-ins that apply them where there is no audit event."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._usual_folder = folder, tempfile.gettempdir()
        #: The caller's other threads go on with their own business.
        others = set(threading.enumerate()) - {threading.current_thread()}
        self._free = set() if _process_is_ours else others
        self._importing: set[threading.Thread] = set()
        self._made_by_imports: set[Path] = set()
        self.refusal: Refusal | None = None

    def _temporary_folder(self) -> str:
        # What an import keeps in a temporary folder has to outlive ours.
        is_usual = threading.current_thread() in self._free | self._importing
        return self._usual_folder if is_usual else str(self._folder)

    @contextmanager
    def applied(self) -> Iterator[None]:
        _listen()
        stand_ins = [
            (sys.modules[__name__], "_active", self),
            (tempfile, "_gettempdir", self._temporary_folder),
            (time, "sleep", self._after(self._check_not_refused, time.sleep)),
            (BaseProcess, "start", self._after(self._check_process, BaseProcess.start)),
            (atexit, "register", partial(self._at_exit, atexit.register)),
            (threading.Thread, "start", self._inheriting_freedom(threading.Thread.start)),
            (ThreadPoolExecutor, "submit", self._confining_work(ThreadPoolExecutor.submit)),
        ]
        with ExitStack() as stack:
            stack.enter_context(effects.writers_audited())
            stack.enter_context(imports_through(self._import))
            for owner, name, stand_in in stand_ins:
                stack.enter_context(patched(owner, name, stand_in))
            yield

    def explaining(self, call: Callable[[], T], label: str, reason: str) -> T:
        """Make the call, and turn a refusal into an error that says how to allow it."""
        try:
            result = call()
            self._check_not_refused()
        except (Exception, Refusal) as error:
            refusal, self.refusal = self.refusal, None
            if refusal:
                problem = f"{label} would {refusal}, which is not allowed because {reason}."
                raise RefusedError(f"{problem}{user_line(refusal)}\n{_ADVICE}") from None
            if _was_denied(error):
                rule = f"It may not write files or use the network, because {reason}."
                raise RefusedError(f"{error}\n{rule} {_ADVICE}") from None
            raise
        return result

    def judge(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Raise if the audited event is not allowed."""
        thread = threading.current_thread()
        if thread in self._free:
            return
        if event in effects.NETWORK:
            self._refuse("use the network")
        elif event in effects.PROCESSES:
            # Libraries run programs to find a compiler or a shared library.
            if thread not in self._importing:
                self._refuse("start or signal a process")
        else:
            for path in effects.changed_paths(event, arguments):
                is_ours = path.is_relative_to(self._folder) or path.parent == _DEVICES
                if not (is_ours or (thread in self._importing and self._is_cache(path))):
                    self._refuse(f"write or delete {path}")

    def _is_cache(self, path: Path) -> bool:
        """An import may add files and renew caches. It may be a script that would destroy data."""
        if not path.exists():
            self._made_by_imports.add(path)
        if not self._made_by_imports.isdisjoint([path, *path.parents]):
            return True
        shared = {Path.cwd(), *Path.cwd().parents}
        places = (place for place in [path, *path.parents] if place not in shared)
        return any(_LIBRARY_PLACE.search(place.name) for place in places)

    def _refuse(self, effect: str) -> None:
        refusal = Refusal(effect)
        self.refusal = self.refusal or refusal
        raise refusal

    def _check_not_refused(self) -> None:
        """A loop that catches everything must not wait for its next try."""
        if self.refusal and threading.current_thread() not in self._free:
            raise self.refusal

    def _check_process(self) -> None:
        """The "spawn" method of multiprocessing raises no event."""
        self.judge("os.fork", ())

    def _after(self, check: Callable[[], None], function: Callable[..., T]) -> Callable[..., T]:
        def checked(*args: Any, **kwargs: Any) -> T:
            check()
            return function(*args, **kwargs)

        return checked

    def _at_exit(self, register: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """What the call leaves for the end of the process would run unconfined."""
        is_standard = str(getattr(function, "__module__", "")) in ("weakref", "logging")
        if is_standard or threading.current_thread() in self._free | self._importing:
            register(function, *args, **kwargs)
        return function

    def _import(self, load: Callable[[], T]) -> T:
        thread = threading.current_thread()
        if thread in self._importing:
            return load()
        self._importing.add(thread)
        try:
            return load()
        finally:
            self._importing.remove(thread)

    def _inheriting_freedom(self, start: Callable[[Any], None]) -> Callable[[Any], None]:
        def inheriting(thread: threading.Thread) -> None:
            if threading.current_thread() in self._free:
                self._free.add(thread)
            start(thread)

        return inheriting

    def _confining_work(self, submit: Callable[..., Any]) -> Callable[..., Any]:
        """A pool's threads may be older than the call that gives them work."""

        def run(work: Callable[[], T]) -> T:
            thread = threading.current_thread()
            was_free = {thread} & self._free
            self._free -= was_free
            try:
                return work()
            finally:
                self._free |= was_free

        def confining(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if threading.current_thread() in self._free:
                return submit(pool, function, *args, **kwargs)
            return submit(pool, run, partial(function, *args, **kwargs))

        return confining


def _in_restricted_thread(call: Callable[[], T], writable: list[str]) -> T:
    """Run `call` under Landlock. This thread does its imports, which may write their caches."""
    requests: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
    outcome: Future[T] = Future()

    def restricted() -> T:
        landlock.restrict_thread(writable)
        return call()

    def run() -> None:
        _settle(outcome, restricted)
        requests.put(None)

    def relay(load: Callable[[], Any]) -> Any:
        if threading.current_thread() is not thread:
            return load()
        module: Future[Any] = Future()
        requests.put((module, load))
        return module.result()

    thread = threading.Thread(target=run, daemon=True)
    with imports_through(relay):
        thread.start()
        for request in iter(requests.get, None):
            with OnCpu():
                _settle(*request)
    return outcome.result()


def _settle(future: Future[T], function: Callable[[], T]) -> None:
    try:
        future.set_result(function())
    except BaseException as error:
        future.set_exception(error)


@cache
def _listen() -> None:
    """An audit hook cannot be removed, so there is only ever one."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if _active is not None and event in _EVENTS:
            _active.judge(event, arguments)

    sys.addaudithook(audit)
