"""How much memory this machine or its container has left, and a ceiling for this process."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_GROUPS = Path("/sys/fs/cgroup")
#: For each version of control groups: their root, the file with a limit, and the name under which
#: memory.stat counts what cannot be dropped as a cache can.
_VERSIONS = {
    "": (_GROUPS, "memory.max", "anon"),
    "memory": (_GROUPS / "memory", "memory.limit_in_bytes", "total_rss"),
}
#: Address space for libraries and threads, and for tensors that are reserved and never touched.
_SLACK = 4 * 10**9


def free_memory() -> int:
    """The bytes that may still be used here. Where the system does not tell, there is no limit."""
    if sys.platform == "linux":
        machine = _number("MemAvailable:", Path("/proc/meminfo"))
        return min([sys.maxsize if machine is None else machine * 1024, *_free_in_groups()])
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return sys.maxsize


def _free_in_groups() -> Iterator[int]:
    for line in _text(Path("/proc/self/cgroup")).splitlines():
        _, controller, group = line.split(":", 2)
        if controller in _VERSIONS:
            root, limit_file, used_name = _VERSIONS[controller]
            own = Path(group.lstrip("/"))
            for folder in (root / each for each in (own, *own.parents)):
                if (limit := _number("", folder / limit_file)) is not None:
                    yield limit - (_number(used_name, folder / "memory.stat") or 0)


def _number(name: str, path: Path) -> int | None:
    found = re.search(rf"^{name}\s*(\d+)", _text(path), re.MULTILINE)
    return int(found[1]) if found else None


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


@contextmanager
def memory_ceiling(max_memory: int) -> Iterator[None]:
    """On Linux, make allocations fail far past `max_memory`. It stops what torch does not see."""
    data = _number("VmData:", Path("/proc/self/status"))
    if data is None:
        yield
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_DATA)
    ceiling = min(data * 1024 + 2 * max_memory + _SLACK, sys.maxsize)
    if before[0] == resource.RLIM_INFINITY or ceiling < before[0]:
        resource.setrlimit(resource.RLIMIT_DATA, (ceiling, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
