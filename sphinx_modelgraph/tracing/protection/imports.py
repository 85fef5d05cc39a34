"""Lets a protection treat an import apart from the code that asked for it.

An import happens once, and the modules that it loads outlive the trace.
"""

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from sys import modules
from typing import Any

from sphinx_modelgraph.tracing.running.patching import patched

#: Is given a function that does the import, and must return what that returns.
AroundImport = Callable[[Callable[[], Any]], Any]


@contextmanager
def imports_through(around: AroundImport) -> Iterator[None]:
    """Have `around` run each first import of a module, in any thread."""
    # Nothing public lies on the way of both the statement and `import_module`.
    machinery: Any = vars(importlib)["_bootstrap"]
    plain = machinery._find_and_load

    def find_and_load(name: str, *rest: Any) -> Any:
        return plain(name, *rest) if name in modules else around(partial(plain, name, *rest))

    with patched(machinery, "_find_and_load", find_and_load):
        yield
