"""Patches asyncio, so that any loop that the agent makes or runs joins its run.

That includes running a loop again from within one of its tasks, which nest_asyncio allows.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from redrive.scheduler.hashing import hash_stably
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import for_agent
from redrive.scheduler.runtimes.asyncio.driver import AsyncioDriver, AsyncioLoop
from redrive.scheduler.runtimes.asyncio.host import Hosting
from redrive.scheduler.runtimes.asyncio.lane import NativeTask, StableFuture, StableTask, member_of
from redrive.scheduler.runtimes.asyncio.loop_mixin import TwoQueues, with_mixin
from redrive.scheduler.task import acting_as, here


def is_reentrant(loop: Any) -> bool:
    return hasattr(loop, "_nest_patched")


def own_class(loop: object) -> type:
    """The loop's class without what redrive has mixed in."""
    return next(cls for cls in type(loop).__mro__ if not issubclass(cls, TwoQueues | Hosting))


def adopt(loop: Any) -> bool:
    """Gives the agent a queue in a loop that it may run. Says whether that is new."""
    if here.task is None or loop.is_closed():
        return False
    # A notebook's loop is running already, beneath the run.
    if loop.is_running() and not (is_reentrant(loop) and asyncio._get_running_loop() is loop):
        return False
    if (isinstance(loop, Hosting) and not loop.stop_hosting()) or isinstance(loop, TwoQueues):
        return False
    loop.__class__ = with_mixin(loop.__class__, TwoQueues)
    loop.add_lane()
    return True


def _driver_in(loop: Any) -> AsyncioDriver | None:
    """The loop's driver, if the calling thread is in the middle of one of its steps."""
    driver = here.thread and here.thread.loop
    return driver if isinstance(driver, AsyncioDriver) and driver.loop is loop else None


@contextlib.contextmanager
def _reentering(loop: Any) -> Iterator[None]:
    """Sets aside the task and the round that the loop is in the middle of, if any."""
    tasks: Any = asyncio.tasks
    if current := asyncio.current_task(loop) if loop.is_running() else None:
        tasks._leave_task(loop, current)
    left = len(loop._ready) if loop.is_running() else 0
    try:
        yield
    finally:
        if current:
            tasks._enter_task(loop, current)
        # A stock round has counted its callbacks, and fails if it finds fewer.
        for _ in range(left - len(loop._ready)):
            loop.call_soon(int)


@contextlib.contextmanager
def _driving(loop: Any) -> Iterator[None]:
    task, thread = here.task, here.thread
    assert task and thread
    outer = thread.loop
    # Calls that are in flight from the last time hold on to it.
    driver = loop.last_driver
    if driver is None or driver.scheduler is not task.scheduler:
        driver = loop.last_driver = AsyncioLoop(loop.lane)
        with acting_as(None):
            loop.renew_selector()
    driver.move_here()
    driver.is_reentrant = is_reentrant(loop)
    thread.loop = loop.lane.driver = driver
    here.task = None
    try:
        with _reentering(loop):
            yield
    finally:
        thread.loop, loop.lane.driver = outer, None
        thread.resume(task)


def _run_within_a_step(driver: AsyncioDriver, is_done: Callable[[], bool]) -> None:
    task, loop = here.task, driver.loop
    assert task
    here.task, driver.is_reentrant = None, True
    try:
        with _reentering(loop):
            while not (is_done() or loop._stopping):
                # The run may end meanwhile, and leave the loop to the world.
                driver.run_round() if here.thread else loop._run_once()
    finally:
        driver.thread.resume(task)


def _run_as_world(loop: Any, run: Callable[[], Any]) -> Any:
    if is_reentrant(loop) and (driver := _driver_in(loop)):
        # This is a call's body, which a replay does not have. So the agent's tasks must wait for it.
        driver.is_reentrant = True
        with driver.held_back(), _reentering(loop):
            return run()
    if isinstance(loop, TwoQueues) and not loop.is_running():
        # nest_asyncio's `run` gives a body the agent's own loop, whose tasks must stay the agent's.
        last = loop.last_driver
        if not (is_reentrant(loop) and last and not last.scheduler.over):
            loop.lane.pass_to_world()
    return run()


def _run(loop: Any, run: Callable[[], Any]) -> Any:
    if here.task is None or here.thread is None:
        return _run_as_world(loop, run)
    if not isinstance(loop, TwoQueues) or (loop.is_running() and (loop.driver or not is_reentrant(loop))):
        return run()
    with _driving(loop):
        return run()


def _forever(original: Callable[[Any], None]) -> Callable[[Any], None]:
    def run_forever(loop: Any) -> None:
        adopt(loop)
        if here.task and is_reentrant(loop) and (driver := _driver_in(loop)):
            _run_within_a_step(driver, bool)
            loop._stopping = False
        else:
            _run(loop, lambda: original(loop))

    return run_forever


def _until_complete(original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def run_until_complete(loop: Any, future: Any) -> Any:
        adopt(loop)
        if not is_reentrant(loop):
            # The stock one goes through `run_forever`.
            return original(loop, future)
        if here.task:
            loop._check_closed()
            if (task := asyncio.ensure_future(future, loop=loop)) is not future:
                future, task._log_destroy_pending = task, False
            # With nothing left to do the loop would rest, and not look at the future.
            future.add_done_callback(id)
            if driver := _driver_in(loop):
                _run_within_a_step(driver, future.done)
                if not future.done():
                    raise RuntimeError("Event loop stopped before Future completed.")
                return future.result()
        return _run(loop, lambda: original(loop, future))

    return run_until_complete


def drive_runs(patch: Patch, cls: type) -> None:
    patch.wrap(cls, "run_forever", _forever)
    patch.wrap(cls, "run_until_complete", _until_complete)


_Loop: Any = asyncio.SelectorEventLoop
_init = _Loop.__init__
# What the lane, the drivers and the loop's mixins use of asyncio's insides.
_PRIVATE: list[tuple[type, str]] = [
    (asyncio.BaseEventLoop, "_call_soon _check_callback _check_closed _ready _run_once _stopping"),
    (asyncio.BaseEventLoop, "_timer_handle_cancelled"),
    (_Loop, "_close_self_pipe _make_self_pipe _handle_signal _selector _signal_handlers _write_to_self"),
    (asyncio.Handle, "_args _callback _loop _run"),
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
