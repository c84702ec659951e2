"""Runs the agent given to `redrive.start`, in the same way whether it is recorded, replayed or neither."""

import asyncio
import contextlib
import inspect
import json
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

import trio

from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import current_run
from redrive.scheduler.task import here
from redrive.store import codec
from redrive.store.errors import Disconnected
from redrive.store.events import Encoded

# An agent that yields without ever waiting would keep its client from reading, or from leaving.
_YIELDS_IN_A_ROW = 16
_LOOKS, _BETWEEN_LOOKS = 500, 0.02


class Audience(Protocol):
    """Receives what a served agent yields and how it ends, and tells it when the client leaves."""

    def yielded(self, item: Any) -> None: ...

    def on_disconnect(self, stop: Callable[[], object]) -> None: ...

    def finish(self, ending: Answer) -> None: ...


def is_async(agent: Callable[..., Any]) -> bool:
    """A lambda counts, since it most likely hands on a coroutine, and may as well run where it is called."""
    candidates = agent, inspect.unwrap(agent), type(agent).__call__
    return getattr(agent, "__name__", "") == "<lambda>" or any(
        inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each) for each in candidates
    )


def first_task(name: str, call: Callable[[], Any], audience: Audience) -> Coroutine[Any, Any, None]:
    """The coroutine that runs an async agent and then ends its run. Tasks that it leaves behind live on."""
    coroutine = _attend(call, audience)
    coroutine.__name__ = name  # type: ignore[attr-defined]
    return coroutine


async def _attend(call: Callable[[], Any], audience: Audience) -> None:
    ending, has_left = Answer("error", {}, error=_left()), False
    scope = trio.CancelScope() if trio.lowlevel.in_trio_task() else None
    task: Any = scope or asyncio.current_task()

    def stop() -> None:
        nonlocal has_left
        if not has_left:
            has_left = True
            task.cancel()

    audience.on_disconnect(stop)
    if here.task and (run := current_run()) and run.first_task is None:
        run.first_task = here.task
    try:
        with scope or contextlib.nullcontext():
            ending = Answer(
                "ok", {}, await _consume(call(), audience, trio.sleep if scope else asyncio.sleep)
            )
    except GeneratorExit:
        raise
    except BaseException as error:
        if not (has_left and isinstance(error, asyncio.CancelledError)):
            ending = Answer("error", {}, error=error)
    has_left = True
    try:
        if not scope:
            await _let_writes_end()
    finally:
        audience.finish(ending)


async def _let_writes_end() -> None:
    """Waits for the writes of tasks left behind, as by `asyncio.shield`, which would stay in doubt."""
    run = here.task and current_run()
    for task in asyncio.all_tasks() if run and len(run.tasks) > 1 else ():
        if run and task.cancelling() and (member := getattr(task, "_redrive_member", None)):
            # It is on its way out, so is not worth a note.
            run.tasks.pop(member.task, None)
    under_way = [call for call in run.writes if call.waiter] if run else []
    for _ in range(_LOOKS):
        if not any(call.waiter for call in under_way):
            return
        await asyncio.sleep(_BETWEEN_LOOKS)


async def _consume(result: Any, audience: Audience, sleep: Callable[[float], Any]) -> Any:
    if not inspect.isasyncgen(result):
        return await result if inspect.isawaitable(result) else result
    count = 0
    async with contextlib.aclosing(result):
        async for item in result:
            audience.yielded(item)
            if (count := count + 1) % _YIELDS_IN_A_ROW == 0:
                await sleep(0)
    return None


def on_this_thread(name: str, call: Callable[[], Any], audience: Audience, backend: str | None) -> None:
    """Runs a served agent to its end. `backend` is None for one that is not async."""
    if backend == "asyncio":
        asyncio.run(first_task(name, call, audience))
    elif backend == "trio":
        trio.run(first_task, name, call, audience)
    else:
        try:
            ending = Answer("ok", {}, _exhaust(call, audience))
        except BaseException as error:
            ending = Answer("error", {}, error=error)
        audience.finish(ending)


def _exhaust(call: Callable[[], Any], audience: Audience) -> Any:
    """Runs a sync agent. No thread can be cancelled, so it is closed at a `yield` if the client leaves."""
    left: list[None] = []
    audience.on_disconnect(lambda: left.append(None))
    result = call()
    if inspect.iscoroutine(result):
        result.close()
        raise TypeError("The agent gave a coroutine, but is no async function: declare it with async def.")
    if not inspect.isgenerator(result):
        return result
    count = 0
    with contextlib.closing(result):
        while not left:
            try:
                audience.yielded(next(result))
            except StopIteration as end:
                return end.value
            if (count := count + 1) % _YIELDS_IN_A_ROW == 0 and here.task and here.thread:
                here.thread.let_others_run()
    raise _left()


def _left() -> Disconnected:
    return Disconnected("The client left before the agent had ended.")


def as_text(item: Encoded) -> str:
    """A yielded item as output, which is how a replay compares it.

    Text gets no separator, since keeping a secret out of the log may move the cuts between its pieces.
    """
    match value := codec.to_json(item):
        case str(text) | {"$bytes": str(text)}:
            return text
    return json.dumps(value, ensure_ascii=False) + "\n"
