"""Waits that a replay does not have: for a lock that other runs may hold, or for a slow client.

Where a run had to wait, that is a call, so that its end is an admission like any other.
"""

import contextlib
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any, cast

import outcome

from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import Call, begin
from redrive.engine.run.sites import nearest_site
from redrive.scheduler.task import Task, acting_as


def if_needed(task: Task, name: str, is_taken: Callable[[], bool]) -> Call | None:
    """Begins the call of a wait if `is_taken` says so, or said so when recorded."""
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

    if (call := if_needed(task, name, is_taken)) is None:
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
    if (call := if_needed(task, name, is_taken)) is None:
        return await wait()
    result = await call.aask(wait)
    if call.is_live:
        return result
    return take() if take and not is_taken() else await wait()


async def for_the_world(task: Task, name: str, work: Callable[[], Coroutine[Any, Any, Any]]) -> None:
    """Has the world do `work`, which a replay leaves out. It is a call only if it waits or fails."""
    begun: list[Any] = []

    def is_slow() -> bool:
        with acting_as(None):
            first = outcome.capture((coroutine := work()).send, None)
        begun.extend([coroutine, first])
        return not (isinstance(first, outcome.Error) and isinstance(first.error, StopIteration))

    if call := if_needed(task, name, is_slow):
        await call.aask(lambda: _rest_of(*begun))


@types.coroutine
def _rest_of(coroutine: Coroutine[Any, Any, Any], step: "outcome.Outcome[Any]") -> Generator[Any, Any, None]:
    """Awaits a coroutine that has taken its first step."""
    with contextlib.suppress(StopIteration):
        waited_for = step.unwrap()
        while True:
            try:
                sent = yield waited_for
            except BaseException as error:
                waited_for = coroutine.throw(error)
            else:
                waited_for = coroutine.send(sent)
