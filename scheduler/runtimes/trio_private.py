"""Every private name of trio that redrive relies on. `check` says when one has moved."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import outcome
import trio
from trio import _sync, _threads
from trio._core import _entry_queue, _run

from redrive.scheduler.runtimes.loop_variables import OneEach
from redrive.scheduler.task import here

_NEEDED: list[tuple[Any, str]] = [
    (_run, "GLOBAL_RUN_CONTEXT CancelReason Deadlines"),
    (_run.Runner, "runq deadlines clock entry_queue init_task main_task ki_pending _deliver_ki_cb"),
    (trio.lowlevel.Task, "_counter _next_send _next_send_fn _abort_func _attempt_abort"),
    (trio.CancelScope, "_cancel _deadline _relative_deadline"),
    (_sync, "_LockImpl"),
    (_entry_queue.EntryQueue, "run_sync_soon wakeup done"),
    (_threads, "start_thread_soon _send_message_to_trio _limiter_local PARENT_TASK_DATA"),
]


class UnknownTrio(RuntimeError):
    """trio's private names are not where redrive expects them."""


def check() -> None:
    for owner, names in _NEEDED:
        for name in names.split():
            if not hasattr(owner, name):
                raise UnknownTrio(
                    f"redrive cannot schedule trio {trio.__version__}, which has no {owner.__name__}.{name}: "
                    "install trio 0.35, or a newer redrive"
                )


LockImpl = getattr(_sync, "_LockImpl", None)
Exited = Callable[[trio.lowlevel.Task, BaseException | None], None]
_exited: dict[int, Exited] = {}


class _ReportingRunner(_run.Runner):
    """An instrument is told that a task exited, but not how."""

    __slots__ = ()

    def task_exited(self, task: trio.lowlevel.Task, result: outcome.Outcome[object]) -> None:
        super().task_exited(task, result)
        _exited[id(self)](task, result.error if isinstance(result, outcome.Error) else None)


class Runner:
    """The running trio loop."""

    def __init__(self) -> None:
        self._runner: Any = _run.GLOBAL_RUN_CONTEXT.runner
        self.entry_queue: Any = self._runner.entry_queue
        self._measured: int | None = None
        self._reading = 0.0

    def parts(self) -> tuple[Any, Any, Any]:
        return self._runner.runq, self._runner.deadlines, self._runner.clock

    def use_clock(self, clock: object) -> None:
        self._runner.clock = clock

    def take_over(self, run_queue: object, deadlines: object, exited: Exited) -> None:
        self._runner.runq, self._runner.deadlines = run_queue, deadlines
        self._runner.__class__ = _ReportingRunner
        _exited[id(self._runner)] = exited

    def let_go(self) -> None:
        del _exited[id(self._runner)]

    def is_init(self, task: trio.lowlevel.Task) -> bool:
        return self._runner.init_task in (None, task)

    def has_main(self) -> bool:
        return self._runner.main_task is not None

    def nudge(self) -> None:
        with contextlib.suppress(OSError):
            self.entry_queue.wakeup.wakeup_thread_and_signal_safe()

    def is_interrupt(self, callback: object) -> bool:
        return bool(callback == self._runner._deliver_ki_cb)

    def withdraw_interrupt(self) -> None:
        self._runner.ki_pending = False

    def interrupt(self) -> None:
        self._runner.ki_pending = True
        self._runner._deliver_ki_cb()

    @contextlib.contextmanager
    def inside_a_task(self) -> Iterator[None]:
        """Callbacks expect a current task, as they have when trio runs them."""
        _run.GLOBAL_RUN_CONTEXT.task = self._runner.init_task
        try:
            yield
        finally:
            del _run.GLOBAL_RUN_CONTEXT.task

    def time_for_agent(self, read: Callable[[], float]) -> float:
        """For `Clock.current_time`: calls `read` only if the answer matters.

        A cancel scope asks the time whenever it is entered or looked at, in the order of a set,
        with or without a deadline. To those it is the beginning of time, and a timer does the job.
        """
        asker = sys._getframe(4)
        if asker.f_code is not _ENTER and asker.f_code is not _CANCEL_CALLED:
            return read()
        scope, caller = asker.f_locals["self"], asker.f_back and asker.f_back.f_code
        if asker.f_code is _ENTER and scope._relative_deadline != _INF:
            self._measured, self._reading = id(scope), read()
            return self._reading
        measured, self._measured = self._measured, None
        if measured == id(scope):
            return self._reading
        return -_INF if abs(scope._deadline) == _INF or caller in _NO_NEED else read()


_INF = float("inf")
_ENTER = trio.CancelScope.__enter__.__code__
_CANCEL_CALLED = vars(trio.CancelScope)["cancel_called"].fget.__code__
_NO_NEED = (_run.CancelStatus.recalculate.__code__, trio.sleep_until.__code__)


def new_deadlines() -> Any:
    return _run.Deadlines()


def creation_order(task: trio.lowlevel.Task) -> int:
    return task._counter


def expire(scope: trio.CancelScope) -> None:
    scope._cancel(_run.CancelReason(source="deadline"))


def is_blocked(task: trio.lowlevel.Task) -> bool:
    return task._next_send_fn is None


def throw_into(task: trio.lowlevel.Task, error: BaseException) -> None:
    """Ends the task's wait with `error`, through any shield. A nursery still waits for its tasks."""
    in_nursery = any(nursery._parent_waiting_in_aexit for nursery in task.child_nurseries)

    def throw() -> Any:
        raise error

    if not is_blocked(task):
        task._next_send, task._next_send_fn = error, task.coro.throw
    elif task._abort_func is not None:
        task._attempt_abort(throw)
    elif not in_nursery:
        # It has refused once, as a task does that waits for a worker thread.
        trio.lowlevel.reschedule(task, outcome.Error(error))


def intercept_callbacks(take: Callable[[Any, Callable[..., object], tuple[Any, ...]], bool]) -> None:
    """Offers `take` each `run_sync_soon`, trio's own too, with the queue that it is meant for."""
    queue: Any = _entry_queue.EntryQueue
    run_sync_soon = queue.run_sync_soon

    def offer(self: Any, fn: Callable[..., object], *args: Any, idempotent: bool = False) -> None:
        if self.done or not take(self, fn, args):
            run_sync_soon(self, fn, *args, idempotent=idempotent)

    queue.run_sync_soon = offer


def intercept_workers(start: Callable[..., bool], new_queue: Callable[[], object]) -> None:
    """Offers `start` each job for a worker thread; its replies from trio come by `new_queue()`."""
    threads: Any = _threads
    start_thread_soon, send_message = threads.start_thread_soon, threads._send_message_to_trio

    def offer(job: Any, deliver: Any, name: str | None = None) -> None:
        cells = dict(zip(job.__code__.co_freevars, job.__closure__ or (), strict=True))
        if not start(job, deliver, name, cells["sync_fn"].cell_contents, cells["args"].cell_contents):
            start_thread_soon(job, deliver, name)

    def send(token: object, message: object) -> Any:
        object.__setattr__(message, "queue", new_queue())
        if here.task is None and here.thread:
            # With a token it runs in a task of its own, and not in the agent's that waits for this thread.
            token = token or getattr(threads.PARENT_TASK_DATA, "token", None)
        return send_message(token, message)

    threads.start_thread_soon, threads._send_message_to_trio = offer, send
    threads._limiter_local = OneEach(threads._limiter_local)
