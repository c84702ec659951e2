"""Keeps a request's run open for the tasks and threads that its app started and did not wait for."""

import anyio

from redrive.engine.run import unlogged_work, waits
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import Call, current_run
from redrive.scheduler import real
from redrive.scheduler.task import here

# Seconds: for which a run waits, since a request may start what never ends, and between two looks.
_LONGEST, _LOOK = 30.0, 0.02


def has_any(run: ActiveRun) -> bool:
    return bool(unlogged_work.tasks_left(run))


def _begin() -> Call | None:
    if not (here.task and (run := current_run())):
        return None
    if call := waits.if_needed(here.task, "work left behind", lambda: has_any(run)):
        call.may_end = lambda: not has_any(run)
    return call


def _goes_on(call: Call, began: float) -> bool:
    return has_any(call.run) and real.monotonic() < began + _LONGEST


def wait() -> None:
    def body() -> None:
        began = real.monotonic()
        while call and _goes_on(call, began):
            real.sleep(_LOOK)

    if call := _begin():
        call.ask(body)


async def await_them() -> None:
    async def body() -> None:
        began = real.monotonic()
        while call and _goes_on(call, began):
            await anyio.sleep(_LOOK)

    if call := _begin():
        await call.aask(body)
