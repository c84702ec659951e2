"""Captures standard output and standard error.

The streams stay the same objects, with `write` hooked, since loggers hold on to them.
"""

import _thread
import collections
import contextlib
import functools
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from redrive.adapters.stdlib import stdin
from redrive.engine.events.rules import Since
from redrive.engine.run.calls import BODY, before_call, current_run
from redrive.engine.run.output import Printer
from redrive.engine.run.reads import Kind, read
from redrive.scheduler.preemption.overstays import pass_sync_point
from redrive.scheduler.task import acting_as, here


class _Writing(threading.local):
    """A flag that is set while a text stream passes text that is already captured on to its buffer."""

    below = False


_writing = _Writing()
# By the address of each hooked stream: how many runs use it, and the attributes that the hooks displaced.
_users: collections.Counter[int] = collections.Counter()
_own: dict[int, dict[str, Any]] = {}
_hooking = _thread.allocate_lock()


def _below(method: Callable[..., Any], *args: Any) -> Any:
    """Calls a method as the world, without capturing what it writes."""
    before, _writing.below = _writing.below, True
    try:
        with acting_as(None):
            return method(*args)
    finally:
        _writing.below = before


def _write(name: str, write: Callable[[Any], Any], text: Any, *, redirected: bool = False) -> Any:
    task = here.task
    run = None if _writing.below else current_run()
    if run is None:
        return _below(write, text)
    if task and run.scheduler.is_threaded:
        # The order of what threads print is compared.
        pass_sync_point("print")
    if run.scheduler.stopped_by:
        return len(text)
    if task and redirected and run.capture_rules >= Since.REDIRECTED_OUTPUT:
        with run.output.lock:
            _below(run.output.agent_will_write, name)
        # The stream is the agent's own code, and what that passes on to a file or the screen is captured.
        return write(text)
    given = text
    with run.output.lock:
        if task:
            _below(run.output.agent_will_write, name)
            writer = Printer(name, task.path)
            if not redirected:
                text = _below(run.output.to_print, writer, text)
        else:
            call = BODY.get()
            assert call
            writer = Printer(name, call.task.path, call.outermost.seq, run.output.agent_writes, redirected)
        written = _below(write, text)
        if not (task and redirected):
            try:
                _below(run.output.add, writer, _as_bytes(text))
            except MemoryError as error:
                _below(run.encoder.leave_out, "what was printed", error)
    # An address may have had more digits.
    return len(given) if text is not given and written == len(text) else written


def _as_bytes(text: Any) -> bytes:
    if not isinstance(text, str):
        return bytes(text)
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace")


def _hooks(name: str, stream: Any) -> dict[str, Callable[..., Any]]:
    write, flush, isatty = stream.write, stream.flush, getattr(stream, "isatty", bool)
    return {
        "write": lambda text: _write(name, write, text),
        "flush": lambda: _below(flush),
        # Libraries choose their colours by it, and colours are output.
        "isatty": lambda: read(f"{name} is a terminal", isatty, kind=Kind.SETTING),
    }


def _follow_redirections() -> None:
    """Hooks a stream that the agent has set, as with `redirect_stdout`.

    A replay must refill what bodies print.
    """
    for name, stream in (("stdout", sys.stdout), ("stderr", sys.stderr)):
        if "write" not in getattr(stream, "__dict__", ("write",)) and hasattr(type(stream), "write"):
            _follow(name, stream)


def _follow(name: str, stream: Any) -> None:
    method, weak = type(stream).write, weakref.ref(stream)

    def write(text: Any) -> Any:
        if weak() is not getattr(sys, name):
            return method(weak(), text)
        return _write(name, functools.partial(method, weak()), text, redirected=True)

    vars(stream)["write"] = write


before_call.append(_follow_redirections)


@contextlib.contextmanager
def captured() -> Iterator[None]:
    """Captures the three standard streams while the context lasts."""
    streams = [("stdout", sys.stdout), ("stderr", sys.stderr)]
    streams += [(name, getattr(stream, "buffer", None)) for name, stream in streams]
    with contextlib.ExitStack() as stack:
        stack.enter_context(stdin.captured())
        for name, stream in streams:
            if hasattr(stream, "__dict__"):
                stack.enter_context(_hooked(name, stream))
        yield


@contextlib.contextmanager
def _hooked(name: str, stream: Any) -> Iterator[None]:
    """Hooks one stream. Runs on other threads may share it, so the last one to leave unhooks it."""
    key, attributes = id(stream), vars(stream)
    with _hooking:
        if not _users[key]:
            hooks = _hooks(name, stream)
            _own[key] = {method: attributes.get(method) for method in hooks}
            attributes.update(hooks)
        _users[key] += 1
    try:
        yield
    finally:
        with _hooking:
            _users[key] -= 1
            if not _users[key]:
                del _users[key]
                for method, own in _own.pop(key).items():
                    attributes.pop(method, None)
                    if own:
                        attributes[method] = own
