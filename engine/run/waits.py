"""Locks and semaphores that other runs, or the host, may hold. A replay is alone with them.

Where a run had to wait for one, that wait is a call, so that its end is an admission like any other.
"""

from collections.abc import Awaitable, Callable
from typing import Any, cast

from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import Call, begin
from redrive.engine.run.sites import nearest_site
from redrive.scheduler.task import Task


def _wait(task: Task, name: str, is_taken: Callable[[], bool]) -> Call | None:
    run = cast(ActiveRun, task.scheduler.world)
    function = nearest_site().function
    ordinal = task.ordinal("wait", f"{name} {function}")
    if not (is_taken() if run.source.is_live else (task.path, name, function, ordinal) in run.waits):
        return None
    return begin("wait", name, "read", lambda: {"in": function, "nth": ordinal})


def acquire(task: Task, name: str, attempt: Callable[[], bool], wait: Callable[[], bool]) -> bool:
    """`attempt` takes it if it is free, and `wait` takes it as the agent asked to."""
    got: list[bool] = []

    def is_taken() -> bool:
        got.append(attempt())
        return not got[0]

    if (call := _wait(task, name, is_taken)) is None:
        return bool(got) or wait()
    return bool(call.ask(wait) and (call.is_live or wait()))


async def aacquire(
    task: Task,
    name: str,
    is_taken: Callable[[], bool],
    wait: Callable[[], Awaitable[Any]],
    take: Callable[[], object] | None,
) -> Any:
    """`take` is for a kind whose `wait` lets other tasks run even if it is free."""
    if (call := _wait(task, name, is_taken)) is None:
        return await wait()
    result = await call.aask(wait)
    if call.is_live:
        return result
    return take() if take and not is_taken() else await wait()
