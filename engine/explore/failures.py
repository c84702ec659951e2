"""What counts as a failure of a schedule, and when two are the same one."""

import collections
import functools
import itertools
import json
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import attrs
import trio

from redrive.engine.events import revisions
from redrive.engine.logs.history import Run
from redrive.engine.program.served_agent import as_text
from redrive.engine.run import answers
from redrive.engine.run.divergence import changed_fields, contrast
from redrive.engine.sources.reorder.recorded_calls import GeneratedValues, RecordedCalls
from redrive.scheduler.origins import is_users_file, short_path
from redrive.scheduler.task import kind_of
from redrive.store import codec
from redrive.store.events import (
    CallEvent,
    EndEvent,
    Event,
    ExitEvent,
    OutputMark,
    ResultEvent,
    SpawnEvent,
    YieldMark,
)

UNHANDLED_FAULT = "unhandled fault"
_INJECTED = "injected fault"
# The task of a whole server that serves a request, and those below it.
_REQUEST = re.compile(r"main/server#1/request#(\d+)")


@attrs.frozen
class Failure:
    """Why a schedule failed. Equal failures are reported as one."""

    kind: str
    # With `kind`, tells it from other failures.
    key: str
    error: str = attrs.field(eq=False)
    details: Sequence[str] = attrs.field(default=(), eq=False)
    # How many of the schedule's assumptions came before it. None for all.
    rests_on: int | None = attrs.field(default=None, eq=False)

    @classmethod
    def of_error(cls, error: BaseException, kind: str = "exception", *, timed_out: bool = False) -> Self:
        """`timed_out` is whether a timeout was injected."""
        leaf = min(_leaves(error), key=_identity)
        text = traceback.format_exception_only(leaf)[0].strip().removeprefix("__main__.")
        place = _place(leaf)
        summary = re.sub(r"^[\w.<>]+\.(?=\w+(:|$))", "", text) + (f" ({place})" if place else "")
        timeouts = (TimeoutError, trio.TooSlowError) if timed_out else ()
        if any(_INJECTED in str(each) or isinstance(each, timeouts) for each in _causes(leaf)):
            return cls(UNHANDLED_FAULT, "", summary)
        return cls(kind, _identity(leaf), summary)

    @classmethod
    def of_deadlock(cls, waits: list[str], *, is_polling: bool) -> Self:
        lines = "\n".join(sorted({kind_of(line) for line in waits if line.startswith(" ")}))
        if is_polling:
            return cls("deadlock", "", "Livelock: the agent polls for ever, with no call pending", waits)
        return cls("deadlock", lines, "Deadlock: nothing is runnable, pending or timed", waits)


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _leaves(member)
    else:
        yield error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__context__ if isinstance(error, SystemExit) else error.__cause__


def _place(error: BaseException) -> str:
    frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = [each for each in frames if is_users_file(each[0].co_filename)]
    return next((f"{short_path(code.co_filename)}:{line}, in {code.co_name}" for code, line in own[::-1]), "")


def _identity(error: BaseException) -> str:
    return f"{type(error).__name__} {_place(error)}"


def new_error(error: BaseException | None, end: Event | None, *, timed_out: bool) -> Failure | None:
    """The failure for an error that the recording, whose end is `end`, did not have."""
    if error is None or (isinstance(error, SystemExit) and error.code in (0, None)):
        return None
    recorded = answers.from_log(end.data, "ok", imports=False).error if end else None
    had = list(_leaves(recorded)) if recorded else []
    new = [leaf for leaf in _leaves(error) if not any(_is_same(leaf, each) for each in had)]
    return Failure.of_error(min(new, key=_identity), timed_out=timed_out) if new else None


def _is_same(now: BaseException, recorded: BaseException) -> bool:
    if isinstance(now, SystemExit) or type(now).__name__ != type(recorded).__name__:
        return isinstance(now, SystemExit) and now.args == recorded.args
    return _identity(now) == _identity(recorded) or (now.args == recorded.args != ())


def failed_check(check: Callable[[Run], Any], run: Run) -> Failure | None:
    """The failure if the user's check raises, or returns something false other than None."""
    name = getattr(check, "__name__", "check")
    try:
        verdict = check(run)
    except Exception as error:
        failure = Failure.of_error(error, "check")
        return attrs.evolve(failure, error=f"The check {name} failed: {failure.error}")
    if verdict is None or verdict:
        return None
    return Failure("check", "", f"The check {name} returned {verdict!r}")


def other_outcome(
    recorded: Iterable[Event],
    now: Iterable[Event],
    calls: RecordedCalls,
    drawn: GeneratedValues,
    *,
    is_script: bool,
) -> Failure | None:
    """The failure for a result that differs from the recording's.

    Timestamps, durations and new ids do not count. A recorded id in another place does.
    """

    differ = functools.partial(_differ, calls, drawn)
    (was, before), (end, after) = _result(recorded), _result(now)
    if was.outcome != end.outcome:
        return Failure("outcome", "", "Another outcome: the agent no longer fails")
    changes = []
    if was.value is not None and end.value is not None:
        changes = changed_fields(was.value, end.value, calls.alike)
        if changes and not differ(codec.to_json(was.value), codec.to_json(end.value)):
            changes = []
    if is_script and not changes:
        pairs = itertools.zip_longest(before, after, fillvalue=codec.MISSING)
        changes = [f"printed: {contrast(*pair)}" for pair in pairs if differ(*pair)][:1]
    return Failure("outcome", "", f"Another result: {changes[0]}", changes[1:]) if changes else None


def _differ(calls: RecordedCalls, drawn: GeneratedValues, one: Any, other: Any) -> bool:
    if one == other or codec.MISSING in (one, other):
        return bool(one != other)
    pairs = calls.generated_differences(json.dumps(one), json.dumps(other), drawn)
    return pairs is None or any(calls.drawn.has_id(token) for _, token in pairs)


def other_response(
    recorded: Sequence[Event], now: Sequence[Event], calls: RecordedCalls, drawn: GeneratedValues
) -> Failure | None:
    """The failure for a whole server that gives a client what it did not, other than in another order.

    Requests that ask the same may swap their responses, as two draws from a counter do.
    """
    before, after = _responses(recorded), _responses(now)
    left = dict(before)
    for number, (asked, text) in after.items():
        alike = (
            key for key, (its, was) in left.items() if its == asked and not _differ(calls, drawn, was, text)
        )
        if (found := min(alike, key=lambda key: key != number, default=None)) is not None:
            del left[found]
            continue
        was = before.get(number, (asked, ""))[1]
        return Failure(
            "response", "", f"Another response to request {number}, {asked[0]}: {contrast(was, text)}"
        )
    return None


def _responses(events: Iterable[Event]) -> dict[int, tuple[list[str], str]]:
    """By a request's number: what it asked, beginning with its title, and its response's status and body."""
    asked: list[list[str]] = []
    texts: dict[int, str] = collections.defaultdict(str)
    receiving: dict[int, int] = {}
    for event in revisions.completed(events):
        number = int(found[1]) if (found := _REQUEST.match(event.task)) else 0
        if isinstance(event, CallEvent) and event.type == "input":
            receiving[event.seq] = number
        elif isinstance(event, ResultEvent) and event.call in receiving and event.value:
            match codec.decode(event.value):
                case {"path": str(path), "headers": headers} as scope if not number:
                    asked.append(
                        [
                            f"{scope.get('method', 'websocket')} {path}",
                            repr([scope.get("query_string"), headers]),
                        ]
                    )
                case {"type": "http.request" | "websocket.receive"} as message if number:
                    asked[number - 1].append(repr(message))
        elif isinstance(event, YieldMark) and number:
            head = codec.to_json(event.value)
            texts[number] += (
                f"{head['status']} " if isinstance(head, dict) and "status" in head else as_text(event.value)
            )
    return {number: (each, texts[number]) for number, each in enumerate(asked, 1)}


def _result(events: Iterable[Event]) -> tuple[EndEvent, list[str]]:
    """The end, and a script's result: what its top task prints. Others print as they finish."""
    printed: list[tuple[str, str]] = []
    running: set[str] = set()
    rivals: set[str] = set()
    for event in events:
        if isinstance(event, SpawnEvent) and event.task.count("/") == 1:
            running.add(event.task)
            rivals |= running if len(running) > 1 else set()
        elif isinstance(event, ExitEvent):
            running.discard(event.task)
        elif isinstance(event, OutputMark) and event.stream == "stdout" and event.call is None:
            printed.append((event.task, codec.decode(event.value)))
    # `asyncio.run` puts the script's own work in a task, which then has no sibling.
    top = "".join(text for task, text in printed if task.count("/") < 2 and task not in rivals)
    assert isinstance(event, EndEvent)
    return event, top.splitlines() or sorted("".join(text for _, text in printed).splitlines())
