"""Live calls in a run that began from a log: what they may send, and their way past the guard."""

import asyncio
import contextlib
import functools
import re
import types
from collections.abc import Awaitable, Callable, Generator, Iterator, Mapping
from typing import Any

import trio

from redrive.engine.guard import client
from redrive.engine.logs.history import over_http
from redrive.engine.run import isolation
from redrive.engine.run.calls import AsyncBody, Body, Call
from redrive.engine.run.source import Action
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.sources.live import Live
from redrive.scheduler.runtimes.loop import Loop
from redrive.store import codec

_PROSE = (b"content", b"text", b"input", b"output", b"prompt", b"arguments")
# A string, with its key if it has one.
_IN_JSON = re.compile(rb'(?:"(\w+)":\s*)?"((?:[^"\\]++|\\.)*+)"')


class UnknownSecrets:
    """Keeps a live call from sending a placeholder whose secret this process does not know."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        # The first that a model was shown in its prompt, where one does no harm.
        self._in_prompt: str | None = None

    def objection(self, call: Call, data: Mapping[str, Any]) -> str | None:
        """Why a call, whose event has `data`, may not go live."""
        args = data["args"]
        if call.type == "model" and (in_prompt := self._secrets.unknown_in(args)):
            args = codec.rewrite(args, _without_prose)
            self._in_prompt = self._in_prompt or in_prompt
        if (placeholder := self._secrets.unknown_in(args + data.get("details", b""))) is None:
            return None
        name = placeholder.removeprefix("__secret_").removesuffix("__")
        return (
            f"{call} would be sent with {placeholder}, which stands for a secret that the log does not keep. "
            f"If that is the environment variable {name}, set it"
        )

    def notes(self) -> Iterator[str]:
        if self._in_prompt:
            yield f"A model was sent {self._in_prompt} in its prompt, where the recording had a secret."


def _without_prose(text: Any, key: str | None, _: bool) -> Any:
    if isinstance(text, bytes):
        return _IN_JSON.sub(lambda match: b"" if _is_prose(match[1], match[2]) else match[0], text)
    return "" if _is_prose((key or "").encode(), text.encode(errors="replace")) else text


def _is_prose(key: bytes | None, text: bytes) -> bool:
    return key in _PROSE or bool(re.search(rb"\s|\\n", text))


class LiveBodies:
    """Performs a rerun's live calls through `world`, in a process that is otherwise kept from the world."""

    def __init__(self, world: Live, on_wait: Action) -> None:
        self._world, self._on_wait = world, on_wait

    def _begin(self, call: Call) -> None:
        self._world.pending.add(call)
        self._on_wait()

    def perform(self, call: Call, body: Body, at_once: bool) -> Action | None:
        self._begin(call)
        return self._world.perform(call, lambda: _permitted(call, body), at_once)

    async def aperform(self, call: Call, body: AsyncBody, loop: Loop) -> bool:
        self._begin(call)
        return await self._world.aperform(call, lambda: _apermitted(call, body), loop)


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


def _permitted(call: Call, body: Body) -> Any:
    with _opened_for(call) as needs_permit, client.permitted(needs_permit):
        return body()


async def _apermitted(call: Call, body: AsyncBody) -> Any:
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
    """Patches asyncio, which has no public hook around a step. Only a guarded process comes here."""
    run = asyncio.Handle._run

    def _run(handle: Any) -> None:
        with client.permitted(handle._context.get(client.HAS_PERMIT, False)):
            run(handle)

    asyncio.Handle._run = _run  # type: ignore[method-assign, assignment]


class _TrioTasks(trio.abc.Instrument):
    """Holds the permit during each step of a trio task that a live body has started."""

    def before_task_step(self, task: trio.lowlevel.Task) -> None:
        if task.context.get(client.HAS_PERMIT):
            client.begin_permit()

    def after_task_step(self, task: trio.lowlevel.Task) -> None:
        if task.context.get(client.HAS_PERMIT):
            client.end_permit()


_TRIO_TASKS = _TrioTasks()


@contextlib.contextmanager
def users_check() -> Iterator[None]:
    """Lets the user's check of a finished rerun reach the world: it may ask a model, or save a score."""
    with isolation.sealed_thread(False), client.live_body(is_write=True), client.permitted():
        yield
