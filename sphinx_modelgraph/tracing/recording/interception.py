"""Seeing every operation of a run, in whichever language or thread it happens."""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.recording.calls import CallStack
from sphinx_modelgraph.tracing.running.arguments import ORDINARY, tensors_in
from sphinx_modelgraph.tracing.running.devices import PLACES, without_devices
from sphinx_modelgraph.tracing.running.execution import Executed, Executor, NeedsValues
from sphinx_modelgraph.tracing.running.operations import Operation, Role, operation
from sphinx_modelgraph.tracing.running.patching import patched
from sphinx_modelgraph.tracing.running.triton_kernels import (
    ON_GPU,
    insists_on_gpu,
    launches_recorded,
)

#: Seconds for which a new thread runs alone. That keeps the order of nodes the same on every
#: run, and a thread that waits for its parent holds it up no longer than this.
_HEAD_START = 2.0


class Observer:
    """Is told of each operation that touches data."""

    def ran(self, op: Operation, args: Any, kwargs: Any, outcome: Executed, hidden: bool) -> Any:
        """Return what the model gets. A `hidden` operation is a kernel that no Python called."""
        return outcome.result

    def failed(self, operands: list[Tensor]) -> None:
        """Note that an operation on these tensors raised."""

    def asked(self, op: Operation, args: Any, answer: Any) -> None:
        """Note that the model read a tensor's `.grad`."""


class Interceptor:
    """Has an executor run each operation, and tells an observer."""

    def __init__(self, executor: Executor, observer: Observer, stack: CallStack) -> None:
        self.executor, self.observer, self._stack = executor, observer, stack
        self.lock = threading.RLock()
        self.active = True

    def call(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Run `function` as the model's own call."""
        try:
            with (
                _uncompiled(),
                launches_recorded(self.executor),
                self._following_threads(),
                _FunctionWatcher(self).entered(),
            ):
                result = self._stack.run(self._stack.root, function, args, kwargs)
        except Exception:
            # TorchScript and threads turn a refusal into an error of their own.
            if self.executor.refusal is None:
                raise
        finally:
            self.active = False
        if self.executor.refusal is not None:
            raise self.executor.refusal
        return result

    def _followed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, made fit to run in another thread: modes belong to one."""
        call = self._stack.locate(sys._getframe()).call

        def run(*args: Any, **kwargs: Any) -> Any:
            with _FunctionWatcher(self).entered():
                return self._stack.run(call, function, args, kwargs)

        return run

    @contextmanager
    def _following_threads(self) -> Iterator[None]:
        plain_start, plain_submit = threading.Thread.start, ThreadPoolExecutor.submit

        def start(thread: threading.Thread) -> None:
            pooled = sys._getframe(1).f_globals.get("__name__", "").startswith("concurrent.")
            if pooled or not self._stack.is_running():
                return plain_start(thread)
            followed = self._followed(thread.run)

            def run() -> None:
                with suppress(NeedsValues):  # The run raises it again when it ends.
                    followed()

            vars(thread)["run"] = run
            plain_start(thread)
            return thread.join(_HEAD_START)

        def submit(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
            if not self._stack.is_running():
                return plain_submit(pool, function, *args, **kwargs)
            future = plain_submit(pool, self._followed(function), *args, **kwargs)
            wait([future], _HEAD_START)
            return future

        with (
            patched(threading.Thread, "start", start),
            patched(ThreadPoolExecutor, "submit", submit),
        ):
            yield


@contextmanager
def _uncompiled() -> Iterator[None]:
    """Run compiled and scripted code one plain operation at a time."""
    with ExitStack() as stack:
        stack.enter_context(torch.jit.optimized_execution(False))
        if "torch._dynamo" in sys.modules:
            stack.enter_context(internals.compiler_off())
        yield


class _FunctionWatcher(TorchFunctionMode):
    """Sees the operations that one thread calls from Python."""

    def __init__(self, interceptor: Interceptor) -> None:
        super().__init__()
        self._interceptor = interceptor
        self._kernels: Any = None
        self.busy = False

    @contextmanager
    def entered(self) -> Iterator[None]:
        self._kernels = _HiddenKernelWatcher(self)
        try:
            with self, self._kernels:
                yield
        finally:
            self._kernels = None  # A cycle would keep the whole model for the collector.

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if self.busy or not self._interceptor.active:
            return func(*args, **kwargs)
        if not ORDINARY.issuperset(types) and not all(issubclass(kind, Tensor) for kind in types):
            # An fx proxy or another tensor-like object takes the call, and we see what it runs.
            return NotImplemented
        op = operation(func)
        name = op.name
        if name in ON_GPU and op.form == "attribute" and insists_on_gpu(sys._getframe(1)):
            return ON_GPU[name]
        if op.role == Role.QUERY:
            if name == "detach_" and internals.view_base(args[0]) is not args[0]:
                return args[0]  # Torch refuses a view, and we may have put one in its place.
            answer = func(*args, **kwargs)
            if name == "grad":
                self._interceptor.observer.asked(op, args, answer)
            return answer
        if op.role == Role.PLACE:
            return PLACES[name]
        if name == "type" and len(args) == 1 and not kwargs:
            return func(*args).replace(".meta.", ".")
        if name in _CONTROL_FLOW and isinstance(func, internals.HigherOrderOperator):
            with self:
                return _CONTROL_FLOW[name](*args, **kwargs)
        suspended = self._kernels.suspend()
        try:
            return self.handle(op, args, kwargs, hidden=False)
        finally:
            if suspended:
                self._kernels.resume()

    def handle(self, op: Operation, args: Any, kwargs: dict[str, Any], hidden: bool) -> Any:
        interceptor = self._interceptor
        self.busy = True
        try:
            with interceptor.lock:
                op, args, kwargs = without_devices(op, args, kwargs)
                outcome = interceptor.executor.run(op, args, kwargs, below_autograd=hidden)
                return interceptor.observer.ran(op, args, kwargs, outcome, hidden)
        except (Exception, NeedsValues):
            interceptor.observer.failed(tensors_in([args, list(kwargs.values())]))
            raise
        finally:
            self.busy = False


class _HiddenKernelWatcher(internals.DispatchMode):
    """Sees what TorchScript and C++ extensions run, which a function mode does not."""

    def __init__(self, functions: _FunctionWatcher) -> None:
        super().__init__()
        self._functions = functions

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        op = operation(func)
        if self._functions.busy or op.role == Role.QUERY:
            return func(*args, **(kwargs or {}))
        return self._functions.handle(op, args, kwargs or {}, hidden=True)


def _cond(predicate: Any, if_true: Any, if_false: Any, operands: Any = ()) -> Any:
    return (if_true if predicate else if_false)(*operands)


def _while_loop(condition: Any, body: Any, carried: Any, fixed: Any = ()) -> Any:
    while condition(*carried, *fixed):
        carried = body(*carried, *fixed)
    return tuple(carried)


#: Operators that would run a model's own functions out of our sight, as plain Python.
_CONTROL_FLOW: dict[str, Callable[..., Any]] = {"cond": _cond, "while_loop": _while_loop}
