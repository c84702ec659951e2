"""Where asyncio is patched, so that any loop that the agent makes or runs joins its run."""

import asyncio
from collections.abc import Iterable
from typing import Any

from redrive.scheduler.hashing import hash_stably
from redrive.scheduler.patching import Patch
from redrive.scheduler.rebinding import for_agent
from redrive.scheduler.runtimes.asyncio_queue import TwoQueues
from redrive.scheduler.runtimes.asyncio_running import adopt, drive_runs
from redrive.scheduler.runtimes.asyncio_tasks import NativeTask, StableFuture, StableTask, member_of
from redrive.scheduler.task import acting_as, here

_Loop: Any = asyncio.SelectorEventLoop
_init = _Loop.__init__
# What the lane, the drivers and the loop's mixins use of asyncio's insides.
_PRIVATE: list[tuple[type, str]] = [
    (asyncio.BaseEventLoop, "_call_soon _check_callback _check_closed _ready _run_once _stopping"),
    (asyncio.BaseEventLoop, "_timer_handle_cancelled"),
    (_Loop, "_close_self_pipe _make_self_pipe _handle_signal _selector _signal_handlers _write_to_self"),
    (asyncio.Handle, "_callback _loop _run"),
    (NativeTask, "_exception _fut_waiter _log_destroy_pending _log_traceback _must_cancel"),
    (asyncio.Runner, "_interrupt_count"),
]


def _make(loop: Any, *args: Any, **kwargs: Any) -> None:
    with acting_as(None):
        _init(loop, *args, **kwargs)
    adopt(loop)


def _adopting(create_task: Any) -> Any:
    def adopt_first(loop: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The loop may be older than the run."""
        if adopt(loop):
            return TwoQueues.create_task(loop, *args, **kwargs)
        return create_task(loop, *args, **kwargs)

    return adopt_first


def _admitting_ctrl_c(on_sigint: Any) -> Any:
    def ctrl_c(runner: Any, signum: int, frame: Any, main_task: Any) -> None:
        """The first is an admission. A second, as unrecorded, does not wait."""
        driver = getattr(main_task.get_loop(), "driver", None)
        if driver is None or driver.scheduler.over or vars(runner).get("_redrive_signalled") is main_task:
            runner._interrupt_count += driver is not None
            on_sigint(runner, signum, frame, main_task)
            return
        runner._redrive_signalled = main_task
        with acting_as(None):
            driver.scheduler.world.interrupted(driver.home, KeyboardInterrupt())
        driver.nudge()

    return ctrl_c


def all_tasks(original: Any, loop: Any = None) -> set[Any]:
    assert here.task
    run = here.task.scheduler
    own = (task for task in original(loop) if (member := member_of(task)) and member.task.scheduler is run)
    return set(sorted(own, key=hash))  # noqa: C414


def as_completed(original: Any, fs: Iterable[Any], **options: Any) -> Any:
    """asyncio would start bare coroutines in the order of their addresses."""
    if not (asyncio.isfuture(fs) or asyncio.iscoroutine(fs)):
        fs = [asyncio.ensure_future(each) for each in dict.fromkeys(fs)]
    return original(fs, **options)


def adapt(patch: Patch) -> None:
    for owner, names in _PRIVATE:
        patch.need(owner, *names.split())
    patch.need(asyncio.tasks, "_enter_task", "_leave_task")
    patch.set(_Loop, "__init__", _make)
    patch.wrap(_Loop, "create_task", _adopting)
    drive_runs(patch, _Loop)
    patch.need_parameters(patch.get(asyncio.Runner, "_on_sigint"), "main_task")
    patch.wrap(asyncio.Runner, "_on_sigint", _admitting_ctrl_c)
    # Tasks and futures are also made by hand, and by the eager factory.
    patch.set(asyncio, "Task", StableTask)
    patch.set(asyncio, "Future", StableFuture)
    for cell in getattr(vars(asyncio).get("eager_task_factory"), "__closure__", ()):
        if cell.cell_contents is NativeTask:
            patch.set(cell, "cell_contents", StableTask)
    gathering = patch.get(asyncio.tasks, "_GatheringFuture")
    # An agent that broadcasts keeps its subscribers in a set.
    for cls in (StableTask, StableFuture, gathering, asyncio.Queue, asyncio.Event):
        hash_stably(patch, cls)
    patch.rebind(*for_agent({asyncio.all_tasks: all_tasks, asyncio.as_completed: as_completed}))
