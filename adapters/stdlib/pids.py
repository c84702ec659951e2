"""Dealing with a process by its id. On replay a recorded id may belong to anyone."""

import os
import signal
import weakref
from collections.abc import Callable
from typing import Any

from redrive.adapters.remote import caller_module, leak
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
    if _is_child(pid):
        return _call("write", original, pid, *args)
    real, group = machine.real_pid(pid), os.getpgrp()
    is_group = real in ((0, group) if original.__name__ == "killpg" else (0, -group))
    if not is_group and real == os.getpid():
        return original(real, *args)
    # A replay has other ids for these, and a signal to the group reaches the agent itself.
    if is_group or real in (os.getppid(), group) or caller_module().startswith("multiprocessing."):
        if any(args):
            leak("a signal to a process that the agent did not start")
        return original(real, *args)
    return _call("write", original, pid, *args)


def _signal_by_descriptor(original: Callable[..., None], *args: Any) -> None:
    leak("a signal through a process's descriptor", "use os.kill")
    original(*args)


def _ask_about(original: Callable[..., Any], pid: int, *args: Any) -> Any:
    return _call("read", original, pid, *args) if _is_child(pid) else original(machine.real_pid(pid), *args)


def _is_child(pid: int) -> bool:
    return (run := current_run()) is not None and pid in _children.get(run, ())


def replacements() -> list[tuple[Any, Any]]:
    handlers: dict[Any, Any] = dict.fromkeys((os.kill, os.killpg), _signal)
    handlers |= dict.fromkeys((os.waitpid, os.getpgid), _ask_about)
    if hasattr(signal, "pidfd_send_signal"):
        handlers[signal.pidfd_send_signal] = _signal_by_descriptor
    return for_agent(handlers)
