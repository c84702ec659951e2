"""A log as JSON, with what its model calls mean."""

from typing import Any

import attrs

from redrive.adapters import providers
from redrive.engine.history import Exchange, exchanges
from redrive.store import codec
from redrive.store.events import Encoded, Event
from redrive.store.log import Log


@attrs.frozen
class Reply:
    """All of an HTTP response that was read."""

    status: int | None = None
    body: bytes = b""


def is_http(call: Event) -> bool:
    return call.data["type"] == "http" or (call.data["type"] == "model" and " /" in call.data["name"])


def reply_of(exchange: Exchange) -> Reply:
    if not exchange.chunks:
        return Reply()
    head, *pieces = (codec.decode(chunk.data["value"]) for chunk in exchange.chunks)
    return Reply(head["status"], b"".join(pieces))


def describe_model(call: Event, reply: Reply) -> dict[str, Any] | None:
    if call.data["type"] != "model":
        return None
    if is_http(call):
        args = codec.decode(call.data["args"])
        return providers.describe(args["method"], args["url"], args["body"], reply.status, reply.body)
    name, args = codec.to_json(call.data["details"])["model"], codec.to_json(call.data["args"])
    parameters = {key: value for key, value in args.items() if isinstance(value, int | float)}
    unknown = ("provider", "operation", "input_tokens", "output_tokens", "finish_reasons", "streamed")
    return dict.fromkeys(unknown) | {
        "requested_model": name,
        "served_model": name,
        "tool_calls": [],
        "parameters": parameters,
        "messages": args.get("messages") or [{"role": "user", "content": args.get("prompt", args)}],
    }


def replies(log: Log) -> dict[int, Reply]:
    """By call. A call is shown with its reply, which the log has only later."""
    return {each.call.seq: reply_of(each) for each in exchanges(log.events()) if is_http(each.call)}


def as_json(event: Event, replies: dict[int, Reply]) -> dict[str, Any]:
    fields = {
        name: codec.to_json(value) if isinstance(value, Encoded) else value
        for name, value in event.data.items()
    }
    if event.kind == "call" and (model := describe_model(event, replies.get(event.seq, Reply()))):
        fields["model"] = model
    return {"seq": event.seq, "kind": event.kind, "task": event.task, "time": event.time, **fields}


def agent_of(start: Event) -> str:
    entry = start.data["entry"]
    if entry["kind"] == "function":
        return f"{entry['module']}.{entry['name']}"
    return str(entry["path"]) if entry["kind"] == "script" else f"-m {entry['module']}"
