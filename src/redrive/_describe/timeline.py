"""Describes each event of a log in one line of text."""

from typing import Any

from redrive._describe import views
from redrive._describe.json_text import as_text
from redrive.engine.events.call_index import CallIndex, Exchange, exchanges
from redrive.engine.events.wording import count
from redrive.engine.run.divergence import error_summary
from redrive.store import codec
from redrive.store.events import (
    AmendedMark,
    CallEvent,
    ChunkEvent,
    Encoded,
    EndEvent,
    Event,
    ExitEvent,
    InputsMark,
    Mark,
    OutputMark,
    OverstayChoice,
    ReadEvent,
    ResumeMark,
    RevisionMark,
    SourceMark,
    StartEvent,
    StepMark,
    SwitchChoice,
    TagMark,
    WakeEvent,
    YieldMark,
)
from redrive.store.log import Log
from redrive.store.writing.amending import events_named


class Timeline:
    """Describes a log's events for `show`. Pass every event to `describe`, in order."""

    def __init__(self, log: Log, *, everything: bool) -> None:
        self._everything = everything
        self._calls = CallIndex()
        self._unfinished = {each.call.seq: each.status for each in exchanges(log.events()) if not each.result}
        if log.active:
            self._unfinished = dict.fromkeys(self._unfinished, "running")

    def describe(self, event: Event) -> str | None:
        exchange = self._calls.add(event)
        if isinstance(event, CallEvent):
            return self._call(event)
        if exchange and exchange.result:
            name, answer = result_words(exchange)
            return f"{'  ' * exchange.call.inner}← {name}: {answer}"
        return major_words(event) or (minor_words(event) if self._everything else None)

    def _call(self, call: CallEvent) -> str:
        unfinished = self._unfinished.get(call.seq) if call.label == "live" else None
        flags = ["write" * (call.effect == "write"), views.rerun_label(call), unfinished]
        label = "".join(f"[{flag.replace('_', ' ').upper()}] " for flag in flags if flag)
        form = "{}({})" if not views.is_http(call) else "{}, {}" if call.type == "model" else "{} {}"
        return f"{'  ' * call.inner}→ {label}{form.format(*call_words(call))}".rstrip()


def call_words(call: CallEvent) -> tuple[str, str]:
    """Returns the name of what was called, and a summary of the request."""
    if not views.is_http(call):
        arguments = views.arguments_of(call).items()
        return call.name, ", ".join(f"{name}={as_text(value)}" for name, value in arguments)
    if model := views.describe_model(call):
        if not (messages := model["messages"]):
            return str(model["requested_model"]), "no messages"
        # In the Responses API, what a tool gave is no content.
        said = messages[-1].get("output", messages[-1].get("content"))
        last = f"{messages[-1].get('role')}: {as_text(said)}"
        return str(model["requested_model"]), f"{count(len(messages), 'message')}, last from {last}"
    sent = views.request_of(call)
    return sent.method, f"{sent.url} {sent.body.decode(errors='replace')}"


def result_words(exchange: Exchange) -> tuple[str, str]:
    """Returns the name of what answered, and a summary of the answer."""
    assert exchange.result
    call, result, name = exchange.call, exchange.result, exchange.call.name
    parts = [] if result.status in ("ok", "error") else [result.status]
    if result.error:
        parts.append(f"raised {error_summary(result.error)}")
    if views.is_http(call):
        reply = views.reply_of(exchange)
        model = views.describe_model(call, reply)
        name = (model["served_model"] or model["requested_model"]) if model else name
        parts += _reply(reply, model)
    elif chunks := [chunk.value for chunk in exchange.chunks]:
        parts.append(f"{count(len(chunks), 'chunk')}: {', '.join(map(_value, chunks))}")
    elif result.status == "ok":
        parts.append(_value(result.value))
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


def major_words(event: Event) -> str | None:
    """Describes an event that is no part of a call, if it is always worth a line."""
    match event:
        case SourceMark() | RevisionMark() | InputsMark():
            return None
        case Mark():
            return _mark(event)
        case SwitchChoice():
            return f"lets others run at {event.line}"
        case OverstayChoice():
            return f"is busy at {event.line}, and others run meanwhile"
        case WakeEvent() if event.signal is not None:
            return f"signal {event.signal}"
        case WakeEvent() if event.error:
            return f"interrupted by {error_summary(event.error)}"
        case WakeEvent():
            return "the client left" if event.cancel else "woken from outside"
        case EndEvent() if event.error:
            return f"end: {error_summary(event.error)}"
        case EndEvent():
            return f"end: {_value(event.value)}".removesuffix(": null")
    return None


def minor_words(event: Event) -> str:
    """Describes an event that only `show --all` lists."""
    match event:
        case ReadEvent():
            reader = f"importing {event.module} " if event.module else ""
            return f"{reader}read {event.source} = {_value(event.value or event.error)}"
        case ChunkEvent():
            return f"chunk of {event.call}: {_value(event.value)}"
        case StartEvent():
            return f"start with {_value(event.args)}"
        case ExitEvent() if event.error is not None:
            return f"exit with {event.error}"
        case RevisionMark():
            return f"revision of {event.of}" + (f": {_value(event.value)}" if event.value else "")
        case InputsMark():
            return f"files that a process may read: {_value(event.files)}"
        case SourceMark():
            return f"import {', '.join(codec.decode(event.sources))}"
    return event.kind


def _mark(mark: Mark) -> str:
    match mark:
        case OutputMark():
            return f"{mark.stream}: {_value(mark.value)}"
        case YieldMark():
            return f"yield {_value(mark.value)}"
        case StepMark():
            return f"{mark.type} {mark.name}"
        case ResumeMark():
            return "RESUMED" + (f", resolving {as_text(mark.resolved)}" if mark.resolved else "")
        case AmendedMark():
            return f"AMENDED: a secret was taken out of {events_named(mark.events)}"
        case TagMark():
            return f"tag {as_text(mark.tags)}"
    return f"{mark.type.upper()}: {' '.join(views.text_of(mark).split())}"


def _value(encoded: Encoded | None) -> str:
    return as_text(encoded and codec.to_json(encoded))
