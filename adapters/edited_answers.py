"""Turns a value that the user supplies for a call, in a fork or a resume, into that call's answers."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import attrs

from redrive.adapters import providers
from redrive.engine.events.call_index import Exchange
from redrive.engine.logs.history import over_http
from redrive.engine.reexecute.plan import Values
from redrive.engine.run.answers import Chunk
from redrive.engine.run.calls import Call
from redrive.engine.sources.reorder.fakes import http_reply
from redrive.store import codec
from redrive.store.errors import RedriveError

_REPLY = 'text, or an object with "text" and "tool_calls", each of those with "name" and "arguments"'


def as_result(exchange: Exchange, value: Any) -> Values:
    """Returns answers that replace everything the recorded call answered."""
    call = exchange.call
    if not over_http(call.type, call.name):
        return lambda _: _like(exchange, value)
    if call.type == "model":
        return _as_reply(exchange, value)
    match value:
        case {"status": int(status), "body": body, **rest} if not rest and 100 <= status < 600:
            return lambda _: http_reply(status, body)
    return lambda _: http_reply(200, value)


def as_ending(exchange: Exchange, value: Any) -> Values:
    """Returns answers that finish a write in doubt. The agent already has the logged chunks."""
    if exchange.call.type == "transfer":
        seq = exchange.call.seq
        raise RedriveError(
            f"Event {seq} was still sending its request, so it has no result to give: use retry."
        )
    if not exchange.chunks:
        return as_result(exchange, value)
    if not over_http(exchange.call.type, exchange.call.name):
        return lambda _: iter([value])
    had = b"".join(codec.decode(chunk.value) for chunk in exchange.chunks[1:])

    def rest(call: Call) -> Iterator[Any]:
        _, body, end = as_result(exchange, value)(call)
        yield from (Chunk(b"" if had else body.value), end)

    return rest


def _said(value: Any) -> tuple[str, list[Any]] | None:
    """The text and the tool calls of a reply, if `value` is one."""
    if isinstance(value, str | list):
        value = {"text" if isinstance(value, str) else "tool_calls": value}
    try:
        text = value.get("text", value.get("content")) or ""
        calls = [
            {"arguments": {}, **{key: each for key, each in call.items() if each is not None}}
            for call in value.get("tool_calls") or []
        ]
        is_valid = (
            value.keys() <= {"text", "content", "tool_calls"}
            and isinstance(text, str)
            and all(isinstance(call["name"], str) and isinstance(call["arguments"], dict) for call in calls)
        )
    except (AttributeError, KeyError, TypeError):
        return None
    return (text, calls) if is_valid else None


def _as_reply(exchange: Exchange, value: Any) -> Values:
    seq = exchange.call.seq
    if (said := _said(value)) is None:
        raise RedriveError(f"Event {seq} is a model call, so its reply must be {_REPLY}.")
    text, calls = said

    def write(args: Any) -> tuple[str, bytes]:
        if reply := providers.write_reply(args["url"], args["body"], f"edited{seq}", text, calls):
            return reply
        raise RedriveError(f"Event {seq} is no chat with a model, so it has no reply in words to set.")

    write(codec.decode(exchange.call.args))

    def values(call: Call) -> Iterator[Any]:
        content_type, body = write(codec.decode(call.args))
        return http_reply(200, body, content_type)

    return values


def _like(exchange: Exchange, value: Any) -> Iterator[Any]:
    if exchange.chunks:
        sample = codec.decode(exchange.chunks[0].value, imports=True)
        yield from (Chunk(_typed(sample, each)) for each in (value if isinstance(value, list) else [value]))
        yield None
    elif exchange.result and exchange.result.value is not None:
        yield _typed(codec.decode(exchange.result.value, imports=True), value)
    else:
        yield value


def _typed(recorded: Any, value: Any) -> Any:
    """JSON has no classes, so an object takes that of what it replaces, and keeps the fields left out."""
    if isinstance(value, list) and type(recorded) in (list, tuple):
        samples = [*recorded, *recorded[-1:] * len(value)] or [None] * len(value)
        return type(recorded)(map(_typed, samples, value))
    if not isinstance(value, dict):
        return value
    if isinstance(recorded, dict):
        return {name: _typed(recorded.get(name), each) for name, each in value.items()}
    fields = {
        name: _typed(getattr(recorded, name, None), each) for name, each in value.items() if name != "$type"
    }
    try:
        if hasattr(recorded, "model_validate"):
            return recorded.model_validate(dict(recorded) | fields, by_name=True)
        if attrs.has(type(recorded)):
            return attrs.evolve(recorded, **fields)
        return dataclasses.replace(recorded, **fields) if dataclasses.is_dataclass(recorded) else value  # type: ignore[type-var]
    except (TypeError, ValueError) as error:
        raise RedriveError(f"The value that was set is no {type(recorded).__name__}: {error}") from None
