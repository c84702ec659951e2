"""The floor of the guard. Landlock needs no privilege and no supervisor, but tells nobody what it refused."""

import contextlib
import os
import stat
import struct
from collections.abc import Callable, Iterable, Iterator

from redrive.engine.guard import kernel

_WRITE, _TRUNCATE = 1 << 1, 1 << 14
# The rights to change files, by the version of Landlock that brought them. The last is for unix sockets.
_FILES = {1: _WRITE | 0x1FF0, 2: 1 << 13, 3: _TRUNCATE, 9: 1 << 16}
_CONNECT, _SINCE_CONNECT = 1 << 1, 4
# Signals and abstract unix sockets.
_SCOPES, _SINCE_SCOPES = 0b11, 6
_ASK_VERSION, _BENEATH = 1, 1


def version() -> int:
    """0 where there is none."""
    try:
        return kernel.call("landlock_create_ruleset", None, 0, _ASK_VERSION)
    except OSError:
        return 0


def confines_signals() -> bool:
    return version() >= _SINCE_SCOPES


@contextlib.contextmanager
def rules(writable: Iterable[str] | None, *, may_connect: bool) -> Iterator[Callable[[], bool]]:
    """Gives a function that binds this thread and all that it starts, for life, and says whether it could.

    With None for `writable` it binds nothing.
    """
    if writable is None or not (has := version()):
        yield lambda: False
        return
    files = sum(
        rights for since, rights in _FILES.items() if since <= has and not (may_connect and since == 9)
    )
    network = _CONNECT if has >= _SINCE_CONNECT and not may_connect else 0
    described = struct.pack("3Q", files, network, _SCOPES if has >= _SINCE_SCOPES else 0)
    ruleset = kernel.call("landlock_create_ruleset", described, len(described), 0)

    def restrict() -> bool:
        with contextlib.suppress(OSError):
            return not kernel.call("landlock_restrict_self", ruleset, 0)
        return False

    try:
        for path in writable:
            # It is not there, or is a pipe, which needs no rule.
            with contextlib.suppress(OSError):
                _allow(ruleset, path, files)
        yield restrict
    finally:
        os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    place = os.open(path, os.O_PATH)
    try:
        rights &= rights if stat.S_ISDIR(os.fstat(place).st_mode) else _WRITE | _TRUNCATE
        kernel.call("landlock_add_rule", ruleset, _BENEATH, struct.pack("=Qi", rights, place), 0)
    finally:
        os.close(place)
