"""Makes a redacted copy of a log, which has all its events but withholds the payloads that were chosen."""

import collections
import fnmatch
import functools
import re
import urllib.parse
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from redrive._describe import views
from redrive._export.echoes import Echoes
from redrive._export.pieces import Piece, kind_of, pieces, start_kind
from redrive.adapters import providers
from redrive.engine.events import revisions, validation
from redrive.engine.events.call_index import Exchange
from redrive.store import codec, keys
from redrive.store.errors import RedriveError
from redrive.store.events import (
    WITHHELD,
    CallEvent,
    Encoded,
    Event,
    FileMark,
    FunctionEntry,
    Mark,
    ReadEvent,
    SourceMark,
    StartEvent,
    SwitchChoice,
)
from redrive.store.log import Log
from redrive.store.memory import packed

KINDS = ("models", "tools", "world", "input", "output", "tags", "sources")
_OTHER_WORDS = {
    KINDS: ("all", "everything", "payloads", "content"),
    ("models",): ("model", "prompts", "prompt", "messages", "completions", "llm"),
    ("tools",): ("tool",),
    ("world",): ("http", "files", "reads", "env", "environment"),
    ("input",): ("inputs",),
    ("output",): ("outputs", "stdout"),
    ("tags",): ("tag",),
    ("sources",): ("source", "code"),
}
_WORDS = {kind: (kind,) for kind in KINDS} | {
    word: kinds for kinds, words in _OTHER_WORDS.items() for word in words
}


Fields = dict[str, Any]

_VALUE = codec.encode(WITHHELD)
# Their names come from the code. Any other call or read may be named after a path or a key.
_NAMED_BY_CODE = ("tool", "model", "mcp", "input", "environment", "value")


# A plain field that is not named here may hold anything, and is left out.
_PLAIN_FIELDS = """
    rules entry folder tags python packages git timezone locale processors hash_seed hash_probe seed epoch
    open tools ambient parent finding trace error type name ordinal effect site inner label call status
    deadline signal source setting index pick switch line outcome spun stopped at_once spins step late stream
    after redirected resolved text withheld default cancel effects safe
    of short unbuffered overstay back events original gap nth what numbers
"""
_KNOWN = frozenset(_PLAIN_FIELDS.split())
_DEFINED = re.compile(r"\b(?:def|class) +(\w+)")


def redact(log: Log, asked: Iterable[str]) -> Log:
    """Withholds what `asked` names, and whatever repeats its text. Signed if the environment names a key."""
    key, chosen = keys.signing_key(), Selection(asked, validation.checked(log))
    echoes, defined = Echoes(chosen.tools), {"main"}
    for piece in pieces(log):
        for source in _sources(piece):
            defined.update(_DEFINED.findall(source))
            if piece in chosen:
                echoes.learn_code(source)
        if piece in chosen and piece.kind != "sources":
            echoes.learn(piece.sayings())
    changes: dict[int, Fields] = collections.defaultdict(dict)
    counts: collections.Counter[str] = collections.Counter()
    for piece in pieces(log):
        if piece in chosen or echoes.are_in(piece.values()):
            blanked = dict(_blanks(piece))
            counts[piece.kind] += any(blanked.values())
            for seq, fields in blanked.items():
                changes[seq] |= fields
    note = _note(log, chosen.words(), counts)
    events = _rewritten(log, changes, _Names(echoes, defined), note)
    return packed(log.id, events, log.gap and WITHHELD, key)


class Selection:
    """The pieces of a log that the words after `--redact` choose."""

    def __init__(self, asked: Iterable[str], events: Iterable[Event]) -> None:
        calls = [
            (event.seq, event.parent, kind_of(event), event.name)
            for event in events
            if isinstance(event, CallEvent)
        ]
        self.tools = sorted({name for *_, kind, name in calls if kind == "tools"})
        self.kinds: set[str] = set()
        self.named: set[str] = set()
        for word in (word.strip() for each in asked for word in each.split(",")):
            self._add(word)
        self._calls: set[object] = set()
        for seq, parent, kind, name in calls:
            # What a body did inside is part of it.
            if kind in self.kinds or (kind == "tools" and name in self.named) or parent in self._calls:
                self._calls.add(seq)

    def _add(self, word: str) -> None:
        glob = word.removeprefix("tool:")
        if kinds := _WORDS.get(word.lower()):
            self.kinds.update(kinds)
        elif named := [name for name in self.tools if fnmatch.fnmatchcase(name, glob)]:
            self.named.update(named)
        else:
            # A misspelt name must not pass for a redaction.
            tools = ", ".join(self.tools[:20]) or "this run called none"
            raise RedriveError(
                f"--redact {word!r} matches nothing. It takes all, {', '.join(KINDS)}, "
                f"or a tool's name or a glob of names ({tools})."
            )

    def __contains__(self, piece: Piece) -> bool:
        calls = (event.seq if isinstance(event, CallEvent) else event.call for event in piece.events)
        return piece.kind in self.kinds or not self._calls.isdisjoint(calls)

    def words(self) -> list[str]:
        if len(self.kinds) == len(KINDS):
            return ["all"]
        return [kind for kind in KINDS if kind in self.kinds] + [
            f"tool:{name}" for name in sorted(self.named)
        ]


class _Names:
    """Replaces the names of tasks and steps that repeat withheld text, since a program may name them after
    its data.
    """

    def __init__(self, echoes: Echoes, defined: set[str]) -> None:
        self._echoes, self._defined = echoes, defined
        self._given: dict[str, str] = {}
        self.path = functools.cache(self._path)

    def of(self, name: str) -> str:
        if name not in self._given:
            is_kept = self._defined.issuperset(name.split(".")) or not self._echoes.are_in([name])
            self._given[name] = name if is_kept else f"withheld-{len(self._given)}"
        return self._given[name]

    def _path(self, path: str) -> str:
        parts = (part.partition("#") for part in path.split("/"))
        return "/".join(self.of(name) + (f"#{tail}" if tail.isdigit() else "") for name, _, tail in parts)


def _sources(piece: Piece) -> list[str]:
    if piece.kind == "sources" and isinstance(event := piece.events[0], (StartEvent, SourceMark)):
        return [kept["text"] for kept in codec.decode(event.sources).values()]
    return []


def _note(log: Log, asked: list[str], counts: collections.Counter[str]) -> dict[str, Any]:
    withheld = {kind: counts[kind] for kind in KINDS if counts[kind]}
    if earlier := log.start.redacted:
        most = {kind: max(number, withheld.get(kind, 0)) for kind, number in earlier.withheld.items()}
        return {**earlier.data, "asked": [*dict.fromkeys(earlier.asked + asked)], "withheld": withheld | most}
    # A signature spells out the gap, which may quote the agent.
    signature = log.signature.as_json() if log.signature and log.gap is None else None
    return {"run": log.id, "head": log.head, "signature": signature, "asked": asked, "withheld": withheld}


def _rewritten(log: Log, changes: dict[int, Fields], names: _Names, note: dict[str, Any]) -> Iterator[Event]:
    for event in log.events():
        data = {name: value for name, value in event.data.items() if name in _KNOWN or type(value) is Encoded}
        if revisions.is_revision(event):
            # It has part of some answer, which may be withheld.
            data = {name: value for name, value in data.items() if type(value) is not Encoded}
        # It has the same text as the value, and only `resume` needs it.
        data.pop("slices", None)
        new = changes.get(event.seq, {})
        # A step, or a type of mark from a later version.
        if (
            isinstance(event, Mark)
            and "name" in data.keys() - new
            and (name := names.of(str(data["name"]))) != data["name"]
        ):
            new["name"] = name
        if gone := new.keys() | (event.data.keys() - data.keys() - {"redacted"}):
            data |= new | {"withheld": sorted(gone | set(event.withheld))}
        data = _without_hashes(event, data) | ({} if event.seq else {"redacted": note})
        yield attrs.evolve(event, task=names.path(event.task), data=data)


def _without_hashes(event: Event, data: Fields) -> Fields:
    """Drops the hashes and seeds that would let a guess at withheld text be checked. Only a replay needs
    them.
    """
    if isinstance(event, StartEvent):
        # With its 64 random bits unknown, the original's head cannot be computed from a guess.
        data["seed"] = WITHHELD
        if event.finding:
            data["finding"] = data["finding"] | {"departures": []}
    if isinstance(event, (StartEvent, SourceMark)):
        sources = codec.decode(data["sources"])
        data["sources"] = codec.encode({name: kept | {"sha256": ""} for name, kept in sources.items()})
    if isinstance(event, (ReadEvent, SwitchChoice)):
        data["site"] = [event.site[0], 0]
    if isinstance(event, ReadEvent) and data["source"].startswith("random seed "):
        data["source"] = "random seed"
    return data


def _blanks(piece: Piece) -> Iterator[tuple[int, Fields]]:
    """For each event of a withheld piece, its number and the fields to put in place of its own.

    They keep the event's shape, so that every reader can still show it.
    """
    if isinstance(piece.events[0], StartEvent):
        yield 0, _blank_start(piece.events[0], piece.kind)
        return
    special = _blank_http(piece.exchange) if piece.exchange and views.is_http(piece.exchange.call) else {}
    for event in piece.events:
        yield event.seq, _blank_event(event) | special.get(event.seq, {})


def _blank_start(start: StartEvent, kind: str) -> Fields:
    is_function = isinstance(start.entry, FunctionEntry)
    fields = {
        "args": codec.encode({"args": [WITHHELD], "kwargs": {}} if is_function else [WITHHELD]),
        "sources": codec.encode({}),
        "folder": WITHHELD,
        "environment": codec.encode({}),
        "tags": dict.fromkeys(start.tags, WITHHELD),
        "finding": start.finding and {**start.finding.data, "error": WITHHELD},
    }
    own = (name for name, value in start.data.items() if value and start_kind(name, value) == kind)
    return {name: fields.get(name, _VALUE) for name in own}


def _blank_event(event: Event) -> Fields:
    data = event.data
    # A traceback is only places, and holds no text.
    fields: Fields = {
        name: _VALUE for name, value in data.items() if isinstance(value, Encoded) and name != "traceback"
    }
    if "error" in fields:
        fields["error"] = codec.blank_error(data["error"], WITHHELD)
    if "sources" in fields:
        fields["sources"] = codec.encode({})
    if "text" in data:
        fields["text"] = WITHHELD
    if isinstance(data.get("tags"), dict):
        fields["tags"] = dict.fromkeys(data["tags"], WITHHELD)
    match event:
        case ReadEvent() if event.source.partition(" ")[0] not in _NAMED_BY_CODE:
            fields["source"] = _first_word(event.source)
        case FileMark():
            fields["name"] = WITHHELD
        case CallEvent() if event.type not in _NAMED_BY_CODE:
            fields["name"] = _first_word(event.name)
        case CallEvent(type="model") if not views.is_http(event):
            model = views.describe_model(event) or {}
            fields["details"] = codec.encode({"model": model["requested_model"]})
    return {
        name: value for name, value in fields.items() if name not in ("name", "source") or value != data[name]
    }


def _first_word(name: str) -> str:
    return f"{name.partition(' ')[0]} {WITHHELD}" if " " in name else name


def _blank_http(exchange: Exchange) -> dict[int, Fields]:
    call, reply = exchange.call, views.reply_of(exchange)
    request = views.request_of(call)
    model = views.describe_model(call, reply)
    scheme, _, rest = request.url.partition("://")
    path = urllib.parse.urlsplit(request.url).path if model else f"/{WITHHELD}"
    host = rest.replace("?", "/").partition("/")[0].rpartition("@")[2]
    body = providers.withhold(model) if model else WITHHELD.encode()
    args = codec.encode({"method": request.method, "url": f"{scheme}://{host}{path}", "body": body})
    fields = {call.seq: {name: args for name in ("args", "sent") if name in call.data}}
    values = iter([{"status": reply.status, "headers": []}, WITHHELD.encode()])
    return fields | {chunk.seq: {"value": codec.encode(next(values, b""))} for chunk in exchange.chunks}
