"""What the page needs of every event to draw a run, and the words for those that are on the screen."""

from typing import Any

from redrive._viewer.reading import Reading
from redrive.cli import timeline, views
from redrive.engine.history import outcome_of
from redrive.store import codec
from redrive.store.events import Event

BLOCK = 128
_WIDEST = 240
_CANCELLATIONS = ("Cancelled", "CancelledError", "GeneratorExit")
_WARNINGS = ("leak", "inexact", "memory", "deadlock")

# An event's kind, its type, its name, and the words that make it stand out.
Shape = tuple[str, str, str, str]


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
        words = "write" * (data["effect"] == "write"), str(data.get("label", "")), "aside" * is_aside(event)
        return kind, data["type"], data["name"], " ".join(word for word in words if word not in ("", "live"))
    if kind == "result":
        return kind, "", "", _ending(reading, event)
    if kind == "mark":
        what = data["type"]
        return kind, what, str(data.get("name", data.get("stream", ""))), what if what in _WARNINGS else ""
    # Frameworks take each item of a stream in a task, and the last of those ends in this way.
    if kind == "exit" and data.get("error") not in (None, "StopAsyncIteration"):
        return kind, "", "", "cancelled" if str(data["error"]).endswith(_CANCELLATIONS) else "error"
    if kind == "wake":
        return kind, "", "", _waking(event)
    if kind == "end":
        return kind, "", "", {"ok": "", "failed": "error"}.get(data["outcome"], data["outcome"])
    return kind, "", "", ""


def is_aside(call: Event) -> bool:
    """Made inside a tool, or a framework's own bookkeeping."""
    return "inner" in call.data or bool(call.data["name"].startswith("checkpointer."))


def _ending(reading: Reading, result: Event) -> str:
    status, seq = result.data["status"], result.data["call"]
    first = reading.events[reading.answers[seq][0]]
    if status in ("ok", "closed") and first.kind == "chunk" and views.is_http(reading.events[seq]):
        head = codec.to_json(reading.event(first.seq).data["value"])
        if isinstance(head, dict) and isinstance(head.get("status"), int) and head["status"] >= 400:
            return "error"
    return "" if status == "ok" else str(status)


def _waking(wake: Event) -> str:
    if "shared" in wake.data:
        return ""
    return "cancelled" if wake.data.keys() & {"error", "signal", "cancel"} else "leak"


def lines(reading: Reading, block: int) -> list[tuple[str, str]]:
    """A name and a few words for each event of a block."""
    seqs = range(block * BLOCK, min((block + 1) * BLOCK, reading.last + 1))
    return [(name[:_WIDEST], clipped(text, _WIDEST)) for name, text in (words(reading, seq) for seq in seqs)]


def words(reading: Reading, seq: int) -> tuple[str, str]:
    event = reading.event(seq)
    if event.kind == "call":
        return timeline.call_words(event)
    if event.kind == "result":
        return timeline.result_words(reading.exchange(event.data["call"]))
    name, _, text = (timeline.news(event) or timeline.detail(event)).partition(" ")
    return name.removesuffix(":"), text


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
