"""Searches a run for text. The index does not have it, so the run is read."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from redrive._describe import views
from redrive.engine.events.call_index import Exchange, exchanges
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.events import (
    CallEvent,
    Event,
    FileMark,
    OutputMark,
    StartEvent,
    StepMark,
    TagMark,
    YieldMark,
)
from redrive.store.log import Log
from redrive.store.runs import Store

# What passed through the agent. Its sources and its machine's settings would match in every run.
_VALUES = ("args", "sent", "value", "error", "changes", "context")


def forms(text: str) -> set[str]:
    """`text` and its escaped forms, since JSON bodies escape quotes, new lines and often accents."""
    return {text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}


def holds(store: Store, id: str, text: str) -> bool:
    wanted = forms(text)
    try:
        with store.open(id) as log:
            return any(form in each for each in _texts(log) for form in wanted)
    except RedriveError:
        # It was removed since it was listed.
        return False


def _texts(log: Log) -> Iterator[str]:
    output = defaultdict[str, list[str]](list)
    for event in log.events():
        if isinstance(event, (OutputMark, YieldMark)):
            output[event.stream if isinstance(event, OutputMark) else ""] += in_event(event)
        else:
            yield from in_event(event)
    # A word may have come in several pieces.
    yield from map("".join, output.values())
    for exchange in exchanges(log.events()):
        yield from in_stream(exchange)


def in_event(event: Event) -> Iterator[str]:
    if isinstance(event, (StartEvent, TagMark)):
        yield from (f"{key}={value}" for key, value in event.tags.items())
    yield event.name if isinstance(event, (CallEvent, StepMark, FileMark)) else ""
    for value in map(event.data.get, _VALUES):
        if isinstance(value, bytes):
            with contextlib.suppress(codec.Undecodable):
                yield from _leaves(codec.to_json(value))


def in_stream(exchange: Exchange) -> Iterator[str]:
    """The texts of a call's chunks once they are joined."""
    if not exchange.chunks:
        return
    with contextlib.suppress(codec.Undecodable):
        if views.is_http(exchange.call):
            yield views.reply_of(exchange).body.decode(errors="replace")
            yield from _leaves((views.model_of(exchange) or {}).get("reply"))
        else:
            yield "".join(piece for piece in views.values_of(exchange) if isinstance(piece, str))


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            if key != "$base64":
                yield "" if key.startswith("$") else key
                yield from _leaves(item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)
