"""A lookup in `os.environ` is a read, so a replay needs neither the keys nor the settings."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

from redrive.engine import surroundings
from redrive.engine.calls import current_run
from redrive.engine.reads import Kind, read
from redrive.engine.secrets.placeholders import PLACEHOLDER, alike
from redrive.scheduler.patching import Patch
from redrive.scheduler.stacks import Origin, origin_of
from redrive.scheduler.task import acting_as, here

_Environ: Any = type(os.environ)
_get, _set, _delete, _names, _default = (
    _Environ.__getitem__,
    _Environ.__setitem__,
    _Environ.__delitem__,
    _Environ.__iter__,
    _Environ.setdefault,
)


class _Scan(threading.local):
    """The very strings that a library was last given as names, by address."""

    names: dict[int, str] = {}  # noqa: RUF012


_scan = _Scan()


def _lookup(name: str) -> Any:
    try:
        return _get(os.environ, name)
    except KeyError:
        return None


def _getitem(environ: Any, key: Any) -> Any:
    run = here.task and current_run()
    if not run or not isinstance(key, str if environ is os.environ else bytes):
        return _get(environ, key)
    name = os.fsdecode(key)
    if name in run.own_variables or _scan.names.pop(id(key), None) is key:
        return _get(environ, key)
    real: list[Any] = []

    def fetch() -> Any:
        real.append(held := _lookup(name))
        return held and run.secrets.hide_if_password(held, name)

    logged = read(f"environment {name}", fetch, kind=Kind.SETTING)
    value = real[0] if real else logged
    if value is None:
        raise KeyError(key)
    return value if environ is os.environ else os.fsencode(value)


def _setitem(environ: Any, key: Any, value: Any) -> None:
    _set(environ, key, value)
    if run := current_run():
        name = os.fsdecode(key)
        run.secrets.learn_environment({name: os.fsdecode(value)})
        # What the agent sets is its own state. What a body sets is the world's.
        (run.own_variables.add if here.task else run.own_variables.discard)(name)


def _delitem(environ: Any, key: Any) -> None:
    if not (run := here.task and current_run()):
        _delete(environ, key)
        return
    _getitem(environ, key)
    run.own_variables.add(os.fsdecode(key))
    with contextlib.suppress(KeyError):
        _delete(environ, key)


def _iter(environ: Any) -> Any:
    """Only the user's own code has its scans logged: libraries look through everything for proxies."""
    if here.task is None:
        return _names(environ)
    if environ is os.environ and _asker_is_users_code(sys._getframe(1)):
        names = read("environment", lambda: list(_names(environ)), kind=Kind.EXACT)
    else:
        with acting_as(None):
            names = list(_names(environ))
        _scan.names = {id(name): name for name in names}
    return iter(names)


def _asker_is_users_code(frame: FrameType | None) -> bool:
    while frame and frame.f_globals.get("__name__") in ("os", "collections.abc", "_collections_abc"):
        frame = frame.f_back
    return frame is not None and origin_of(frame.f_code.co_filename) is Origin.PROJECT


@contextlib.contextmanager
def giving_way() -> Iterator[None]:
    """For a loader of defaults, as a recorded agent's module is imported.

    A variable restored from the log must not keep out the very key that its placeholder stands for.
    """
    now = {} if here.task else surroundings.environment()
    held = {name: value for name, value in now.items() if PLACEHOLDER.search(value)}
    for name in held:
        del os.environ[name]
    try:
        yield
    finally:
        for name, value in held.items():
            if not alike(value, os.environ.get(name, "")):
                os.environ[name] = value


def _setdefault(environ: Any, key: Any, value: Any) -> Any:
    held = _lookup(key) if here.task is None and environ is os.environ and isinstance(value, str) else None
    if held and PLACEHOLDER.search(held) and alike(held, value):
        environ[key] = value
    return _default(environ, key, value)


def adapt(patch: Patch) -> None:
    # For `surroundings.environment`.
    patch.need(_Environ, "_data")
    methods = {"__getitem__": _getitem, "__setitem__": _setitem, "__delitem__": _delitem, "__iter__": _iter}
    for name, method in {**methods, "setdefault": _setdefault}.items():
        patch.set(_Environ, name, method)
