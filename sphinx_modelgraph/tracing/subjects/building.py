"""Building a model without allocating or initialising its weights, or on the CPU within a limit."""

import math
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache, wraps
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.nn.parameter import is_lazy

from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.protection.global_state import GlobalState
from sphinx_modelgraph.tracing.recording import large_constants
from sphinx_modelgraph.tracing.running.arguments import Signature, tensors_in
from sphinx_modelgraph.tracing.running.budget import Budget
from sphinx_modelgraph.tracing.running.devices import META, OnCpu, without_devices
from sphinx_modelgraph.tracing.running.execution import Executor, NeedsValues
from sphinx_modelgraph.tracing.running.kernels import FILLS
from sphinx_modelgraph.tracing.running.operations import Operation, Role, operation
from sphinx_modelgraph.tracing.running.patching import patched
from sphinx_modelgraph.tracing.running.rehearsal import Effect, rehearse

#: Tensors up to this size stay real, so that `linspace(...).item()` in a constructor works.
_MAX_REAL_SIZE = 2**16
_INITIALISERS = FILLS | {"kaiming_uniform_", "constant_", "erfinv_", "mul_", "add_", "clamp_"}
#: The commonest functions of `torch.nn.init`. Each runs several operations on its way to a fill.
_WHOLE_INITIALISERS = ("ones_", "zeros_", "constant_", "kaiming_uniform_", "kaiming_normal_")
_SIZED = frozenset({"empty", "zeros", "ones", "rand", "randn"})
_LOADERS = frozenset({"load_state_dict", "from_pretrained"})


class Build:
    """One attempt to build a model."""

    def __init__(self, weightless: bool, budget: Budget, state: GlobalState) -> None:
        self._weightless, self._state = weightless, state
        self.executor = Executor(
            weightless, max_size=_MAX_REAL_SIZE, budget=budget, backups=state.backups
        )
        #: Bytes in the parameters made so far.
        self.size = 0

    def run(self, make: Callable[[], Any], code: list[Any]) -> Any:
        """Call `make`, which runs the functions and classes in `code`.

        Raises NeedsValues if it loads or computes with weights that are missing, and OverBudget.
        """
        # No variable holds the mode, which holds this frame.
        with (
            self._state.building(code),
            register_module_parameter_registration_hook(self._registered),
            _initialisers_skipped() if self._weightless else nullcontext(),
            _Weightless(self.executor, sys._getframe())
            if self._weightless
            else _Limited(self.executor),
        ):
            made = make()
        if self.executor.refusal is not None:
            raise self.executor.refusal
        if self.executor.budget.excess is not None:
            raise self.executor.budget.excess
        return made

    def _registered(self, module: nn.Module, name: str, parameter: Any) -> None:
        if parameter is None or is_lazy(parameter):
            return
        replaced = internals.own_parameters(module).get(name)
        with internals.unobserved():
            if replaced is None:
                self.size += parameter.numel() * parameter.dtype.itemsize
            elif self._weightless and replaced.is_meta and not parameter.is_meta:
                _refuse_checkpoint(self.executor)
            if not self._weightless:
                # `torch.Tensor(n, m)` passes no mode, so this is the first sight of it.
                self.executor.budget.hold([parameter])
                self.executor.budget.require(0, "its weights")


@contextmanager
def _initialisers_skipped() -> Iterator[None]:
    """Have the commonest initialisers return at once for a weight that has no data."""
    with ExitStack() as stack:
        for name in _WHOLE_INITIALISERS:
            stack.enter_context(patched(nn.init, name, _skipping(getattr(nn.init, name))))
        yield


@cache
def _skipping(initialiser: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(initialiser)
    def initialise(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        if type(tensor) is nn.Parameter and internals.is_meta(tensor):
            return tensor
        return initialiser(tensor, *args, **kwargs)

    return initialise


def _refuse_checkpoint(executor: Executor) -> None:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name in _LOADERS:
            executor.refusal = NeedsValues("it loads a checkpoint")
            raise executor.refusal
        frame = frame.f_back


class _Limited(OnCpu):
    """Refuses a tensor that is too large before it is allocated."""

    def __init__(self, executor: Executor) -> None:
        super().__init__()
        self._executor = executor

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        op, args, kwargs = without_devices(operation(func), args, kwargs or {}, keep_meta=True)
        if op.role in (Role.QUERY, Role.PLACE, Role.VIEW):
            return op.function(*args, **kwargs)
        signature = Signature(args, kwargs)
        operands = signature.operands
        if "meta" in str(kwargs.get("device")) or any(is_lazy(t) or t.is_meta for t in operands):
            return op.function(*args, **kwargs)
        effect = Effect(writes=[(0, None)] if op.in_place and operands else [])
        if op.role in (Role.FACTORY, Role.COMPUTE, Role.RESHAPE) and not op.in_place:
            with internals.unobserved():
                effect = rehearse(op, args, kwargs, signature)
        self._executor.prepare(op, operands, effect)
        result = op.function(*args, **kwargs)
        if effect.memory or op.role in (Role.IMPORT, Role.REBIND):
            self._executor.budget.hold(tensors_in(result))
        return result


class _Weightless(OnCpu):
    """Sends weights to the meta device. A plain `torch.device("meta")` would send everything."""

    def __init__(self, executor: Executor, root: FrameType) -> None:
        super().__init__()
        self._executor, self._root = executor, root
        self._module_count = len(sys.modules)

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        op, kwargs = operation(func), kwargs or {}
        if op.role == Role.QUERY:
            return func(*args, **kwargs)
        result = self._run(op, types, args, kwargs)
        large_constants.follow(op.name, func, args, kwargs, result)
        return result

    def _run(self, op: Operation, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        func, name, role = op.function, op.name, op.role
        if role == Role.PLACE or role == Role.VIEW or "storage" in name:
            return func(*args, **kwargs)
        if len(sys.modules) != self._module_count and self._is_importing():
            return super().__torch_function__(func, types, args, kwargs)
        if role == Role.IMPORT and args and type(args[0]) in (int, float):
            return super().__torch_function__(func, types, args, kwargs)
        if name in _SIZED and (size := _size(args)) is not None:
            is_weight = name == "empty" and (kwargs.get("dtype") or torch.float).is_floating_point
            if size > (1 if is_weight else _MAX_REAL_SIZE):
                return func(*args, **{**kwargs, "device": META, "pin_memory": False})
            return super().__torch_function__(func, types, args, kwargs)
        if op.in_place:
            target = args[0] if args else kwargs.get("tensor")
            if isinstance(target, Tensor) and not is_lazy(target):
                self._executor.backups.before_use([], [target])
                if name in _INITIALISERS and self._skips(target, name):
                    return target
                if (
                    name in FILLS
                    and all(type(arg) in (int, float) for arg in args[1:])
                    and not kwargs
                ):
                    return func(*args)
                if name == "copy_" and self._executor.is_hollow(target):
                    _refuse_checkpoint(self._executor)
        if any(isinstance(arg, Tensor) and is_lazy(arg) for arg in args):
            return super().__torch_function__(func, types, args, kwargs)
        op, args, kwargs = without_devices(op, args, kwargs, keep_meta=True)
        if str(kwargs.get("device")) == "meta" or (name == "to" and args[0].is_meta):
            return op.function(*args, **kwargs)
        return self._executor.run(op, args, kwargs).result

    def _skips(self, target: Tensor, name: str) -> bool:
        if target.is_meta:
            return True
        # `torch.Tensor(n, m)` passes no mode. Its memory costs nothing until it is filled.
        fills = name in FILLS or name in ("kaiming_uniform_", "constant_")
        if fills and target.numel() > _MAX_REAL_SIZE:
            self._executor.discard(target)
            return True
        return False

    def _is_importing(self) -> bool:
        """What a module makes at import outlives this build, so it must be real."""
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame is not self._root:
            if frame.f_code.co_filename.startswith("<frozen importlib"):
                return True
            frame = frame.f_back
        self._module_count = len(sys.modules)
        return False


def _size(args: tuple[Any, ...]) -> int | None:
    """The number of elements that a factory's positional arguments ask for, if that is known."""
    sizes = args[0] if len(args) == 1 and isinstance(args[0], tuple | list) else args
    try:
        return math.prod(map(operator.index, sizes)) if args else None
    except (TypeError, RuntimeError):
        return None
