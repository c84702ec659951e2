"""Decodes a log's events for display: HTTP exchanges, model calls, steps, trace ids and plain JSON."""

import hashlib
from collections.abc import Container, Iterable
from typing import Any

import attrs

from redrive.adapters import providers
from redrive.engine.events.call_index import Exchange, exchanges
from redrive.engine.logs.history import over_http, title_of
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.events import (
    CallEvent,
    Encoded,
    EnterMark,
    Event,
    FunctionEntry,
    LeaveMark,
    ScriptEntry,
    SpawnEvent,
    StartEvent,
)
from redrive.store.log import Log


@attrs.frozen
class Reply:
    """All of an HTTP response that was read."""

    status: int | None = None
    body: bytes = b""


_NO_REPLY = Reply()


@attrs.frozen
class Request:
    """An HTTP request as it was logged."""

    method: str
    url: str
    body: bytes


def is_http(call: CallEvent) -> bool:
    return over_http(call.type, call.name)


def rerun_label(call: CallEvent) -> str | None:
    """The call's label if a rerun or a fork logged one. In a recording, "live" goes without saying."""
    return "cached" if call.cached else call.label if "label" in call.data else None


def request_of(call: CallEvent, *, as_sent: bool = True) -> Request:
    """The request of an HTTP call. If a rerun changed it on the wire, `as_sent` picks the changed one."""
    match codec.decode((as_sent and call.sent) or call.args):
        case {"method": str(method), "url": str(url), "body": bytes(body)}:
            return Request(method, url, body)
    raise _damaged(call)


def reply_of(exchange: Exchange) -> Reply:
    if not is_http(exchange.call):
        return _NO_REPLY
    match [codec.decode(chunk.value) for chunk in exchange.chunks]:
        case []:
            return _NO_REPLY
        case [{"status": int(status)}, *pieces] if all(isinstance(piece, bytes) for piece in pieces):
            return Reply(status, b"".join(pieces))
    raise _damaged(exchange.call)


def arguments_of(call: CallEvent) -> dict[str, Any]:
    args = codec.to_json(call.args)
    return args if isinstance(args, dict) else {"args": args}


def _damaged(call: CallEvent) -> RedriveError:
    return RedriveError(f"The run is damaged: event {call.seq} is no valid {call.type} call.")


def describe_model(
    call: CallEvent, reply: Reply = _NO_REPLY, *, as_sent: bool = True
) -> dict[str, Any] | None:
    """A model call in the shape of `providers.describe`, also if it was a function. None for other calls."""
    if call.type != "model":
        return None
    if is_http(call):
        request = request_of(call, as_sent=as_sent)
        return providers.describe(request.method, request.url, request.body, reply.status, reply.body)
    details = codec.to_json(call.details) if call.details else None
    if not isinstance(details, dict) or "model" not in details:
        raise _damaged(call)
    name, args = details["model"], arguments_of(call)
    parameters = {key: value for key, value in args.items() if isinstance(value, int | float)}
    unknown = ("provider", "operation", "input_tokens", "output_tokens", "finish_reasons", "streamed")
    return dict.fromkeys(unknown) | {
        "requested_model": name,
        "served_model": name,
        "tool_calls": [],
        "parameters": parameters,
        "messages": _messages(args),
    }


def _messages(args: dict[str, Any]) -> list[dict[str, Any]]:
    """Finds the messages among a model function's arguments. A list of numbers is one message, in tokens."""
    given = args.get("messages")
    if not given:
        return [{"role": "user", "content": args.get("prompt", args)}]
    is_several = isinstance(given, list) and not all(type(token) is int for token in given)
    entries = given if is_several else [given]
    return [each if isinstance(each, dict) else {"role": "user", "content": each} for each in entries]


def model_of(exchange: Exchange) -> dict[str, Any] | None:
    return describe_model(exchange.call, reply_of(exchange))


def values_of(exchange: Exchange) -> list[Any]:
    """A stream's items, or else the one value that the call gave, if it gave one."""
    return [codec.to_json(each.value) for each in exchange.chunks or exchange.answers if each.value]


def answer_of(exchange: Exchange) -> Any:
    values = values_of(exchange)
    return values if exchange.chunks else next(iter(values), None)


def replies(log: Log) -> dict[int, Reply]:
    """Each HTTP reply by its call's number. A call is shown with its reply, which is logged later."""
    return {each.call.seq: reply_of(each) for each in exchanges(log.events()) if is_http(each.call)}


def text_of(event: Event) -> str:
    """The text of a remark, which may be a type of mark from a later version. Otherwise empty."""
    return str(getattr(event, "text", ""))


def fields_of(event: Event, *, without: Container[str] = ()) -> dict[str, Any]:
    """The event's stored fields, as JSON."""
    stored = ((name, value) for name, value in event.data.items() if name not in without)
    return {name: codec.to_json(value) if isinstance(value, Encoded) else value for name, value in stored}


def as_json(event: Event, replies: dict[int, Reply]) -> dict[str, Any]:
    fields = fields_of(event)
    if isinstance(event, CallEvent) and (model := describe_model(event, replies.get(event.seq, _NO_REPLY))):
        fields["model"] = model
    return {"seq": event.seq, "kind": event.kind, "task": event.task, "time": event.time, **fields}


def nesting(events: Iterable[Event]) -> tuple[list[tuple[EnterMark, Event | None]], dict[int, int]]:
    """Each step's entry and exit, and by `seq` what encloses each step and call. 0 is the run."""
    steps: list[tuple[EnterMark, Event | None]] = []
    parents: dict[int, int] = {}
    entered: dict[int, EnterMark] = {}
    inside: dict[str, int] = {}
    for event in events:
        if isinstance(event, SpawnEvent):
            inside[event.task] = inside.get(event.task.rpartition("/")[0], 0)
        elif isinstance(event, CallEvent):
            parents[event.seq] = event.parent if event.parent and event.parent in parents else 0
        elif isinstance(event, EnterMark):
            parents[event.seq] = inside.get(event.task, 0)
            entered[event.seq], inside[event.task] = event, event.seq
        elif isinstance(event, LeaveMark) and event.step in entered:
            inside[event.task] = parents[event.step]
            steps.append((entered.pop(event.step), event))
    return steps + [(each, None) for each in entered.values()], parents


def upwards(task: str) -> list[str]:
    """A task's path, and then the paths of its ancestors."""
    parts = task.split("/")
    return ["/".join(parts[:count]) for count in range(len(parts), 0, -1)]


def agent_of(start: StartEvent) -> str:
    if isinstance(entry := start.entry, FunctionEntry):
        if entry.hosted and (title := title_of(start)):
            return (
                f"{entry.path}::{title}"
                if entry.hosted.protocol == "pytest"
                else f"{entry.module}:{entry.name} {title}"
            )
        return f"{entry.module}.{entry.name}"
    return str(entry.path) if isinstance(entry, ScriptEntry) else f"-m {entry.module}"


def trace_id(log: Log) -> str:
    """The id of the OpenTelemetry trace that the run began in, or else of one of its own."""
    return log.start.trace.trace_id if log.start.trace else _digest(log, "trace")[:32]


def span_id(log: Log, seq: int) -> str:
    return _digest(log, seq)[:16]


def _digest(log: Log, what: object) -> str:
    """Ids are derived from the run, so that each export gives the same."""
    return hashlib.sha256(f"{log.id} {log.start.time!r} {what}".encode()).hexdigest()
