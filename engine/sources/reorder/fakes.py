"""The user's stand-ins for the calls that a recording cannot answer."""

import asyncio
import functools
import http
import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import trio

from redrive.engine.logs.history import over_http
from redrive.engine.program import user_code
from redrive.engine.run.answers import Answer, Chunk
from redrive.engine.run.calls import Call
from redrive.scheduler.runtimes.asyncio.lane import CallWaiter
from redrive.store import codec
from redrive.store.errors import RedriveError


class Fakes:
    """The functions that `--fakes` names, each called as the tool that it stands in for."""

    def __init__(self, given: object) -> None:
        """`given` names a module, or has the functions as its attributes or items."""
        self._given = given

    @functools.cached_property
    def holder(self) -> object:
        """What has the functions. It is imported late, so that it finds the agent's modules."""
        return user_code.module(self._given, "fakes") if isinstance(self._given, str) else self._given

    def answers_to(self, call: Call) -> Iterator[Answer] | None:
        """The fake runs when its first answer is wanted, and as the world."""
        is_http = over_http(call.type, call.name)
        name, holder = "http" if is_http else call.name, self.holder
        fake = holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
        if not callable(fake):
            return None
        return as_answers(call, _as_http(fake, call) if is_http else _values(fake, call))


def as_answers(call: Call, values: Iterator[Any]) -> Iterator[Answer]:
    try:
        for value in values:
            yield call.run.encoder.returned(value, f"the fake of {call}")
    except RedriveError:
        raise
    except Exception as error:
        yield call.run.encoder.raised(error)


def _values(fake: Callable[..., Any], call: Call) -> Iterator[Any]:
    result = _bound(fake, call)()
    if inspect.isasyncgen(result):
        yield from map(Chunk, _awaited(_drained(result), call))
        result = None
    elif inspect.isgenerator(result):
        yield from map(Chunk, result)
        result = None
    yield _awaited(result, call) if inspect.iscoroutine(result) else result


def _bound(fake: Callable[..., Any], call: Call) -> Callable[[], Any]:
    """A fake names only the arguments that it wants."""
    args, signature = codec.decode(call.args, imports=True), inspect.signature(fake)
    takes_all = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    wanted = {name: each for name, each in args.items() if takes_all or name in signature.parameters}
    try:
        signature.bind(**wanted)
    except TypeError as error:
        raise RedriveError(f"The fake of {call} cannot take ({', '.join(args)}): {error}.") from None
    return functools.partial(fake, **wanted)


async def _drained(items: Any) -> list[Any]:
    return [item async for item in items]


def _awaited(coroutine: Any, call: Call) -> Any:
    """Runs an async fake on a loop of its own, since the agent's stands still."""
    with ThreadPoolExecutor(1) as pool:
        if isinstance(call.waiter, CallWaiter):
            return pool.submit(asyncio.run, coroutine).result()
        return pool.submit(trio.run, lambda: coroutine).result()


def _as_http(fake: Callable[..., Any], call: Call) -> Iterator[Any]:
    reply = next(_values(fake, call))
    yield from http_reply(*reply if isinstance(reply, tuple) else (200, reply))


def http_reply(status: int, body: Any, content_type: str | None = None) -> Iterator[Chunk | None]:
    """The answers of an HTTP call. A body that is no text goes as JSON."""
    is_text = isinstance(body, str | bytes)
    body = body if is_text else json.dumps(body)
    head = {"status": status, "reason_phrase": http.HTTPStatus(status).phrase, "decoded": False}
    headers = [["content-type", content_type or ("text/plain" if is_text else "application/json")]]
    yield Chunk({**head, "headers": headers, "http_version": "HTTP/1.1", "version": 11})
    yield Chunk(body.encode() if isinstance(body, str) else body)
    yield None
