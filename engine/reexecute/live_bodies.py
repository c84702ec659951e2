"""Lets what the user made live reach the world, from a process that the hooks and the guard keep from it."""

import contextlib
import threading
import types
from collections.abc import Awaitable, Callable, Generator, Iterator
from typing import Any

from redrive.engine import seal
from redrive.engine.calls import AsyncBody, Body, Call
from redrive.engine.guard import client
from redrive.engine.history import over_http


@contextlib.contextmanager
def _opened_for(call: Call) -> Iterator[bool]:
    """Gives whether its thread needs a permit. An HTTP client does not: the hooks see each thing it does."""
    with seal.sealed_thread(False):
        if not client.has_live_calls or over_http(call.type, call.name):
            yield False
            return
        agents = {each.ident for each in list(call.run.scheduler.threads)}
        threads = [each.native_id or 0 for each in threading.enumerate() if each.ident in agents]
        with client.live_body(threads, may_change_files=call.type != "model"):
            yield True


def perform(call: Call, body: Body) -> Any:
    with _opened_for(call) as needs_permit, client.permitted() if needs_permit else contextlib.nullcontext():
        return body()


async def aperform(call: Call, body: AsyncBody) -> Any:
    with _opened_for(call) as needs_permit:
        return await (_permitted_steps(body) if needs_permit else body())


@types.coroutine
def _permitted_steps(body: Callable[[], Awaitable[Any]]) -> Generator[Any, Any, Any]:
    """Between its steps the thread is the agent's again."""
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


@contextlib.contextmanager
def users_check() -> Iterator[None]:
    """A check of a finished rerun may ask a model, or keep a score in a file."""
    with seal.sealed_thread(False), client.live_body([], may_change_files=True), client.permitted():
        yield
