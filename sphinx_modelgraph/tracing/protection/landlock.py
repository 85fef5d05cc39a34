"""Has Linux refuse a thread's writes and connections, which stops compiled code too.

Landlock needs no privileges. It holds for the thread and all that it starts, for good.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from functools import cache

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_SET_NO_NEW_PRIVILEGES = 38
_PATH_BENEATH = 1
#: Writing a file, and removing or making each kind of entry.
_CHANGE = 1 << 1 | sum(1 << bit for bit in range(4, 13))
#: Moving between folders, and truncating: what versions 2 and 3 add.
_MOVE, _TRUNCATE = 1 << 13, 1 << 14
#: Version 4 adds it.
_CONNECT = 1 << 1


def _call(number: int, *arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    return int(ctypes.CDLL(None).syscall(ctypes.c_long(number), *words))


@cache
def version() -> int:
    """The kernel's version of Landlock, or 0 if it has none."""
    return max(0, _call(_CREATE_RULESET, None, 0, 1)) if sys.platform == "linux" else 0


def restrict_thread(writable: Iterable[str]) -> None:
    """From now on, this thread changes nothing outside the folders `writable`."""
    rights = _CHANGE | (_MOVE if version() >= 2 else 0) | (_TRUNCATE if version() >= 3 else 0)
    handled = struct.pack("QQ", rights, _CONNECT if version() >= 4 else 0)
    ruleset = _call(_CREATE_RULESET, handled, len(handled), 0)
    for folder in writable:
        descriptor = os.open(folder, os.O_RDONLY)
        _call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    ctypes.CDLL(None).prctl(_SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    _call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
