"""Starting an asyncio loop as the agent, and starting it again from within, which nest_asyncio allows."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from redrive.scheduler.patching import Patch
from redrive.scheduler.runtimes.asyncio_driver import AsyncioDriver
from redrive.scheduler.runtimes.asyncio_host import Hosting
from redrive.scheduler.runtimes.asyncio_loop import AsyncioLoop
from redrive.scheduler.runtimes.asyncio_queue import TwoQueues
from redrive.scheduler.task import acting_as, here


@functools.cache
def _with_two_queues(cls: type) -> type:
    return type(cls.__name__, (TwoQueues, cls), {"__module__": cls.__module__})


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
    loop.__class__ = _with_two_queues(loop.__class__)
    loop.adopted()
    return True


def _driver_in(loop: Any) -> AsyncioDriver | None:
    """The one whose step the calling thread is in the middle of."""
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
            loop.mend()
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
