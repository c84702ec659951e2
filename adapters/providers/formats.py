"""The types that every wire format is decoded into, their helpers, and a reader of server-sent events."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import attrs

from redrive.adapters.providers.lenient_json import Object, count, items, obj, objects, parse, text

_START = re.compile(r"\s*(?:data|event|id|retry)?:")
# Not str.splitlines, which also splits at U+2028 and other characters that JSON strings may hold.
_LINE_END = re.compile(r"\r\n|\r|\n")


@attrs.frozen
class Prompt:
    """A model request, in a form that is the same for every provider."""

    messages: list[Object]
    tools: list[Any]
    parameters: Object


@attrs.define
class ToolCall:
    """A tool call in a model's reply."""

    id: str = ""
    name: str = ""
    arguments: Any = None
    # Arguments that come as JSON text, in pieces when streamed.
    fragments: list[str] = attrs.Factory(list)

    def as_json(self) -> Object:
        source = "".join(self.fragments)
        arguments = parse(source, default=source) if source else self.arguments
        return {"id": self.id or None, "name": self.name, "arguments": arguments}


@attrs.define
class Reply:
    """A model's reply, built up from its events."""

    model: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    text: list[str] = attrs.Factory(list)
    tool_calls: list[ToolCall] = attrs.Factory(list)
    finish_reasons: dict[int, str] = attrs.Factory(dict)

    def note(self, model: Any = None, input_tokens: Any = None, output_tokens: Any = None) -> None:
        """In a stream the last value reported counts, and silence changes nothing."""
        self.model = text(model) or self.model
        self.input_tokens = count(input_tokens, self.input_tokens)
        self.output_tokens = count(output_tokens, self.output_tokens)

    def finish(self, choice: int, reason: Any) -> None:
        if text(reason):
            self.finish_reasons[choice] = reason


@attrs.frozen
class Format:
    """One wire format: how to recognise its requests, and read them and their replies."""

    provider: str
    operation: str
    # Whether a request body has this format's shape. The flag says that the URL names the model.
    accepts: Callable[[Object, bool], bool]
    read_prompt: Callable[[Object], Prompt]
    # Takes a stream's events; a plain response is a stream of one.
    read_reply: Callable[[list[Object]], Reply]


def message(entry: Any, role: str = "user") -> Object:
    """An entry of a prompt, with a role and a content, and every key that it came with."""
    if isinstance(entry, dict):
        return {"role": role, "content": None, **entry}
    return {"role": role, "content": entry}


def conversation(system: Any, entries: Any) -> list[Object]:
    first = [] if system is None else [{"role": "system", "content": system}]
    return first + [message(entry) for entry in items(entries)]


def inputs(value: Any) -> list[Object]:
    """One message for each input of a batch. A list of numbers is one input, already in tokens."""
    batch = items(value)
    if batch and all(isinstance(token, int) for token in batch):
        batch = [value]
    return [{"role": "user", "content": entry} for entry in batch]


def has_messages(request: Object) -> bool:
    messages = request.get("messages")
    return isinstance(messages, list) and any("role" in obj(entry) for entry in messages)


def has_model(request: Object) -> bool:
    return bool(text(request.get("model")))


def is_event_stream(body: str) -> bool:
    return _START.match(body) is not None


def events(body: str) -> Iterator[Object]:
    """Yields the JSON object of each server-sent event. `[DONE]`, comments and a cut event have none.

    Every provider repeats an event's name inside its data, so only the data is read.
    """
    data: list[str] = []
    for line in [*_LINE_END.split(body), ""]:
        if line.startswith("data:"):
            data.append(line.removeprefix("data:").removeprefix(" "))
        elif data and not line:
            event = parse("\n".join(data))
            # Some compatible servers leave out the blank line between events.
            yield from objects([parse(part) for part in data] if event is None else event)
            data = []
