"""Captures what the agent asks about its process and its machine: ids, host names, DNS and usage."""

import os
import platform
import resource
import socket
import sys
import weakref
from collections.abc import Callable
from typing import Any

from redrive.adapters.seams import agents_run
from redrive.engine.program import process_state
from redrive.engine.run import isolation
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import begin, current_run
from redrive.engine.run.reads import Kind, read
from redrive.scheduler.origins import is_users_file
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import Replacement, for_agent

# The ids that a run's agent was told, and the real ones that they stand for.
_told: weakref.WeakKeyDictionary[ActiveRun, dict[int, int]] = weakref.WeakKeyDictionary()
# Code that names one of these hands its id to a library, which needs the real one.
_LOOKS_IT_UP = frozenset({"psutil", "Process"})

# These only write the id down.
_PRINT_IT = frozenset({"LogRecord.__init__", "make_msgid"})


def real_pid(pid: int) -> int:
    """Returns today's process id for one that the agent got from the log."""
    return _told.get(run, {}).get(pid, pid) if (run := current_run()) else pid


def _is_asked_by_user() -> bool:
    """Whether the user's code is asking.

    A library caches such facts, and compares them with the real ones.
    """
    code = sys._getframe(3).f_code
    return is_users_file(code.co_filename) and _LOOKS_IT_UP.isdisjoint(code.co_names)


def _pid(original: Callable[[], int]) -> int:
    real, run = original(), current_run()
    if run is None or not (_is_asked_by_user() or sys._getframe(2).f_code.co_qualname in _PRINT_IT):
        return real
    pid: int = read(f"os.{original.__name__}", original, lambda made_up: real, Kind.SETTING)
    _told.setdefault(run, {})[pid] = real
    return pid


def _fact(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not _is_asked_by_user():
        return original(*args, **kwargs)

    def fetch() -> Any:
        return original(*args, **kwargs)

    return read(original.__name__, fetch, lambda made_up: fetch())


def _host_name(original: Callable[..., Any], *args: Any) -> Any:
    """A client may send it, as SMTP's does."""
    if not (agents_run() or _is_asked_by_user()):
        return original(*args)
    return read(original.__name__, lambda: original(*args), lambda made_up: original(*args))


def _usage(original: Callable[[int], Any], who: int) -> Any:
    if not _is_asked_by_user():
        return original(who)
    return resource.struct_rusage(
        read("getrusage", lambda: list(original(who)), lambda made_up: original(who))
    )


def _look_up(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Makes a DNS lookup a call. An old run has only the user's own, since it could not connect."""
    name, is_logged = f"dns {original.__name__}", agents_run() or _is_asked_by_user()
    call = begin("query", name, "read", lambda: {"args": args, **kwargs}) if is_logged else None
    return call.ask(lambda: original(*args, **kwargs)) if call else original(*args, **kwargs)


def _terminal_size(original: Callable[..., Any], *fd: int) -> os.terminal_size:
    """A read, whoever asks, since libraries wrap their output to it."""
    source = f"size of terminal {fd[0] if fd else 1}"
    return os.terminal_size(read(source, lambda: list(original(*fd)), kind=Kind.SETTING))


class _Processors(Replacement):
    """A processor count that sealed code gets as recorded. It sizes pools, also as a module is loaded."""

    def __call__(self) -> Any:
        return isolation.unless_sealed(self._original, self._as_recorded)()

    def _as_recorded(self) -> Any:
        return process_state.recorded_processors.get(self._original.__name__) or self._original()


def adapt(patch: Patch) -> None:
    handlers: dict[Any, Any] = {os.getpid: _pid, os.getppid: _pid, os.get_terminal_size: _terminal_size}
    of_platform = (getattr(platform, name) for name in ("node", "platform", "system", "release", "machine"))
    of_os = (os.getloadavg, os.getlogin, os.getuid, os.geteuid, os.getgid)
    handlers |= dict.fromkeys((*of_platform, *of_os), _fact)
    handlers |= dict.fromkeys((socket.gethostname, socket.getfqdn), _host_name)
    by_name = (socket.getaddrinfo, socket.gethostbyname, socket.gethostbyname_ex)
    resolvers = (*by_name, socket.gethostbyaddr, socket.getnameinfo)
    handlers |= {resource.getrusage: _usage, **dict.fromkeys(resolvers, _look_up)}
    counts = (getattr(os, name) for name in process_state.PROCESSOR_COUNTS)
    patch.rebind(*for_agent(handlers), *((each, _Processors(each, each)) for each in counts))
