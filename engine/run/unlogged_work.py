"""Warns of what a run cannot log: tasks that outlive it, greenlets and Ctrl-C."""

import contextvars
import opcode
import sys
import threading
import types
from collections.abc import Collection
from typing import Any, Protocol, cast

import attrs

from redrive.engine.events.effects import SAFE_METHODS
from redrive.engine.events.wording import call_named
from redrive.engine.run.caveats import Caveats
from redrive.engine.run.diagnostics import warn
from redrive.engine.run.sites import nearest_site
from redrive.scheduler.core import Scheduler
from redrive.scheduler.origins import Origin, origin_of
from redrive.scheduler.runtimes.threads.threads import pool_workers, task_of
from redrive.scheduler.task import Task, acting_as, here
from redrive.store.events import MarkType


@attrs.define
class EndedRun:
    """All that is kept of a run for the tasks that outlive it."""

    notes: list[str]
    # Set as a recording ends.
    id: str = ""


class _Run(Protocol):
    scheduler: Scheduler
    caveats: Caveats
    remains: EndedRun
    first_task: Task | None

    @property
    def tasks(self) -> Collection[Task]: ...


# Tasks inherit it, and keep it when their run has ended.
BEGUN_BY: contextvars.ContextVar[EndedRun | None] = contextvars.ContextVar("redrive.begun_by", default=None)
_GREENLET_FIX = "use threads, asyncio or trio, or keep all the greenlets inside one tool"
_WAIT_FIX = "wait for it before the agent returns, or give it a run of its own"
_MOST_NAMED = 3


def note_tasks_left(run: _Run) -> None:
    """Reports what outlives a function's run. A script's run takes its process with it."""
    # Only a loop that is still running will call them.
    if here.thread and here.thread.loop:
        _note_left(run, list(here.thread.loop.callbacks_left()), "scheduled")
    _note_left(run, tasks_left(run), "running")


def tasks_left(run: _Run) -> list[str]:
    """The paths of the tasks that are running, other than a served run's first."""
    # An async generator that was dropped half way is closed by a task of the loop's.
    tasks = [
        each
        for each in list(run.tasks)
        if each is not run.first_task and "/async_generator_" not in each.path
    ]
    idle = pool_workers(run.scheduler) if tasks else ()
    return [task.path for task in tasks if task not in idle]


def _note_left(run: _Run, left: list[str], how: str) -> None:
    if left:
        names = ", ".join(left[:_MOST_NAMED]) + (" and others" if left[_MOST_NAMED:] else "")
        text = f"the agent left {names} {how}, and what that does after the run's end is not logged"
        run.caveats.note(run.scheduler.main.task, MarkType.UNLOGGED, f"{text}; {_WAIT_FIX}", is_quiet=True)


def called_outside(name: str, is_write: bool) -> None:
    """Reports a call that is in no run and is about to be made for real, if a run should have had it."""
    if (thread := here.thread) and not thread.scheduler.over and _in_greenlet():
        run = cast(_Run, thread.scheduler.world)
        text = f"{call_named(name)} was called by a greenlet while another was in a tool, and is not recorded"
        run.caveats.warn_of(
            thread.task, MarkType.LEAK if is_write else MarkType.MEMORY, f"{text}; {_GREENLET_FIX}"
        )
    elif is_write:
        _tell_if_late(f"the write {call_named(name)}")


def sent_outside(method: str) -> None:
    """The same for an HTTP request. Its URL is left out, since that may hold a credential."""
    if method.upper() not in SAFE_METHODS:
        _tell_if_late(f"a {method.upper()} request")


def _tell_if_late(what: str) -> None:
    run = BEGUN_BY.get()
    if run is None and (task := task_of(threading.current_thread())):
        run = cast(_Run, task.scheduler.world).remains
    if not (run and run.id):
        return
    with acting_as(None):
        text = f"{what} ({nearest_site(project_first=True)}) came after the run's end, and is not logged"
        if (text := f"{text}; {_WAIT_FIX}") not in run.notes:
            run.notes.append(text)
            warn(f"run {run.id} is not fully replayable: {text}", run=run.id)


def note_interrupt(run: _Run, error: BaseException | None) -> None:
    """Reports a Ctrl-C that ended the run unlogged. One is logged in a wait, but not in a computation.

    A handler of ours would tell more, but asyncio and trio install theirs only over Python's own.
    """
    if not (interrupt := _interrupt_in(error)) or run.caveats.has_logged_interrupt:
        return
    last = interrupt.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last and _is_a_raise(last.tb_frame.f_code, last.tb_lasti):
        return
    text = "Ctrl-C came while the agent was computing, where a replay will not stop"
    run.caveats.warn_of(run.scheduler.main.task, MarkType.MEMORY, text)


def _is_a_raise(code: types.CodeType, offset: int) -> bool:
    """Whether the instruction is a `raise`, other than in trio's or asyncio's handler for the signal."""
    is_raise = code.co_code[offset] == opcode.opmap["RAISE_VARARGS"]
    return is_raise and origin_of(code.co_filename) is not Origin.PLUMBING


def _interrupt_in(error: BaseException | None, depth: int = 8) -> BaseException | None:
    if error is None or isinstance(error, KeyboardInterrupt) or not depth:
        return error if depth else None
    inner = (*(error.exceptions if isinstance(error, BaseExceptionGroup) else ()), error.__context__)
    return next((found for each in inner if (found := _interrupt_in(each, depth - 1)) is not None), None)


def note_if_on_a_hub(run: _Run) -> None:
    """gevent and eventlet switch by timers and sockets of their own."""
    if ("gevent" in sys.modules or "eventlet" in sys.modules) and _in_greenlet():
        text = "the agent makes calls from greenlets, whose order is not recorded"
        run.caveats.warn_of(run.scheduler.main.task, MarkType.MEMORY, f"{text}; {_GREENLET_FIX}")


def _in_greenlet() -> bool:
    greenlet: Any = sys.modules.get("greenlet")
    return hasattr(greenlet, "getcurrent") and greenlet.getcurrent().parent is not None
