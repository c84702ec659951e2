"""One line of words for each event."""

from typing import Any

from redrive._describe import views
from redrive._describe.json_text import as_text
from redrive.engine.events import revisions
from redrive.engine.events.wording import count
from redrive.engine.logs.history import Exchange, exchanges
from redrive.engine.run.divergence import error_summary
from redrive.store import codec
from redrive.store.events import Encoded, Event
from redrive.store.log import Log
from redrive.store.writing.amending import events_named


def _value(encoded: Encoded) -> str:
    return as_text(codec.to_json(encoded))


class Timeline:
    """Must be shown every event, in order."""

    def __init__(self, log: Log, *, everything: bool) -> None:
        self._everything = everything
        self._open: dict[int, Exchange] = {}
        self._unfinished = {each.call.seq: each.status for each in exchanges(log.events()) if not each.result}
        if log.active:
            self._unfinished = dict.fromkeys(self._unfinished, "running")

    def describe(self, event: Event) -> str | None:
        data = event.data
        match event.kind:
            case "call":
                self._open[event.seq] = Exchange(event)
                return self._call(event)
            case "result" if data["call"] in self._open:
                exchange = self._open.pop(data["call"])
                exchange.result = event
                name, answer = result_words(exchange)
                return f"{'  ' * ('inner' in exchange.call.data)}← {name}: {answer}"
            case "chunk" if data["call"] in self._open:
                self._open[data["call"]].chunks.append(event)
            case "mark" if revisions.is_revision(event):
                any(revisions.revise(each.chunks, event) for each in self._open.values())
        return news(event) or (detail(event) if self._everything else None)

    def _call(self, call: Event) -> str:
        data = call.data
        flags = [
            "write" * (data["effect"] == "write"),
            data.get("label"),
            None if data.get("label", "live") != "live" else self._unfinished.get(call.seq),
        ]
        label = "".join(f"[{flag.replace('_', ' ').upper()}] " for flag in flags if flag)
        form = "{}({})" if not views.is_http(call) else "{}, {}" if data["type"] == "model" else "{} {}"
        return f"{'  ' * ('inner' in data)}→ {label}{form.format(*call_words(call))}".rstrip()


def call_words(call: Event) -> tuple[str, str]:
    """Who was asked, and what."""
    if not views.is_http(call):
        arguments = views.arguments_of(call).items()
        return call.data["name"], ", ".join(f"{name}={as_text(value)}" for name, value in arguments)
    if model := views.describe_model(call):
        messages = model["messages"] or [{}]
        # In the Responses API, what a tool gave is no content.
        said = messages[-1].get("output", messages[-1].get("content"))
        last = f"{messages[-1].get('role')}: {as_text(said)}"
        return str(model["requested_model"]), f"{count(len(messages), 'message')}, last from {last}"
    sent = views.request_of(call)
    return sent.method, f"{sent.url} {sent.body.decode(errors='replace')}"


def result_words(exchange: Exchange) -> tuple[str, str]:
    """Who answered, and what."""
    assert exchange.result
    call, data, name = exchange.call, exchange.result.data, exchange.call.data["name"]
    parts = [] if data["status"] in ("ok", "error") else [data["status"]]
    if "error" in data:
        parts.append(f"raised {error_summary(data['error'])}")
    if views.is_http(call):
        reply = views.reply_of(exchange)
        model = views.describe_model(call, reply)
        name = (model["served_model"] or model["requested_model"]) if model else name
        parts += _reply(reply, model)
    elif chunks := [chunk.data["value"] for chunk in exchange.chunks]:
        parts.append(f"{count(len(chunks), 'chunk')}: {', '.join(map(_value, chunks))}")
    elif data["status"] == "ok":
        parts.append(_value(data["value"]))
    return str(name), ", ".join(parts)


def _reply(reply: views.Reply, model: dict[str, Any] | None) -> list[str]:
    if reply.status is None:
        return []
    if model is None or reply.status >= 400:
        return [f"{reply.status} {reply.body.decode(errors='replace')}"]
    parts = (
        [f"{model['input_tokens']} + {model['output_tokens'] or 0} tokens"] if model["input_tokens"] else []
    )
    parts += [f"calls {each['name']}({as_text(each['arguments'])})" for each in model["reply"]["tool_calls"]]
    return [*parts, as_text(model["reply"]["text"])] if model["reply"]["text"] else parts


def news(event: Event) -> str | None:
    """For what is no part of a call, and always worth a line."""
    data = event.data
    match event.kind:
        case "mark" if data["type"] not in ("source", "revision", "inputs"):
            return _mark(event)
        case "choice" if "switch" in data:
            return f"lets others run at {data['line']}"
        case "choice" if "overstay" in data:
            return f"is busy at {data['line']}, and others run meanwhile"
        case "wake" if "signal" in data:
            return f"signal {data['signal']}"
        case "wake" if "error" in data:
            return f"interrupted by {error_summary(data['error'])}"
        case "wake" if "cancel" in data:
            return "the client left"
        case "wake":
            return "woken from outside"
        case "end" if "error" in data:
            return f"end: {error_summary(data['error'])}"
        case "end":
            return f"end: {_value(data['value'])}".removesuffix(": null")
    return None


def detail(event: Event) -> str:
    """For the rest."""
    data = event.data
    match event.kind:
        case "start":
            return f"start with {_value(data['args'])}"
        case "read":
            return f"read {data['source']} = {_value(data['value'] if 'value' in data else data['error'])}"
        case "chunk":
            return f"chunk of {data['call']}: {_value(data['value'])}"
        case "exit" if "error" in data:
            return f"exit with {data['error']}"
        case "mark" if data["type"] == "revision":
            return f"revision of {data['of']}" + (f": {_value(data['value'])}" if "value" in data else "")
        case "mark" if data["type"] == "inputs":
            return f"files that a process may read: {_value(data['files'])}"
        case "mark":
            return f"import {', '.join(codec.decode(data['sources']))}"
    return event.kind


def _mark(mark: Event) -> str:
    data = mark.data
    match data["type"]:
        case "output":
            return f"{data['stream']}: {_value(data['value'])}"
        case "yield":
            return f"yield {_value(data['value'])}"
        case "enter" | "leave":
            return f"{data['type']} {data['name']}"
        case "resume":
            return "RESUMED" + (f", resolving {as_text(data['resolved'])}" if data.get("resolved") else "")
        case "amended":
            return f"AMENDED: a secret was taken out of {events_named(data['events'])}"
        case "tag":
            return f"tag {as_text(data['tags'])}"
    return f"{data['type'].upper()}: {' '.join(str(data.get('text', '')).split())}"
