"""Where asyncio is patched, so that any loop that the agent makes or runs joins its run."""

import asyncio
import functools
from collections.abc import Iterable
from typing import Any

from redrive.scheduler.hashing import hash_stably
from redrive.scheduler.patching import Patch
from redrive.scheduler.rebinding import for_agent
from redrive.scheduler.runtimes.asyncio_loop import AsyncioLoop
from redrive.scheduler.runtimes.asyncio_queue import TwoQueues
from redrive.scheduler.runtimes.asyncio_tasks import NativeTask, StableFuture, StableTask, member_of
from redrive.scheduler.task import acting_as, here

_Loop: Any = asyncio.SelectorEventLoop
_init, _run_forever, _run_until_complete = _Loop.__init__, _Loop.run_forever, _Loop.run_until_complete
# What the lane, the drivers and the loop's mixins use of asyncio's insides.
_PRIVATE: list[tuple[type, str]] = [
    (asyncio.BaseEventLoop, "_call_soon _check_callback _check_closed _ready _run_once _stopping"),
    (asyncio.BaseEventLoop, "_timer_handle_cancelled"),
    (_Loop, "_handle_signal _signal_handlers _write_to_self"),
    (asyncio.Handle, "_callback _loop _run"),
    (NativeTask, "_exception _fut_waiter _log_traceback _must_cancel"),
    (asyncio.Runner, "_interrupt_count"),
]


@functools.cache
def _with_two_queues(cls: type) -> type:
    return type(cls.__name__, (TwoQueues, cls), {"__module__": cls.__module__})


def _adopt(loop: Any) -> None:
    if here.task and not isinstance(loop, TwoQueues) and not loop.is_running():
        loop.__class__ = _with_two_queues(loop.__class__)
        loop.adopted()


def _make(loop: Any, *args: Any, **kwargs: Any) -> None:
    with acting_as(None):
        _init(loop, *args, **kwargs)
    _adopt(loop)


def _complete(loop: Any, future: Any) -> Any:
    _adopt(loop)
    return _run_until_complete(loop, future)


def _forever(loop: Any) -> None:
    _adopt(loop)
    task, thread = here.task, here.thread
    if not isinstance(loop, TwoQueues) or loop.is_running():
        _run_forever(loop)
    elif task is None or thread is None:
        loop.lane.pass_to_world()
        _run_forever(loop)
    else:
        outer = thread.loop
        # Calls that are in flight from the last time hold on to it.
        driver = loop.last_driver
        if driver is None or driver.scheduler is not task.scheduler:
            driver = loop.last_driver = AsyncioLoop(loop.lane)
        driver.move_here()
        thread.loop = loop.lane.driver = driver
        here.task = None
        try:
            _run_forever(loop)
        finally:
            thread.loop, loop.lane.driver = outer, None
            thread.resume(task)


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
    for name, method in {"__init__": _make, "run_forever": _forever, "run_until_complete": _complete}.items():
        patch.set(_Loop, name, method)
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
