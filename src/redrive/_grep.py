"""Whether a run holds some text. No index could say, so the run is read."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from redrive.cli import views
from redrive.engine.history import Exchange, exchanges
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.log import Log
from redrive.store.runs import Store

# What passed through the agent. Its sources and its machine's settings would match in every run.
_VALUES = ("args", "sent", "value", "error", "changes")


def holds(store: Store, id: str, text: str) -> bool:
    # Bodies are JSON, in which quotes, new lines and often accents are escaped.
    forms = {text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
    try:
        with store.open(id) as log:
            return any(form in each for each in _texts(log) for form in forms)
    except RedriveError:
        # It was removed since it was listed.
        return False


def _texts(log: Log) -> Iterator[str]:
    output = defaultdict[str, list[str]](list)
    for event in log.events():
        data = event.data
        yield from (f"{key}={value}" for key, value in data.get("tags", {}).items())
        yield str(data.get("name", ""))
        for field in _VALUES:
            if isinstance(data.get(field), bytes):
                with contextlib.suppress(codec.Undecodable):
                    value = codec.to_json(data[field])
                    if event.kind == "mark" and data["type"] == "output":
                        output[data["stream"]].append(value)
                    elif event.kind == "mark" and isinstance(value, str):
                        output[data["type"]].append(value)
                    else:
                        yield from _leaves(value)
    # A word may have come in several pieces.
    yield from map("".join, output.values())
    for exchange in exchanges(log.events()):
        if exchange.chunks:
            with contextlib.suppress(codec.Undecodable):
                yield from _streamed(exchange)


def _streamed(exchange: Exchange) -> Iterator[str]:
    if views.is_http(exchange.call):
        reply = views.reply_of(exchange)
        yield reply.body.decode(errors="replace")
        yield from _leaves((views.describe_model(exchange.call, reply) or {}).get("reply"))
    else:
        pieces = (codec.to_json(chunk.data["value"]) for chunk in exchange.chunks)
        yield "".join(piece for piece in pieces if isinstance(piece, str))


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
