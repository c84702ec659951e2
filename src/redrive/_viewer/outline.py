"""What the page needs of every event to draw a run, and the words for those that are on the screen."""

import re
from typing import Any

from redrive._describe import timeline, views
from redrive._describe.json_text import as_text
from redrive._viewer.reading import MINOR, Reading
from redrive.engine.debug.index import CANCELLATIONS
from redrive.engine.events.call_keys import is_bookkeeping
from redrive.engine.logs.history import outcome_of
from redrive.store import codec
from redrive.store.events import Event

BLOCK = 128
_WIDEST = 240
_WARNINGS = ("leak", "inexact", "memory", "unchecked", "unlogged", "deadlock")
_ESCAPE = re.compile(r'\\(["\\n])')

# An event's kind, its type, its name, words that say more of it, and whether it is minor.
Shape = tuple[str, str, str, str, bool]


def outline(reading: Reading, first: int = 0) -> dict[str, Any]:
    """Columns, since a run may have millions of events. No large value is decoded."""
    log, events = reading.log, reading.events[first:]
    shapes: dict[Shape, int] = {}
    tasks = {task: number for number, task in enumerate(reading.tasks)}
    began = log.start.time
    return {
        "id": log.id,
        "started": began,
        "outcome": outcome_of(log, reading.events[-1]),
        "open": {seq: reading.status(reading.exchange(seq)) for seq in reading.in_flight(reading.last)},
        "redacted": "redacted" in log.start.data,
        "block": BLOCK,
        "tasks": reading.tasks,
        "task": [tasks[event.task] for event in events],
        "micros": [round((event.time - began) * 1e6) for event in events],
        "shape": [shapes.setdefault(_shape(reading, event), len(shapes)) for event in events],
        "shapes": list(shapes),
        "back": [_back(event) for event in events],
    }


def _back(event: Event) -> int:
    """How far back its call is, or the entry of the step that it leaves."""
    kind, data = event.kind, event.data
    earlier = data["call"] if kind in ("chunk", "result") else data.get("step") if kind == "mark" else None
    return event.seq - earlier if type(earlier) is int and 0 <= earlier < event.seq else 0


def _shape(reading: Reading, event: Event) -> Shape:
    kind, data = event.kind, event.data
    if kind == "call":
        flags = f"{data['effect']} {data.get('label', '')} {'aside' * is_aside(event)}"
        return kind, data["type"], data["name"], flags, _is_bookkeeping(event)
    if kind == "result":
        ending = _ending(reading, event)
        return kind, "", "", ending, not ending and _is_bookkeeping(reading.events[data["call"]])
    if kind == "mark":
        what, name = data["type"], str(data.get("name", data.get("stream", "")))
        return (
            kind,
            what,
            name,
            what * (what in _WARNINGS),
            what in ("source", "inputs") or reading.is_sequel(event.seq),
        )
    # Frameworks take each item of a stream in a task, and the last of those ends in this way.
    if kind == "exit" and data.get("error") not in (None, "StopAsyncIteration"):
        is_cancelled = str(data["error"]).endswith(CANCELLATIONS)
        return kind, "", "", "cancelled" if is_cancelled else "error", is_cancelled
    if kind == "wake":
        return kind, "", "", _waking(event), False
    if kind == "end":
        return kind, "", "", {"ok": "", "failed": "error"}.get(data["outcome"], data["outcome"]), False
    return kind, "", "", "", kind in MINOR


def _is_bookkeeping(call: Event) -> bool:
    """It would bury what the agent did."""
    return is_bookkeeping(call.data["name"])


def is_aside(call: Event) -> bool:
    """No deed of the agent's: it was made inside a tool, is bookkeeping, or is a wait for a shared lock."""
    return "inner" in call.data or _is_bookkeeping(call) or call.data["type"] == "wait"


def _ending(reading: Reading, result: Event) -> str:
    status, seq = result.data["status"], result.data["call"]
    first = reading.events[reading.answers[seq][0]]
    if status in ("ok", "closed") and first.kind == "chunk" and views.is_http(reading.events[seq]):
        head = codec.to_json(reading.event(first.seq).data["value"])
        if isinstance(head, dict) and isinstance(head.get("status"), int) and head["status"] >= 400:
            return "error"
    return "" if status == "ok" else str(status)


def _waking(wake: Event) -> str:
    if "cancel" in wake.data:
        return "disconnected"
    return "cancelled" if wake.data.keys() & {"error", "signal"} else "leak"


def lines(reading: Reading, block: int) -> list[tuple[str, str]]:
    """A name and a few words for each event of a block."""
    seqs = range(block * BLOCK, min((block + 1) * BLOCK, reading.last + 1))
    return [(name[:_WIDEST], clipped(text, _WIDEST)) for name, text in (_words(reading, seq) for seq in seqs)]


def _words(reading: Reading, seq: int) -> tuple[str, str]:
    event = reading.event(seq)
    if seq in reading.passages:
        said = reading.said(seq)
        text = said if isinstance(said, str) else as_text(said)
        return event.data.get("stream", "yield"), text[: 2 * _WIDEST].rstrip("\n").replace("\n", " ↵ ")
    if event.kind == "start":
        given = question(event)
        name, text = "start", "" if given is None else as_text(given)
    elif event.kind == "call":
        name, text = timeline.call_words(event)
    elif event.kind == "result":
        name, text = timeline.result_words(reading.exchange(event.data["call"]))
    else:
        name, _, text = (timeline.news(event) or timeline.detail(event)).partition(" ")
    # A gist is for glancing at, and JSON inside JSON is all backslashes.
    plain = _ESCAPE.sub(lambda found: found[1].replace("n", " ↵ "), text[: 2 * _WIDEST + 2])
    return name.removesuffix(":"), plain


def question(start: Event) -> Any:
    """What the agent was given: a function's arguments, or a script's command line."""
    given = codec.to_json(start.data["args"])
    match given:
        case {"args": list(args), "kwargs": dict(named)}:
            given = [*args, *([named] if named else [])]
        case [_, *args]:
            given = [" ".join(map(str, args))] if args else []
    return given[0] if isinstance(given, list) and len(given) == 1 else given or None


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
