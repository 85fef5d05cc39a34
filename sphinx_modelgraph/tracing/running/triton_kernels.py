"""Turns the launch of a Triton kernel into one operation, which needs no GPU.

The kernel is not run. Its source tells which tensors it stores to, and it is taken to read all
that it is given: a store may cover only a part of a tensor, and leave the rest as it was.
"""

import ast
import inspect
import linecache
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, lru_cache
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

from sphinx_modelgraph.tracing import internals
from sphinx_modelgraph.tracing.running.execution import Executor
from sphinx_modelgraph.tracing.running.patching import patched

#: What code that insists on a GPU is told.
ON_GPU = {"is_cuda": True, "device": torch.device("cuda")}
#: Triton's functions whose result is data, and so no longer points into their argument.
_LOADS = ("load", "atomic_", "gather", "load_tensor_descriptor")
_STORES = ("store", "atomic_", "scatter")


def insists_on_gpu(frame: FrameType) -> bool:
    """Whether code beside a kernel is checking that a tensor is on a GPU, and would raise if not.

    Code that merely chooses by the device takes its path for the CPU, which shows more.
    """
    if "triton" not in frame.f_globals:
        return False
    return frame.f_lineno in _checking_lines("".join(linecache.getlines(frame.f_code.co_filename)))


@lru_cache(maxsize=32)
def _checking_lines(source: str) -> frozenset[int]:
    tests = (
        node.test
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Assert)
        or (isinstance(node, ast.If) and isinstance(node.body[0], ast.Raise))
    )
    about_gpu = (test for test in tests if "cuda" in ast.unparse(test))
    return frozenset(
        n for test in about_gpu for n in range(test.lineno, (test.end_lineno or 0) + 1)
    )


@contextmanager
def launches_recorded(executor: Executor) -> Iterator[None]:
    """Have `kernel[grid](...)` hand an operation to the function modes."""

    def launcher(kernel: Any, grid: Any) -> Callable[..., None]:
        return lambda *args, **kwargs: _launch(_python_function(kernel), args, kwargs, executor)

    # Importing Triton for a model that has not would take a second.
    interface = getattr(sys.modules.get("triton.runtime.jit"), "KernelInterface", None)
    with patched(interface, "__getitem__", launcher) if interface else nullcontext():
        yield


def _launch(function: Any, args: Any, kwargs: dict[str, Any], executor: Executor) -> None:
    given = dict(zip(inspect.signature(function).parameters, args, strict=False)) | kwargs
    # A descriptor, and a tensor that is read as another dtype, keep their tensor as `base`.
    bases = {k: v if isinstance(v, Tensor) else getattr(v, "base", v) for k, v in given.items()}
    tensors = {name: value for name, value in bases.items() if isinstance(value, Tensor)}
    stored = _stored_parameters(function)
    written = [tensor for name, tensor in tensors.items() if name in stored]
    with torch.no_grad():
        _operation(function)([t for name, t in tensors.items() if name not in stored], written)
    with internals.unobserved():
        for tensor in written if executor.weightless else ():
            executor.discard(tensor)


@lru_cache(maxsize=256)
def _operation(function: Any) -> Callable[[list[Tensor], list[Tensor]], None]:
    """A function with the kernel's name, which a function mode sees as it sees torch's own."""

    def operation(read: list[Tensor], written: list[Tensor]) -> None:
        if has_torch_function(tensors := (*read, *written)):
            handle_torch_function(operation, tensors, read, written)
        else:
            torch.ops.sphinx_modelgraph.launch(read, written)

    _library()
    # The prefix keeps a kernel named `softmax` from being taken for torch's.
    name = function.__name__.strip("_")
    operation.__name__ = name if name.startswith("triton") else f"triton_{name}"
    return operation


@cache
def _library() -> torch.library.Library:
    """An operator that reads and writes what a kernel does. Its cost counts as unknown."""

    def zero(read: list[Tensor], written: list[Tensor]) -> None:
        for tensor in written:
            tensor.zero_()

    library = torch.library.Library("sphinx_modelgraph", "FRAGMENT")
    library.define("launch(Tensor[] read, Tensor(a!)[] written) -> ()")
    library.impl("launch", zero, "CompositeExplicitAutograd")
    return library


def _python_function(kernel: Any) -> Any:
    """The function under `triton.jit`, and under any autotuner or heuristics around that."""
    while not inspect.isfunction(kernel) and hasattr(kernel, "fn"):
        kernel = kernel.fn
    return kernel


@lru_cache(maxsize=256)
def _stored_parameters(function: Any) -> frozenset[str]:
    """The parameters that the pointer of some store is derived from, here or in a helper."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    pointers = {name: {name} for name in inspect.signature(function).parameters}

    def sources(node: ast.AST) -> set[str]:
        if isinstance(node, ast.Name):
            return pointers.get(node.id, set())
        if isinstance(node, ast.Call) and _called_name(node).startswith(_LOADS):
            return set()
        return set().union(*map(sources, ast.iter_child_nodes(node)))

    assignments = [node for node in ast.walk(tree) if isinstance(node, ast.Assign | ast.AnnAssign)]
    for node in sorted(assignments, key=lambda node: node.lineno):
        for target, value in _assigned(node):
            pointers[target] = pointers.get(target, set()) | sources(value)
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    targets = (target for call in calls for target in _stored_by(call, function))
    return frozenset().union(*map(sources, targets))


def _assigned(node: ast.Assign | ast.AnnAssign) -> Iterator[tuple[str, ast.expr]]:
    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
        names = [part.id for part in ast.walk(target) if isinstance(part, ast.Name)]
        if isinstance(node.value, ast.Tuple) and len(node.value.elts) == len(names):
            yield from zip(names, node.value.elts, strict=True)
        elif node.value:
            yield from ((name, node.value) for name in names)


def _stored_by(call: ast.Call, caller: Any) -> list[ast.expr]:
    """The pointers that a call stores through."""
    owner = call.func.value if isinstance(call.func, ast.Attribute) else None
    module = caller.__globals__.get(ast.unparse(owner).partition(".")[0]) if owner else None
    namespace = vars(module) if inspect.ismodule(module) else caller.__globals__
    name, keywords = _called_name(call), {each.arg: each.value for each in call.keywords}
    found = namespace.get(name)
    if hasattr(found, "fn") and (helper := _python_function(found)) is not caller:
        given = dict(zip(inspect.signature(helper).parameters, call.args, strict=False)) | keywords
        return [value for key, value in given.items() if key in _stored_parameters(helper)]
    if not name.startswith(_STORES):
        return []
    # A descriptor stores by a method of its own.
    return [owner] if owner and module is None else [*call.args, *keywords.values()][:1]


def _called_name(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]
