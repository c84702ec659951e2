"""A log as JSON, with what its model calls mean."""

import hashlib
from collections.abc import Iterable
from typing import Any

import attrs

from redrive.adapters import providers
from redrive.engine.logs.history import Exchange, exchanges, over_http
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.events import Encoded, Event
from redrive.store.log import Log


@attrs.frozen
class Reply:
    """All of an HTTP response that was read."""

    status: int | None = None
    body: bytes = b""


_NO_REPLY = Reply()


@attrs.frozen
class Request:
    method: str
    url: str
    body: bytes


def is_http(call: Event) -> bool:
    return over_http(call.data["type"], call.data["name"])


def request_of(call: Event, *, as_sent: bool = True) -> Request:
    """As it was sent, if a rerun changed it on the wire."""
    match codec.decode(call.data["sent" if as_sent and "sent" in call.data else "args"]):
        case {"method": str(method), "url": str(url), "body": bytes(body)}:
            return Request(method, url, body)
    raise _damaged(call)


def reply_of(exchange: Exchange) -> Reply:
    if not is_http(exchange.call):
        return _NO_REPLY
    match [codec.decode(chunk.data["value"]) for chunk in exchange.chunks]:
        case []:
            return _NO_REPLY
        case [{"status": int(status)}, *pieces] if all(isinstance(piece, bytes) for piece in pieces):
            return Reply(status, b"".join(pieces))
    raise _damaged(exchange.call)


def arguments_of(call: Event) -> dict[str, Any]:
    args = codec.to_json(call.data["args"])
    return args if isinstance(args, dict) else {"args": args}


def _damaged(call: Event) -> RedriveError:
    return RedriveError(f"The run is damaged: event {call.seq} is no valid {call.data['type']} call.")


def describe_model(call: Event, reply: Reply = _NO_REPLY, *, as_sent: bool = True) -> dict[str, Any] | None:
    if call.data["type"] != "model":
        return None
    if is_http(call):
        request = request_of(call, as_sent=as_sent)
        return providers.describe(request.method, request.url, request.body, reply.status, reply.body)
    details = codec.to_json(call.data["details"]) if "details" in call.data else None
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
    """A function may take them in any shape. A list of numbers is one message, already in tokens."""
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
    answers = exchange.chunks or [each for each in [exchange.result] if each and "value" in each.data]
    return [codec.to_json(each.data["value"]) for each in answers]


def answer_of(exchange: Exchange) -> Any:
    values = values_of(exchange)
    return values if exchange.chunks else next(iter(values), None)


def replies(log: Log) -> dict[int, Reply]:
    """By call. A call is shown with its reply, which the log has only later."""
    return {each.call.seq: reply_of(each) for each in exchanges(log.events()) if is_http(each.call)}


def as_json(event: Event, replies: dict[int, Reply]) -> dict[str, Any]:
    fields = {
        name: codec.to_json(value) if isinstance(value, Encoded) else value
        for name, value in event.data.items()
    }
    if event.kind == "call" and (model := describe_model(event, replies.get(event.seq, _NO_REPLY))):
        fields["model"] = model
    return {"seq": event.seq, "kind": event.kind, "task": event.task, "time": event.time, **fields}


def nesting(events: Iterable[Event]) -> tuple[list[tuple[Event, Event | None]], dict[int, int]]:
    """Each step's entry and its leaving, and by `seq` what encloses each step and call. 0 is the run."""
    steps: list[tuple[Event, Event | None]] = []
    parents: dict[int, int] = {}
    entered: dict[int, Event] = {}
    inside: dict[str, int] = {}
    for event in events:
        data, mark = event.data, event.data["type"] if event.kind == "mark" else None
        if event.kind == "spawn":
            inside[event.task] = inside.get(event.task.rpartition("/")[0], 0)
        elif event.kind == "call":
            parents[event.seq] = data["parent"] if data.get("parent") in parents else 0
        elif mark == "enter":
            parents[event.seq] = inside.get(event.task, 0)
            entered[event.seq], inside[event.task] = event, event.seq
        elif mark == "leave" and data.get("step") in entered:
            inside[event.task] = parents[data["step"]]
            steps.append((entered.pop(data["step"]), event))
    return steps + [(each, None) for each in entered.values()], parents


def upwards(task: str) -> list[str]:
    """A task's path, and then those of the tasks above it."""
    parts = task.split("/")
    return ["/".join(parts[:count]) for count in range(len(parts), 0, -1)]


def agent_of(start: Event) -> str:
    entry = start.data["entry"]
    if entry["kind"] == "function":
        return f"{entry['module']}.{entry['name']}"
    return str(entry["path"]) if entry["kind"] == "script" else f"-m {entry['module']}"


def trace_id(log: Log) -> str:
    """The id of the OpenTelemetry trace that the run began in, or else of one of its own."""
    return log.start.trace.trace_id if log.start.trace else _digest(log, "trace")[:32]


def span_id(log: Log, seq: int) -> str:
    return _digest(log, seq)[:16]


def _digest(log: Log, what: object) -> str:
    """Ids are derived from the run, so that each export gives the same."""
    return hashlib.sha256(f"{log.id} {log.start.time!r} {what}".encode()).hexdigest()
