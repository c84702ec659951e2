"""The door for a tool that someone else dispatches, such as a framework: a call, unless it is open."""

import contextlib
import contextvars
import fnmatch
import functools
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from redrive.engine.run.active_run import run_of
from redrive.engine.run.calls import Call, Changes, Effect, begin
from redrive.engine.tools.mutations import Watch
from redrive.engine.values.object_state import MARK
from redrive.scheduler.task import acting_as, here

_used_globs: weakref.WeakKeyDictionary[object, set[str]] = weakref.WeakKeyDictionary()
_offered: contextvars.ContextVar[Changes | None] = contextvars.ContextVar("redrive.changes", default=None)


@contextlib.contextmanager
def in_step(name: str) -> Iterator[None]:
    task = here.task
    run = task and run_of(task)
    if not (task and run):
        yield
        return
    with acting_as(None):
        name = run.secrets.scrub_text(name)
        outer, entered = task.step, run.mark(task, "enter", name=name)
    task.step = entered
    try:
        yield
    finally:
        task.step = outer
        with acting_as(None):
            run.mark(task, "leave", name=name, step=entered)


def marked_as(fn: object) -> str | None:
    """The effect that the user gave `fn` with a decorator, or "step". Such a function is its own door."""
    mark = getattr(fn, MARK, None)
    return mark if isinstance(mark, str) else None


@contextlib.contextmanager
def offering(changes: Changes | None) -> Iterator[None]:
    """Hands `changes` to the call that a function makes which is its own door."""
    token = _offered.set(changes)
    try:
        yield
    finally:
        _offered.reset(token)


def is_open(name: str) -> bool:
    """Whether the user has asked for this tool to be re-driven, as a step."""
    run = run_of(here.task) if here.task else None
    if not (run and run.capture.open):
        return False
    globs = [glob for glob in run.capture.open if fnmatch.fnmatchcase(name, glob)]
    _used_globs.setdefault(run, set()).update(globs)
    return bool(globs)


def never_opened(run: object, globs: Iterable[str]) -> list[str]:
    """Those of the globs that matched no tool which the run's agent called."""
    return [glob for glob in globs if glob not in _used_globs.get(run, ())]


def tool_call(
    name: str,
    effect: Effect,
    args: Callable[[], Any],
    changes: Changes | None = None,
    watch: Watch | None = None,
) -> contextlib.AbstractContextManager[Call | None]:
    """Gives the call to ask, or None if the caller is to run the tool itself. Enter it at once."""
    if is_open(name):
        return _opened(name)
    if call := begin("tool", name, effect, args):
        call.changes = changes or (None if call.inner else _offered.get())
        call.after_body = functools.partial(watch.look, call.changes) if watch else None
    return contextlib.nullcontext(call)


@contextlib.contextmanager
def _opened(name: str) -> Iterator[None]:
    with in_step(name), offering(None):
        yield
