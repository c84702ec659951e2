"""Locks that the user's modules made before the first run, when `threading.Lock` was still the native one."""

import _queue
import _thread
import sys
import threading
from collections.abc import Iterator
from typing import Any

from redrive.scheduler.patching import Patch
from redrive.scheduler.runtimes.locks import Lock, SimpleQueue
from redrive.scheduler.stacks import Origin, origin_of

_NativeQueue = _queue.SimpleQueue
_NATIVE = (_thread.LockType, _thread.RLock, _NativeQueue)
_DEPTH = 3


def _is_users(module: object) -> bool:
    names = getattr(module, "__dict__", {})
    return (
        origin_of(names.get("__file__") or "<frozen >") is Origin.PROJECT
        or names.get("__name__") == "__main__"
    )


def _within(value: Any, depth: int) -> Iterator[Any]:
    """Looks into dicts, and into the user's classes and their instances."""
    cls = value if issubclass(type(value), type) else type(value)
    if cls in (*_NATIVE, threading.Condition):
        yield value
    elif depth and (cls is dict or _is_users(sys.modules.get(cls.__module__))):
        for inner in list((value if type(value) is dict else getattr(value, "__dict__", {})).values()):
            yield from _within(inner, depth - 1)


def _stand_in(native: Any) -> Any:
    if type(native) is _NativeQueue:
        queue = SimpleQueue()
        while not native.empty():
            queue.put(native.get())
        return queue
    if type(native) is _thread.RLock:
        return threading.RLock()
    # Around the very same lock, which therefore still excludes whoever has it by another name.
    return Lock(native)


def adapt(patch: Patch) -> None:
    patch.need(threading.Condition, "_lock", "_waiters")
    # Not sooner, since making the stand-ins changes what they stand in for.
    patch.then(lambda: patch.rebind(*_replacements()))


def _replacements() -> list[tuple[Any, Any]]:
    """With other threads about, only plain locks: one that waits in the others would be left behind."""
    modules = [module for module in sys.modules.copy().values() if _is_users(module)]
    found = {id(each): each for module in modules for each in _within(vars(module), _DEPTH)}
    alone = threading.active_count() == 1
    conditions = [each for each in found.values() if type(each) is threading.Condition]
    natives = {id(each): each for each in (*found.values(), *(vars(each)["_lock"] for each in conditions))}
    stand_ins = {
        key: _stand_in(each)
        for key, each in natives.items()
        if type(each) is _thread.LockType
        or (alone and type(each) in _NATIVE and not getattr(each, "_is_owned", bool)())
    }
    for condition in conditions:
        if lock := stand_ins.get(id(vars(condition)["_lock"])):
            waiters = vars(condition)["_waiters"]
            threading.Condition.__init__(condition, lock)
            vars(condition)["_waiters"] = waiters
    return [(natives[key], stand_in) for key, stand_in in stand_ins.items()]
