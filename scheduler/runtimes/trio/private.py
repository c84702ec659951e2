"""Every private name of trio that redrive relies on. None is touched before `resolve` has found them all."""

import contextlib
import functools
import importlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

import outcome
import trio

from redrive.scheduler.patching.patch import DoesNotFit, Patch
from redrive.scheduler.runtimes.loop import OneEach
from redrive.scheduler.task import here

Exited = Callable[[trio.lowlevel.Task, BaseException | None], None]
_INF = float("inf")
_exited: dict[int, Exited] = {}
# Set by `resolve`: trio's `_run` module, and the code of those who ask the time.
_run: Any = None
_enter: CodeType
_cancel_called: CodeType
_no_need: tuple[CodeType, ...]


def resolve(patch: Patch) -> None:
    global _run, _enter, _cancel_called, _no_need
    run, entries = patch.module("trio._core._run"), patch.module("trio._core._entry_queue")
    for owner, names in [
        (run, "GLOBAL_RUN_CONTEXT"),
        (run.Deadlines, "add remove next_deadline expire"),
        (run.Runner, "runq deadlines clock entry_queue init_task main_task task_exited"),
        (run.Runner, "ki_pending _deliver_ki_cb"),
        (run.setup_runner, "runner"),
        (run.unrolled_run, "runq task"),
        (trio.lowlevel.Task, "_counter _next_send _next_send_fn _abort_func _attempt_abort"),
        (trio.Nursery, "_parent_waiting_in_aexit"),
        (trio.CancelScope, "_cancel _deadline _relative_deadline"),
        (entries.EntryQueue, "wakeup done"),
        (entries.WakeupSocketpair, "wakeup_thread_and_signal_safe"),
    ]:
        patch.need(owner, *names.split())
    patch.need_parameters(run.CancelReason, "source")
    _run, _enter = run, trio.CancelScope.__enter__.__code__
    _cancel_called = vars(trio.CancelScope)["cancel_called"].fget.__code__
    _no_need = run.CancelStatus.recalculate.__code__, trio.sleep_until.__code__


@functools.cache
def _reporting_runner() -> type:
    """A subclass of trio's runner that reports how a task exited, which an instrument is not told."""
    stock = _run.Runner.task_exited

    def task_exited(runner: object, task: trio.lowlevel.Task, result: outcome.Outcome[object]) -> None:
        stock(runner, task, result)
        _exited[id(runner)](task, result.error if isinstance(result, outcome.Error) else None)

    return type("Runner", (_run.Runner,), {"__slots__": (), "task_exited": task_exited})


class Runner:
    """Access to the private state of the running trio loop."""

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
        self._runner.__class__ = _reporting_runner()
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
        asker: Any = sys._getframe(1)
        while asker.f_code.co_name == "current_time":
            asker = asker.f_back
        if asker.f_code is not _enter and asker.f_code is not _cancel_called:
            return read()
        scope, caller = asker.f_locals["self"], asker.f_back and asker.f_back.f_code
        if asker.f_code is _enter and scope._relative_deadline != _INF:
            self._measured, self._reading = id(scope), read()
            return self._reading
        measured, self._measured = self._measured, None
        if measured == id(scope):
            return self._reading
        return -_INF if abs(scope._deadline) == _INF or caller in _no_need else read()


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


def intercept_callbacks(
    patch: Patch, take: Callable[[Any, Callable[..., object], tuple[Any, ...]], bool]
) -> None:
    """Offers `take` each `run_sync_soon`, trio's own too, with the queue that it is meant for."""
    queue = patch.module("trio._core._entry_queue").EntryQueue
    run_sync_soon = queue.run_sync_soon

    def offer(self: Any, fn: Callable[..., object], *args: Any, idempotent: bool = False) -> None:
        if self.done or not take(self, fn, args):
            run_sync_soon(self, fn, *args, idempotent=idempotent)

    patch.set(queue, "run_sync_soon", offer)


def intercept_workers(patch: Patch, start: Callable[..., bool], new_queue: Callable[[], object]) -> None:
    """Offers `start` each job for a worker thread; its replies from trio come by `new_queue()`."""
    threads = patch.module("trio._threads")
    start_thread_soon, send_message = threads.start_thread_soon, patch.get(threads, "_send_message_to_trio")
    parent = threads.PARENT_TASK_DATA
    for message in (threads.Run, threads.RunSync):
        patch.need(message, "queue")
    inner = (each for each in trio.to_thread.run_sync.__code__.co_consts if isinstance(each, CodeType))
    if not any({"sync_fn", "args"} <= set(code.co_freevars) for code in inner):
        raise DoesNotFit("a worker thread's job does not hold sync_fn and args")

    def offer(job: Any, deliver: Any, name: str | None = None) -> None:
        cells = dict(zip(job.__code__.co_freevars, job.__closure__ or (), strict=True))
        if not start(job, deliver, name, cells["sync_fn"].cell_contents, cells["args"].cell_contents):
            start_thread_soon(job, deliver, name)

    def send(token: object, message: object) -> Any:
        object.__setattr__(message, "queue", new_queue())
        if here.task is None and here.thread:
            # With a token it runs in a task of its own, and not in the agent's that waits for this thread.
            token = token or getattr(parent, "token", None)
        return send_message(token, message)

    patch.set(threads, "start_thread_soon", offer)
    patch.set(threads, "_send_message_to_trio", send)
    patch.set(threads, "_limiter_local", OneEach(patch.get(threads, "_limiter_local")))


def forget_run() -> None:
    """For a forked child, whose parent was in the middle of a `trio.run`, so that it can start its own."""
    if trio.lowlevel.in_trio_run():
        vars(importlib.import_module("trio._core._run").GLOBAL_RUN_CONTEXT).clear()
        importlib.import_module("sniffio").thread_local.name = None
        sys.set_asyncgen_hooks(None, None)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, signal.default_int_handler)
