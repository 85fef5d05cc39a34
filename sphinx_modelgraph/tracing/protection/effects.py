"""Reads Python's audit events as effects on the world: files changed, processes, connections."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sphinx_modelgraph.tracing.running.patching import patched

NETWORK = frozenset(
    {"socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"}
)
PROCESSES = frozenset(
    {"subprocess.Popen", "os.system", "os.exec", "os.fork", "os.forkpty", "os.posix_spawn"}
    | {"os.spawn", "os.startfile", "_winapi.CreateProcess", "_posixsubprocess.fork_exec"}
    | {"os.kill", "os.killpg"}
)
#: For each event, where its arguments have a path that changes, and the folder that it is in.
_PATHS: dict[str, tuple[tuple[int, int | None], ...]] = {
    "open": ((0, None),),
    "os.mkdir": ((0, 2),),
    "os.remove": ((0, 1),),
    "os.rmdir": ((0, 1),),
    "os.rename": ((0, 2), (1, 3)),
    # A hard link is another way to write the file that it names.
    "os.link": ((0, 2), (1, 3)),
    "os.symlink": ((1, 2),),
    "os.truncate": ((0, None),),
    "os.chmod": ((0, 2),),
    "os.chown": ((0, 3),),
    "os.utime": ((0, 3),),
    "shutil.rmtree": ((0, None),),
    "sqlite3.connect": ((0, None),),
}
FILES = frozenset(_PATHS)
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
#: These change a symbolic link itself, and not what it leads to.
_ON_THE_LINK = frozenset({"os.remove", "os.rename", "os.symlink"})
#: Compiled writers raise no event. Each is given with the position of its path.
_WRITERS = (
    # `torch.save` looks this up, under whichever name it was imported.
    ("torch.serialization", "_open_zipfile_writer", 0),
    ("torch.jit", "save", 1),
    ("torch.jit", "RecursiveScriptModule.save", 1),
    ("torch.export", "save", 1),
    ("safetensors.torch", "serialize_file", 1),
)


def changed_paths(event: str, arguments: tuple[Any, ...]) -> list[Path]:
    """The files and folders that an event of `FILES` is about to make, change or remove."""
    if event == "open" and not arguments[2] & _WRITING:
        return []
    if event == "sqlite3.connect" and not _is_writable_database(os.fsdecode(arguments[0])):
        return []
    paths = []
    for position, folder_position in _PATHS[event]:
        given = arguments[position]
        if isinstance(given, int):  # It was judged when it was opened.
            continue
        folder = arguments[folder_position] if folder_position else -1
        if folder not in (None, -1) and not Path("/proc/self/fd").is_dir():
            continue  # `rmtree` goes by descriptors, and its own event named the top folder.
        path = Path("" if folder in (None, -1) else f"/proc/self/fd/{folder}", os.fsdecode(given))
        paths.append(path.parent.resolve() / path.name if event in _ON_THE_LINK else path.resolve())
    return [path for path in paths if event != "os.mkdir" or not path.exists()]


def _is_writable_database(name: str) -> bool:
    query = urlsplit(name).query
    return bool(name) and not (":memory:" in name or "mode=ro" in query or "mode=memory" in query)


@contextmanager
def writers_audited() -> Iterator[None]:
    """Have the compiled writers of checkpoints raise the event that `open` would."""
    with ExitStack() as stack:
        for module, dotted, position in _WRITERS:
            if (owner := sys.modules.get(module)) is not None:
                *path, name = dotted.split(".")
                owner = getattr(owner, path[0]) if path else owner
                if hasattr(owner, name):
                    audited = _audited(getattr(owner, name), position)
                    stack.enter_context(patched(owner, name, audited))
        yield


def _audited(writer: Any, position: int) -> Any:
    @wraps(writer)
    def audited(*args: Any, **kwargs: Any) -> Any:
        path = args[position] if len(args) > position else kwargs.get("f")
        if isinstance(path, str | os.PathLike):
            sys.audit("open", path, "w", os.O_WRONLY)
        return writer(*args, **kwargs)

    return audited
