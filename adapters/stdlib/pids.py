"""Dealing with a process by its id. On replay a recorded id may belong to anyone."""

import os
import weakref
from collections.abc import Callable
from typing import Any

from redrive.adapters.remote import caller_module
from redrive.adapters.stdlib import inherited, machine
from redrive.engine.calls import Effect, begin, current_run
from redrive.engine.run import ActiveRun
from redrive.scheduler.rebinding import for_agent

_children: weakref.WeakKeyDictionary[ActiveRun, set[int]] = weakref.WeakKeyDictionary()


def adopt(pid: int) -> None:
    if run := current_run():
        _children.setdefault(run, set()).add(pid)


def _call(effect: Effect, original: Callable[..., Any], pid: int, *args: Any) -> Any:
    def body() -> Any:
        answer = original(pid, *args)
        inherited.drain()
        return answer

    call = begin("process", f"os.{original.__name__}", effect, lambda: {"pid": pid, "args": list(args)})
    return call.ask(body) if call else original(pid, *args)


def _signal(original: Callable[..., None], pid: int, *args: Any) -> Any:
    real = machine.real_pid(pid)
    is_own = real in (0, os.getpid(), os.getppid(), os.getpgrp(), -os.getpgrp())
    if (is_own and not _is_child(pid)) or caller_module().startswith("multiprocessing."):
        return original(real, *args)
    return _call("write", original, pid, *args)


def _ask_about(original: Callable[..., Any], pid: int, *args: Any) -> Any:
    return _call("read", original, pid, *args) if _is_child(pid) else original(machine.real_pid(pid), *args)


def _is_child(pid: int) -> bool:
    return (run := current_run()) is not None and pid in _children.get(run, ())


def replacements() -> list[tuple[Any, Any]]:
    handlers: dict[Any, Any] = dict.fromkeys((os.kill, os.killpg), _signal)
    handlers |= dict.fromkeys((os.waitpid, os.getpgid), _ask_about)
    return for_agent(handlers)
