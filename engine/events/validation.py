"""Checks a log against the event classes' annotations, so that a damaged one is refused before it is used."""

import contextlib
import functools
import re
import types
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

from redrive.scheduler import RULES
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.events import (
    AnswerEvent,
    CallEvent,
    Encoded,
    EndEvent,
    Event,
    FunctionEntry,
    Holding,
    OutputMark,
    ReadEvent,
    Record,
    ResultEvent,
    StartEvent,
    declared,
)
from redrive.store.log import Log

_LAST_YEAR = 2.5e11
_Test = Callable[[Any], bool]
_WaitArgs = TypedDict("_WaitArgs", {"in": str, "nth": int})


def check(log: Log) -> None:
    for _ in checked(log):
        pass


def checked(log: Log) -> Iterator[Event]:
    """The log's events. Raises `RedriveError` at the first that does not fit its class."""
    if (rules := log.start.rules) > RULES:
        raise RedriveError(
            f"Run {log.id} was recorded under scheduling rules {rules}, and this redrive has {RULES}: "
            "upgrade redrive."
        )
    # A byte for each event so far, which says whether it is a call. A set would take 50.
    calls, start = bytearray(), log.start
    for event in log.events():
        calls.append(event.kind == "call")
        if not 0 <= event.time < _LAST_YEAR:
            field: str | None = "time"
        else:
            field = _checkers[type(event)](event.data) or _inconsistent(event, calls, start)
        if field:
            raise RedriveError(
                f"Run {log.id} is damaged: event {event.seq} ({event.kind}) has no valid {field!r}."
            )
        yield event


def _inconsistent(event: Event, calls: bytearray, start: StartEvent) -> str | None:
    """A field that breaks a rule which spans fields or events, and which no annotation can state."""
    if type(event) is ReadEvent:
        return "value" if event.value is None and event.error is None else None
    if type(event) is CallEvent:
        if event.type == "model" and " /" not in event.name:
            return None if _names_a_model(event.details) else "details"
        if event.type == "wait" and not start.redacted:
            return None if _holds(_WaitArgs)(event.args) else "args"
    elif isinstance(event, AnswerEvent):
        if not (0 <= event.call < len(calls) and calls[event.call]):
            return "call"
        if type(event) is ResultEvent and event.value is None and event.error is None:
            return "value" if event.status in ("ok", "error") else None
    elif type(event) is OutputMark:
        return "after" if event.call is not None and "after" not in event.data else None
    elif type(event) is StartEvent:
        return None if isinstance(event.entry, FunctionEntry) or _holds(list[str])(event.args) else "args"
    elif type(event) is EndEvent and event.error is None:
        return "error" if event.outcome == "failed" else "value" if event.value is None else None
    return None


def _names_a_model(details: Encoded | None) -> bool:
    with contextlib.suppress(codec.Undecodable):
        match details and codec.to_json(details):
            # The name may be of a subclass of str, such as an enum.
            case {"model": str() | {"value": str()}}:
                return True
    return False


class _Checkers(dict[type, Callable[[Mapping[str, Any]], str | None]]):
    """By class: a function that names the first field that is missing or wrong. Each is made on first use."""

    def __missing__(self, cls: Any) -> Callable[[Mapping[str, Any]], str | None]:
        if typing.is_typeddict(cls):
            fields = {name: (annotation, False) for name, annotation in cls.__annotations__.items()}
        else:
            fields = declared(cls)
        required: list[str] = [name for name, (_, is_optional) in fields.items() if not is_optional]
        # None as a default stands for absence, and is not stored.
        stored = {
            name: _not_none(each) if is_optional else each for name, (each, is_optional) in fields.items()
        }
        tests = {name: _test_for(each) for name, each in stored.items()}
        # Most fields have a plain class, which saves the call of a test.
        classes = {name: _plain_class(each) for name, each in stored.items()}

        def first_fault(data: Mapping[str, Any]) -> str | None:
            for name in required:
                if name not in data:
                    return name
            for name, value in data.items():
                if type(value) is not classes.get(name) and name in tests and not tests[name](value):
                    return name
            return None

        self[cls] = first_fault
        return first_fault


_checkers = _Checkers()


def _not_none(annotation: Any) -> Any:
    options = typing.get_args(annotation)
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    return options[0] if is_union and options[1:] == (type(None),) else annotation


def _plain_class(annotation: Any) -> Any:
    """A class whose instances need no further test, if there is one."""
    rules = getattr(annotation, "__metadata__", ())
    return annotation.__origin__ if rules and all(type(rule) is str for rule in rules) else annotation


def _test_for(annotation: Any) -> _Test:
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        for rule in args[1:]:
            if isinstance(rule, Holding):
                return _holds(rule.annotation)
            if isinstance(rule, re.Pattern):
                return functools.partial(_matches, rule)
        return _test_for(args[0])
    if origin is Literal:
        return lambda value: value in args
    if origin is None:
        return _test_for_class(annotation)
    tests = [_test_for(each) for each in args]
    if origin in (types.UnionType, typing.Union):
        return lambda value: any(test(value) for test in tests)
    if origin in (list, Sequence):
        return lambda value: isinstance(value, list) and all(map(tests[0], value))
    if origin in (dict, Mapping):
        return lambda it: isinstance(it, dict) and all(map(tests[0], it)) and all(map(tests[1], it.values()))
    assert origin is tuple, annotation
    # The first way serves a read's site, which most events of a long log have.
    return lambda value: (
        isinstance(value, list)
        and (
            tuple(map(type, value)) == args
            or (len(value) == len(args) and all(test(each) for test, each in zip(tests, value, strict=True)))
        )
    )


def _test_for_class(cls: Any) -> _Test:
    if typing.is_typeddict(cls):
        return lambda value: isinstance(value, dict) and not _checkers[cls](value)
    if issubclass(cls, Record):
        return lambda value: isinstance(value, dict) and not _checkers[type(cls(value))](value)
    classes = (int, float) if cls is float else cls
    return lambda value: isinstance(value, classes)


def _matches(pattern: re.Pattern[str], value: Any) -> bool:
    return isinstance(value, str) and bool(pattern.fullmatch(value))


@functools.cache
def _holds(annotation: Any) -> _Test:
    test = _test_for(annotation)

    def holds(value: Any) -> bool:
        try:
            return isinstance(value, Encoded) and test(codec.decode(value))
        except codec.Undecodable:
            return False

    return holds
