"""A log cut into the pieces that are withheld or kept together, and the text in each."""

import base64
import contextlib
import itertools
import re
import urllib.parse
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from redrive._describe import views
from redrive._describe.json_text import parsed
from redrive.engine.events import revisions
from redrive.engine.logs.history import Exchange, exchanges
from redrive.store import codec
from redrive.store.events import Encoded, Event
from redrive.store.log import Log

_CALLS = {"model": "models", "tool": "tools", "mcp": "tools", "input": "input"}
_MARKS = {"source": "sources", "tag": "tags", "inputs": "world"}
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
        """All that it holds, as JSON."""
        for event in self.events:
            for name, value in event.data.items():
                if event.kind == "start" and start_kind(name, value) != self.kind:
                    continue
                if isinstance(value, Encoded):
                    yield None if name == "traceback" else codec.to_json(value)
                elif event.kind == "start" or name in _PLAIN_TEXT:
                    yield value
            if event.kind in ("call", "read") and self.kind == "world":
                # Its name may go on with a path or a key.
                yield event.data["name" if event.kind == "call" else "source"].partition(" ")[2]
        yield from self._joined()

    def sayings(self) -> Iterator[Any]:
        """The same without headers and the like, which every request has."""
        if not (self.exchange and views.is_http(self.exchange.call)):
            first = self.events[0]
            is_argv = self.kind == "input" and first.seq == 0 and first.data["entry"]["kind"] == "script"
            # The script's own name is no input.
            yield from (each[1:] if is_argv and type(each) is list else each for each in self.values())
            return
        request = views.request_of(self.exchange.call)
        if model := views.model_of(self.exchange):
            yield [model["messages"], model["reply"]]
        else:
            yield [request.url.split("/", 3)[3:], request.body, views.reply_of(self.exchange).body]

    def _joined(self) -> Iterator[Any]:
        """A stream may break a word anywhere."""
        if self.exchange and views.is_http(self.exchange.call):
            yield from self.sayings()
            yield views.request_of(self.exchange.call).url.partition("?")[0].split("/")[3:]
            return
        parts = [codec.to_json(each.data["value"]) for each in self.events if "value" in each.data]
        if len(parts) > 1:
            yield "".join(text for text, is_key in texts(parts) if not is_key)


def pieces(log: Log) -> Iterator[Piece]:
    for exchange in exchanges(log.events()):
        events = [exchange.call, *exchange.chunks, *filter(None, [exchange.result])]
        yield Piece(kind_of(exchange.call), events, exchange)
    lines: dict[object, list[Event]] = {}
    for event in log.events():
        if event.kind == "start":
            yield from (Piece(kind, [event]) for kind in dict.fromkeys(["input", *_START.values()]))
        elif revisions.is_revision(event):
            continue
        elif event.kind == "mark" and "value" in event.data:
            lines.setdefault(writer := (event.task, str(event.data.get("stream"))), []).append(event)
            if str(codec.to_json(event.data["value"])).endswith("\n"):
                yield Piece("output", lines.pop(writer))
        elif event.kind not in ("call", "chunk", "result") and any(
            isinstance(value, Encoded) or name in _PLAIN_TEXT for name, value in event.data.items()
        ):
            yield Piece(kind_of(event), [event])
    yield from (Piece("output", events) for events in lines.values())


def kind_of(event: Event) -> str:
    if event.kind == "call":
        return _CALLS.get(event.data["type"], "world")
    if event.kind == "mark":
        return _MARKS.get(event.data["type"], "output")
    return "output" if event.kind == "end" else "world"


def start_kind(name: str, value: object) -> str | None:
    """Of a field of the start. Any value that is nothing else was given to the agent."""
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


# MERGED: Finds withheld text where it is repeated: a tool's result in the next prompt, a reply in the
# output.

# Characters of distinct text. Past it nothing is compared, and everything counts as a repeat.
MAX_TEXT = 8_000_000

# Scripts that put no space between words count by the character.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_TELLING = re.compile(r".{12}|(?=.{4}).*\d")
_RUN = 3
# A value that is one word of this length is also found inside a longer word.
_STEM = 5


class Echoes:
    """Two texts echo if they share three words in a row or one telling word, or one is a word or two that
    the other has. Most is kept as hashes, where a collision merely withholds more."""

    def __init__(self, ignored: Iterable[str]) -> None:
        self._learnt = {hash((text, False)) for text in ignored}
        self._ignored = frozenset(self._learnt)
        self._runs: set[int] = set()
        self._short: set[int] = set()
        self._stems: dict[str, set[str]] = {}
        self._lines: set[str] = set()
        self._size = 0

    @property
    def overflowed(self) -> bool:
        return self._size > MAX_TEXT

    def learn(self, values: Iterable[Any]) -> None:
        for text, is_key in () if self.overflowed else itertools.chain.from_iterable(map(texts, values)):
            # A chat repeats its whole history in each request.
            if hash((text, is_key)) in self._learnt:
                continue
            self._learnt.add(hash((text, is_key)))
            self._size += len(text)
            if self.overflowed:
                return
            words = _words(text)
            if is_key:
                self._runs.update(_marks(words))
            else:
                self._runs.update(*(_runs(words, length) for length in range(1, _RUN + 1)))
                self._short.update(_whole(words))
                if len(words) == 1 and len(words[0]) >= _STEM:
                    self._stems.setdefault(words[0][:_STEM], set()).add(words[0])

    def learn_code(self, source: str) -> None:
        """By the line, as a traceback quotes it. What the code prints or sends is not the code."""
        self._lines.update(line for line in _lines(source) if len(_words(line)) > 1)

    def are_in(self, values: Iterable[Any]) -> bool:
        every = itertools.chain.from_iterable(map(texts, values))
        return self.overflowed or bool(
            (self._runs or self._lines) and any(itertools.starmap(self._is_echo, every))
        )

    def _is_echo(self, text: str, is_key: bool) -> bool:
        if len(text) > MAX_TEXT or not self._lines.isdisjoint(_lines(text)):
            return True
        if not self._runs or hash((text, False)) in self._ignored:
            return False
        words = _words(text)
        if not self._runs.isdisjoint(_marks(words)) or (
            not is_key and any(map(self._has_inside, set(words)))
        ):
            return True
        return not is_key and not (
            self._runs.isdisjoint(_whole(words))
            and self._short.isdisjoint(itertools.chain(_runs(words, 1), _runs(words, 2)))
        )

    def _has_inside(self, word: str) -> bool:
        starts = range(len(word) - _STEM + 1 if self._stems else 0)
        return any(
            word.startswith(each, at) for at in starts for each in self._stems.get(word[at : at + _STEM], ())
        )


def _words(text: str) -> list[str]:
    plain = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
    return _WORD.findall(urllib.parse.unquote(plain).casefold())


def _lines(text: str) -> Iterator[str]:
    # The traceback of an exception group has bars in its margin.
    return (line.strip(" \t|") for line in text.splitlines())


def _runs(words: list[str], length: int) -> Iterator[int]:
    return map(hash, zip(*(words[at:] for at in range(length)), strict=False))


def _marks(words: list[str]) -> Iterator[int]:
    yield from _runs(words, _RUN)
    yield from _runs(list(filter(_TELLING.match, words)), 1)


def _whole(words: list[str]) -> list[int]:
    is_enough = sum(len(word.encode()) for word in words[:_RUN]) >= 3
    return [hash(tuple(words))] if is_enough and len(words) < _RUN else []
