"""Making `to_dlpack` visible, which hands out a tensor's memory without telling any mode."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function
from torch.utils.dlpack import to_dlpack as _unseen

from sphinx_modelgraph.tracing.running.patching import patched


def to_dlpack(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Torch's function of this name, as an operation that a function mode sees."""
    if has_torch_function((tensor,)):
        return handle_torch_function(to_dlpack, (tensor,), tensor, *args, **kwargs)
    return _unseen(tensor, *args, **kwargs)


@contextmanager
def exports_visible(modules: Iterable[str]) -> Iterator[None]:
    """Stand in for `to_dlpack` in torch, and under any name in these Python modules."""
    with ExitStack() as stack:
        for name in ("torch", "torch.utils.dlpack"):
            stack.enter_context(patched(sys.modules[name], "to_dlpack", to_dlpack))
        for name in modules:
            if not name.startswith("torch.") and (module := sys.modules.get(name)):
                for alias in [key for key, value in vars(module).items() if value is _unseen]:
                    stack.enter_context(patched(module, alias, to_dlpack))
        yield
