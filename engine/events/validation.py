"""What the engine writes in each event, so that a log that says otherwise is refused before use."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from redrive.scheduler import RULES
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.events import Encoded, Event
from redrive.store.log import Log

# A shape is a type; a set or a pattern of allowed strings; a list, of one shape for all items or for each;
# a dict of fields, where `str` stands for every key and a name ending in "?" may be absent; or a
# tuple, for an encoded value and the shape inside it.
Shape = Any
# The types of mark that make a run not fully replayable, and with them those that only tell of something.
TROUBLE = ("leak", "inexact", "memory", "unchecked")
NOTES = (*TROUBLE, "unlogged", "note")
_NUMBER = int | float
_LAST_YEAR = 2.5e11
_SOURCES = ({str: {"path": str, "text": str, "sha256": str}},)
_ANSWER = {
    "value?": Encoded,
    "changes?": Encoded,
    "error?": Encoded,
    "traceback?": ([[[str, str, int, int, int, int]]],),
}
_ADMISSION = {"spins?": int, "step?": int, "spun?": int, "late?": _NUMBER}
_ANY = {"call?": int, "withheld?": [str], "fingerprints?": {str: str}}
_KINDS: Mapping[str, Shape] = {
    "start": {
        **dict.fromkeys(("folder", "seed", "python", "timezone", "locale"), str),
        **dict.fromkeys(("tags", "packages"), {str: str}),  # noqa: RUF024
        "entry": {"kind": {"script", "module", "function"}},
        "sources": _SOURCES,
        "environment": ({str: str},),
        "epoch": _NUMBER,
        "hash_seed": str | None,
        "hash_probe": int,
        "parent?": {"run": str, "head": str},
        "effects?": int,
        "inputs?": int,
        "loaded?": [str],
        "own_packages?": [str],
        "capture_rules?": int,
        "value_rules?": int,
        "trace?": {"trace_id": re.compile("[0-9a-f]{32}"), "span_id": re.compile("[0-9a-f]{16}")},
        "redacted?": {"run": str, "head": str, "asked": [str], "withheld": {str: int}},
        "finding?": {
            "error": str,
            "departures": [[[str, str, int], [str, str, int]]],
            **dict.fromkeys(("faults", "preempt", "same_outcome"), bool),
            **dict.fromkeys(("check", "fakes"), str | None),
        },
        **{name: [str] for name in ("open?", "tools?", "ambient?")},
    },
    "call": {
        "effect": {"read", "write"},
        "site": str,
        "parent?": int,
        "details?": Encoded,
        "label?": str,
        "sent?": Encoded,
    },
    "chunk": {"cuts?": [int], **_ADMISSION},
    "result": {**_ANSWER, **_ADMISSION},
    "timer": _ADMISSION,
    "wake": {"signal?": int, **_ANSWER, **_ADMISSION},
    "read": {"site": [str, int], **_ANSWER},
    "choice": {"pick?": int, "places?": [[str, int, int]], "back?": _NUMBER, "door?": str},
    "end": {"patched?": {str: str}, **_ANSWER, **_ADMISSION},
}
_ENTRIES: Mapping[str, Shape] = {
    "script": {"entry": {"path": str}, "args": ([str],)},
    "module": {"entry": {"module": str}, "args": ([str],)},
    "function": {
        "entry": {
            **dict.fromkeys(("module", "name", "backend"), str),
            "path": str | None,
            "importable": bool,
            "package?": str | None,
            "bound?": int,
            "handles?": {str: str},
            "served?": {"salt": str, "clock": _NUMBER, "async": bool},
        }
    },
}
_MARKS: Mapping[str, Shape] = {
    "output": {"stream": str, "value": (str,), "call?": int},
    "yield": {"value": Encoded},
    "revision": {"of": int, "value?": Encoded, "args?": Encoded, "cuts?": [int], "encodes?": int},
    "amended": {"events": [int], "original?": str, "placeholders?": [str]},
    "source": {"sources": _SOURCES},
    "file": {"name": str, "nth": int, "what": str, "numbers": [int]},
    "inputs": {"files": Encoded},
    "resume": {"epoch": _NUMBER},
    "tag": {"tags": {str: str}},
    **{type: {"name": str, "step?": int} for type in ("enter", "leave")},
    **{type: {"text": str} for type in (*NOTES, "deadlock", "housekeeping")},
}
# Every event goes through these: the fields that it must have, and the shapes of those that it may.
_BY_KIND: Mapping[str, tuple[list[str], dict[str, Shape]]] = {
    kind: (
        [key for key in fields if not key.endswith("?")],
        {key.removesuffix("?"): shape for key, shape in (_ANY | fields).items()},
    )
    for kind, fields in {"": {}, **_KINDS}.items()
}


def check(log: Log) -> None:
    for _ in checked(log):
        pass


def checked(log: Log) -> Iterator[Event]:
    if (rules := log.start.data["rules"]) > RULES:
        raise RedriveError(
            f"Run {log.id} was recorded under scheduling rules {rules}, and this redrive has {RULES}: "
            "upgrade redrive."
        )
    # A byte for each event so far, which says whether it is a call. A set would take 50.
    calls, start = bytearray(), log.start.data
    for event in log.events():
        calls.append(event.kind == "call")
        if field := _first_fault(event, calls, start):
            raise RedriveError(
                f"Run {log.id} is damaged: event {event.seq} ({event.kind}) has no valid {field!r}."
            )
        yield event


def _first_fault(event: Event, calls: bytearray, start: Mapping[str, Any]) -> str | None:
    kind, data = event.kind, event.data
    if not 0 <= event.time < _LAST_YEAR:
        return "time"
    required, shapes = _BY_KIND.get(kind, _BY_KIND[""])
    for name in required:
        if name not in data:
            return name
    for name, value in data.items():
        if (shape := shapes.get(name)) and type(value) is not shape and not _fits(value, shape):
            return name
    if kind == "start":
        return _misfit(data, _ENTRIES[data["entry"]["kind"]])
    if kind == "call" and data["type"] == "model" and " /" not in data["name"]:
        return None if _names_a_model(data.get("details")) else "details"
    if kind == "call" and data["type"] == "wait" and "redacted" not in start:
        return _misfit(data, {"args": ({"in": str, "nth": int},)})
    if kind == "choice" and "overstay" in data:
        return _misfit(data, {"overstay": [int, int, str, int], "line": str})
    if kind == "choice" and "pick" not in data and "back" not in data:
        return _misfit(data, {"switch": {"lock", "bytecode"}, "site": [str, int], "ordinal": int})
    if kind == "mark":
        after = {"after": int} if data["type"] == "output" and "call" in data else {}
        return _misfit(data, _MARKS.get(data["type"], {}) | after)
    if kind in ("chunk", "result") and not (0 <= data["call"] < len(calls) and calls[data["call"]]):
        return "call"
    if kind == "end" and data["outcome"] == "failed":
        return _misfit(data, {"error": Encoded})
    needs_value = kind in ("read", "end") or (kind == "result" and data["status"] in ("ok", "error"))
    return "value" if needs_value and "value" not in data and "error" not in data else None


def _names_a_model(details: Encoded | None) -> bool:
    with contextlib.suppress(codec.Undecodable):
        match details and codec.to_json(details):
            # The name may be of a subclass of str, such as an enum.
            case {"model": str() | {"value": str()}}:
                return True
    return False


def _misfit(data: Mapping[str, Any], fields: Mapping[str, Shape]) -> str | None:
    for key, shape in fields.items():
        name = key.removesuffix("?")
        if not (_fits(data[name], shape) if name in data else name != key):
            return name
    return None


def _fits(value: Any, shape: Shape) -> bool:
    match shape:
        case set():
            return isinstance(value, str) and value in shape
        case tuple():
            try:
                return isinstance(value, Encoded) and _fits(codec.decode(value), shape[0])
            except codec.Undecodable:
                return False
        case re.Pattern():
            return isinstance(value, str) and bool(shape.fullmatch(value))
        case [each]:
            return isinstance(value, list) and all(_fits(item, each) for item in value)
        case list():
            return isinstance(value, list) and len(value) == len(shape) and all(map(_fits, value, shape))
        case dict() if str in shape:
            return isinstance(value, dict) and _fits(list(map(list, value.items())), [[str, shape[str]]])
        case dict():
            return isinstance(value, dict) and not _misfit(value, shape)
    return isinstance(value, shape)
