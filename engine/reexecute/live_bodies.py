"""Lets what the user made live reach the world, from a process that the hooks and the guard keep from it."""

import asyncio
import contextlib
import functools
import types
from collections.abc import Awaitable, Callable, Generator, Iterator
from typing import Any

import trio

from redrive.engine.guard import client
from redrive.engine.logs.history import over_http
from redrive.engine.run import isolation
from redrive.engine.run.calls import AsyncBody, Body, Call


@contextlib.contextmanager
def _opened_for(call: Call) -> Iterator[bool]:
    """Gives whether its thread needs a permit. An HTTP client does not: the hooks see each thing it does."""
    needs_permit = client.has_live_calls and not over_http(call.type, call.name)
    is_write = call.effect == "write"
    with (
        isolation.sealed_thread(False),
        client.live_body(is_write) if needs_permit else contextlib.nullcontext(),
    ):
        yield needs_permit


def perform(call: Call, body: Body) -> Any:
    with _opened_for(call) as needs_permit, client.permitted(needs_permit):
        return body()


async def aperform(call: Call, body: AsyncBody) -> Any:
    with _opened_for(call) as needs_permit:
        if not needs_permit:
            return await body()
        if trio.lowlevel.in_trio_task():
            trio.lowlevel.add_instrument(_TRIO_TASKS)
        else:
            _permit_asyncio_tasks()
        return await _permitted_steps(body)


@types.coroutine
def _permitted_steps(body: Callable[[], Awaitable[Any]]) -> Generator[Any, Any, Any]:
    """Between its steps the thread is the agent's again. A task that it starts inherits the permit."""
    with client.permitted():
        steps = body().__await__()
    go_on: Callable[[Any], Any] = steps.send
    given: Any = None
    while True:
        try:
            with client.permitted():
                request = go_on(given)
        except StopIteration as done:
            return done.value
        try:
            go_on, given = steps.send, (yield request)
        except BaseException as error:
            go_on, given = steps.throw, error


@functools.cache
def _permit_asyncio_tasks() -> None:
    """Only ever in a guarded process. asyncio has no public hook around a step."""
    run = asyncio.Handle._run

    def _run(handle: Any) -> None:
        with client.permitted(handle._context.get(client.HAS_PERMIT, False)):
            run(handle)

    asyncio.Handle._run = _run  # type: ignore[method-assign, assignment]


class _TrioTasks(trio.abc.Instrument):
    def before_task_step(self, task: trio.lowlevel.Task) -> None:
        if task.context.get(client.HAS_PERMIT):
            client.begin_permit()

    def after_task_step(self, task: trio.lowlevel.Task) -> None:
        if task.context.get(client.HAS_PERMIT):
            client.end_permit()


_TRIO_TASKS = _TrioTasks()


@contextlib.contextmanager
def users_check() -> Iterator[None]:
    """A check of a finished rerun may ask a model, or keep a score in a file."""
    with isolation.sealed_thread(False), client.live_body(is_write=True), client.permitted():
        yield
