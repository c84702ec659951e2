"""Keeps code outside the agent's tasks, such as a finalizer or a stray thread, from the world in a replay.

Such code is *sealed*. The hooks see only Python: `engine/guard/` has what the kernel does about the rest.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import NoReturn, ParamSpec, TypeVar

from redrive.engine.guard import notices
from redrive.engine.guard.client import Kind
from redrive.engine.run.active_run import ActiveRun
from redrive.scheduler.task import here
from redrive.store.errors import RedriveError

P = ParamSpec("P")
T = TypeVar("T")

_whole_process = False
_loading = contextvars.ContextVar("redrive.loading", default=False)
# The run whose agent is being loaded, which is no thread's yet.
loading_for: contextvars.ContextVar[ActiveRun | None] = contextvars.ContextVar(
    "redrive.loading_for", default=None
)
# False in the body of a live call, which may reach the world from a run that otherwise may not.
_sealed_thread: contextvars.ContextVar[bool | None] = contextvars.ContextVar("redrive.sealed", default=None)


class Refused(RedriveError, ConnectionError):
    """A replay would have touched the world."""

    # What it would have touched, where that has a name.
    what: str | None = None


def seal_process() -> None:
    """Seals every thread, in a process that exists only to re-drive."""
    global _whole_process
    _whole_process = True
    _sealed_thread.set(None)


@contextlib.contextmanager
def sealed_thread(sealed: bool) -> Iterator[None]:
    token = _sealed_thread.set(sealed)
    try:
        yield
    finally:
        _sealed_thread.reset(token)


@contextlib.contextmanager
def while_loading() -> Iterator[None]:
    """Seals the loading of an agent's code, which comes before its replay begins."""
    token = _loading.set(True)
    try:
        with notices.during(notices.Phase.LOADING):
            yield
    finally:
        _loading.reset(token)


def is_sealed() -> bool:
    if _loading.get() or (said := _sealed_thread.get()):
        return True
    if said is False and here.task is None:
        return False
    if _whole_process:
        return True
    run = here.thread and here.thread.scheduler.world
    return isinstance(run, ActiveRun) and not run.source.is_live


def unless_sealed(function: Callable[P, T], instead: Callable[P, T] | None = None) -> Callable[P, T | None]:
    """Wraps a function that reaches the world. Sealed code calls `instead`, or gets None."""

    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        chosen = instead if is_sealed() else function
        return chosen(*args, **kwargs) if chosen else None

    return guarded


def is_loading() -> bool:
    return _loading.get()


def refusal(what: str) -> str:
    """Gives the message of a refusal, and notes it for the verdict, since the caller may catch the error."""
    notices.add(Kind.REFUSED, what)
    return f"{what} is outside the recording, and a replay never touches the world"


def refuse(what: str) -> NoReturn:
    error = Refused(refusal(what))
    error.what = what
    raise error


def refuse_if_sealed(what: str) -> None:
    if is_sealed():
        refuse(what)
