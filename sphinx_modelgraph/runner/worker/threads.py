"""Which threads this process has. A fork has none of them but its own."""

from contextlib import suppress
from pathlib import Path


def thread_ids() -> set[str]:
    """The threads that a fork would lose, those of compiled libraries too. Linux alone tells."""
    found = set()
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):
            # pyarrow, which pandas imports, starts this one for its allocator. It is safe to fork.
            if (thread / "comm").read_text().strip() != "jemalloc_bg_thd":
                found.add(thread.name)
    return found
