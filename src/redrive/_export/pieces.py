"""Cuts a log into the pieces that redaction withholds or keeps whole, and finds the text in each."""

import base64
import contextlib
import re
from collections.abc import Iterator
from typing import Any

import attrs

from redrive._describe import views
from redrive._describe.json_text import parsed
from redrive.engine.events import revisions
from redrive.engine.events.call_index import Exchange, exchanges
from redrive.store import codec
from redrive.store.events import (
    AnswerEvent,
    CallEvent,
    Encoded,
    EndEvent,
    Event,
    FileMark,
    Mark,
    MarkType,
    OutputMark,
    ReadEvent,
    StartEvent,
    YieldMark,
)
from redrive.store.log import Log

_CALLS = {"model": "models", "tool": "tools", "mcp": "tools", "input": "input"}
_MARKS = {MarkType.SOURCE: "sources", MarkType.TAG: "tags", MarkType.INPUTS: "world", MarkType.FILE: "world"}
_START = {
    "sources": "sources",
    "folder": "sources",
    "environment": "world",
    "tags": "tags",
    "finding": "output",
}
_PLAIN_TEXT = ("text", "tags")
# Under these keys is what a message or an object is, not what it says.
_LABELS = ("role", "type", "$type")
_PARAMETER = re.compile("=([^&#=]+)")


@attrs.frozen
class Piece:
    """A call with its answer, a printed line, one part of the start, or any other event with a payload."""

    kind: str
    events: list[Event]
    exchange: Exchange | None = None

    def values(self) -> Iterator[Any]:
        """Everything that the piece holds, as JSON."""
        for event in self.events:
            for name, value in event.data.items():
                if isinstance(event, StartEvent) and start_kind(name, value) != self.kind:
                    continue
                if isinstance(value, Encoded):
                    yield None if name == "traceback" else codec.to_json(value)
                elif isinstance(event, StartEvent) or name in _PLAIN_TEXT:
                    yield value
            if isinstance(event, FileMark):
                yield event.name
            elif isinstance(event, (CallEvent, ReadEvent)) and self.kind == "world":
                # Its name may go on with a path or a key.
                yield (event.name if isinstance(event, CallEvent) else event.source).partition(" ")[2]
        yield from self._joined()

    def sayings(self) -> Iterator[Any]:
        """Like `values`, but without headers and the like, which every request has."""
        if not (self.exchange and views.is_http(self.exchange.call)):
            first = self.events[0]
            is_argv = self.kind == "input" and isinstance(first, StartEvent) and first.entry.kind == "script"
            # The script's own name is no input.
            yield from (each[1:] if is_argv and type(each) is list else each for each in self.values())
            return
        request = views.request_of(self.exchange.call)
        if model := views.model_of(self.exchange):
            yield [model["messages"], model["reply"]]
        else:
            yield [request.url.split("/", 3)[3:], request.body, views.reply_of(self.exchange).body]

    def _joined(self) -> Iterator[Any]:
        """The piece's chunks joined, since a stream may break a word anywhere."""
        if self.exchange and views.is_http(self.exchange.call):
            yield from self.sayings()
            yield views.request_of(self.exchange.call).url.partition("?")[0].split("/")[3:]
            return
        parts = [codec.to_json(value) for each in self.events if (value := getattr(each, "value", None))]
        if len(parts) > 1:
            yield "".join(text for text, is_key in texts(parts) if not is_key)


def pieces(log: Log) -> Iterator[Piece]:
    for exchange in exchanges(log.events()):
        yield Piece(kind_of(exchange.call), [exchange.call, *exchange.answers], exchange)
    lines: dict[object, list[Event]] = {}
    for event in log.events():
        if isinstance(event, StartEvent):
            yield from (Piece(kind, [event]) for kind in dict.fromkeys(["input", *_START.values()]))
        elif revisions.is_revision(event):
            continue
        elif isinstance(event, (OutputMark, YieldMark)):
            writer = event.task, event.stream if isinstance(event, OutputMark) else None
            lines.setdefault(writer, []).append(event)
            if str(codec.to_json(event.value)).endswith("\n"):
                yield Piece("output", lines.pop(writer))
        elif not isinstance(event, (CallEvent, AnswerEvent)) and _has_payload(event):
            yield Piece(kind_of(event), [event])
    yield from (Piece("output", events) for events in lines.values())


def _has_payload(event: Event) -> bool:
    return isinstance(event, FileMark) or any(
        isinstance(value, Encoded) or name in _PLAIN_TEXT for name, value in event.data.items()
    )


def kind_of(event: Event) -> str:
    if isinstance(event, CallEvent):
        return _CALLS.get(event.type, "world")
    if isinstance(event, Mark):
        return _MARKS.get(event.type, "output")
    return "output" if isinstance(event, EndEvent) else "world"


def start_kind(name: str, value: object) -> str | None:
    """The kind of piece that a field of the start belongs to. An unlisted value is the agent's input."""
    return _START.get(name, "input" if isinstance(value, Encoded) else None)


def texts(value: Any) -> Iterator[tuple[str, bool]]:
    """Each string and number in `value`, also in JSON, URLs and forms, and whether it is a key or a label."""
    waiting = [(value, False)]
    while waiting:
        value, is_key = waiting.pop()
        match value:
            case {"$base64": str(coded)}:
                with contextlib.suppress(ValueError):
                    waiting.append((base64.b64decode(coded), False))
            case {"$bytes": str(text)}:
                waiting.append((text, False))
            case dict():
                for key, item in reversed(value.items()):
                    waiting += (item, key in _LABELS and isinstance(item, str)), (key, True)
            case list():
                waiting += ((item, False) for item in reversed(value))
            case bytes():
                waiting.append((value.decode(errors="replace"), False))
            case str() if value.startswith(("{", "[")) and (inner := parsed(value)):
                waiting.append((inner, False))
            case str() | int() | float() if not isinstance(value, bool):
                yield str(value), is_key
                if isinstance(value, str) and " " not in value:
                    yield from ((each.replace("+", " "), False) for each in _PARAMETER.findall(value))
