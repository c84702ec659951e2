"""The viewer's outline of a run: enough of every event to draw it, and text for the events on the screen."""

import re
from typing import Any, cast

from redrive._describe import timeline, views
from redrive._describe.json_text import as_text
from redrive._viewer.reading import MINOR, Reading
from redrive.engine.debug.index import CANCELLATIONS
from redrive.engine.events.call_keys import is_bookkeeping, is_socket_wait
from redrive.engine.logs.history import outcome_of
from redrive.store import codec
from redrive.store.events import (
    AnswerEvent,
    CallEvent,
    ChunkEvent,
    EndEvent,
    Event,
    ExitEvent,
    InputsMark,
    LeaveMark,
    Mark,
    MarkType,
    OutputMark,
    ResultEvent,
    SourceMark,
    StartEvent,
    WakeEvent,
)

BLOCK = 128
_WIDEST = 240
_WARNINGS = (*MarkType.TROUBLE, MarkType.UNLOGGED, MarkType.DEADLOCK)
_ESCAPE = re.compile(r'\\(["\\n])')

# An event's kind, its type, its name, words that say more of it, and whether it is minor.
Shape = tuple[str, str, str, str, bool]


def outline(reading: Reading, first: int = 0) -> dict[str, Any]:
    """The events from `first` on, in columns, since a run may have millions. No large value is decoded."""
    log, events = reading.log, reading.events[first:]
    shapes: dict[Shape, int] = {}
    tasks = {task: number for number, task in enumerate(reading.tasks)}
    began = log.start.time
    return {
        "id": log.id,
        "started": began,
        "outcome": outcome_of(log, reading.events[-1]),
        "open": {seq: reading.status(reading.exchange(seq)) for seq in reading.in_flight(reading.last)},
        "redacted": log.start.redacted is not None,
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
    earlier = (
        event.call if isinstance(event, AnswerEvent) else event.step if type(event) is LeaveMark else None
    )
    return event.seq - earlier if type(earlier) is int and 0 <= earlier < event.seq else 0


def _shape(reading: Reading, event: Event) -> Shape:
    kind = event.kind
    if type(event) is CallEvent:
        flags = f"{event.effect} {views.rerun_label(event) or ''} {'aside' * is_aside(event)}"
        # A framework's bookkeeping would bury what the agent did.
        return kind, event.type, event.name, flags, _is_minor(event)
    if type(event) is ResultEvent:
        call = reading.call_answered_by(event)
        ending = "" if is_socket_wait(call) else _ending(reading, event)
        return kind, "", "", ending, not ending and _is_minor(call)
    if isinstance(event, Mark):
        name = event.stream if type(event) is OutputMark else getattr(event, "name", "")
        is_minor = isinstance(event, (SourceMark, InputsMark)) or reading.is_continuation(event.seq)
        return kind, event.type, str(name), event.type * (event.type in _WARNINGS), is_minor
    # Frameworks take each item of a stream in a task, and the last of those ends in this way.
    if type(event) is ExitEvent and event.error not in (None, "StopAsyncIteration"):
        is_cancelled = str(event.error).endswith(CANCELLATIONS)
        return kind, "", "", "cancelled" if is_cancelled else "error", is_cancelled
    if type(event) is WakeEvent:
        is_interrupt = event.error or event.signal is not None
        return (
            kind,
            "",
            "",
            "disconnected" if event.cancel else "cancelled" if is_interrupt else "leak",
            False,
        )
    if type(event) is EndEvent:
        return kind, "", "", {"ok": "", "failed": "error"}.get(event.outcome, event.outcome), False
    return kind, "", "", "", kind in MINOR


def is_aside(call: CallEvent) -> bool:
    """Whether a call is not the agent's own act: it is inside a tool, bookkeeping, or only a wait."""
    return call.inner or _is_minor(call) or call.type == "wait"


def _is_minor(call: CallEvent) -> bool:
    return is_bookkeeping(call.name) or is_socket_wait(call)


def _ending(reading: Reading, result: ResultEvent) -> str:
    """How a call ended, or "" if that was well. An HTTP error status counts as an error."""
    first = reading.events[reading.answers[result.call][0]]
    is_streamed = type(first) is ChunkEvent and result.status in ("ok", "closed")
    if is_streamed and views.is_http(reading.call_answered_by(result)):
        head = codec.to_json(cast(ChunkEvent, reading.event(first.seq)).value)
        if isinstance(head, dict) and isinstance(head.get("status"), int) and head["status"] >= 400:
            return "error"
    return "" if result.status == "ok" else result.status


def lines(reading: Reading, block: int) -> list[tuple[str, str]]:
    """A name and a few words for each event of a block."""
    seqs = range(block * BLOCK, min((block + 1) * BLOCK, reading.last + 1))
    return [(name[:_WIDEST], clipped(text, _WIDEST)) for name, text in (_words(reading, seq) for seq in seqs)]


def _words(reading: Reading, seq: int) -> tuple[str, str]:
    event = reading.event(seq)
    if seq in reading.passages:
        said = reading.said(seq)
        text = said if isinstance(said, str) else as_text(said)
        return event.stream if isinstance(event, OutputMark) else "yield", text[: 2 * _WIDEST].rstrip(
            "\n"
        ).replace("\n", " ↵ ")
    if isinstance(event, StartEvent):
        given = question(event)
        name, text = "start", "" if given is None else as_text(given)
    elif isinstance(event, CallEvent):
        name, text = timeline.call_words(event)
    elif isinstance(event, ResultEvent):
        name, text = timeline.result_words(reading.exchange(event.call))
    else:
        name, _, text = (timeline.major_words(event) or timeline.minor_words(event)).partition(" ")
    # A gist is for glancing at, and JSON inside JSON is all backslashes.
    plain = _ESCAPE.sub(lambda found: found[1].replace("n", " ↵ "), text[: 2 * _WIDEST + 2])
    return name.removesuffix(":"), plain


def question(start: StartEvent) -> Any:
    """What the agent was given: a function's arguments, or a script's command line."""
    given = codec.to_json(start.args)
    match given:
        case {"args": list(args), "kwargs": dict(named)}:
            given = [*args, *([named] if named else [])]
        case [_, *args]:
            given = [" ".join(map(str, args))] if args else []
    return given[0] if isinstance(given, list) and len(given) == 1 else given or None


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
