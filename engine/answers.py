"""What the world answered: once as the agent gets it, and once as the log keeps it."""

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs

from redrive.engine import as_printed, tracebacks
from redrive.store import codec
from redrive.store.errors import RedriveError

if TYPE_CHECKING:
    from redrive.engine.calls import Call
    from redrive.engine.run import ActiveRun

_FIELDS = ("value", "error", "traceback", "changes", "cuts")
_TEXTLESS = frozenset({int, float, bool, type(None)})
_IMMUTABLE = _TEXTLESS | {str, bytes}


@attrs.define
class Chunk:
    """What a body returns for one piece of a stream. Anything else ends the call."""

    value: Any
    # What to log instead, where only the adapter knows that part of it is secret.
    logged: Any = None
    # For bytes that came as several pieces, all of which had arrived: the length of each.
    cuts: list[int] | None = None


@attrs.define
class Answer:
    # "chunk", or the status of a result: "ok", "error" or "cancelled".
    status: str
    fields: dict[str, Any]
    value: Any = None
    error: BaseException | None = None
    changes: Any = None
    cuts: list[int] | None = None

    def unwrap(self) -> Any:
        if self.error is not None:
            try:
                raise self.error
            finally:
                # Or the error, its traceback and the agent's frames would wait for the collector.
                self.error = None
        return Chunk(self.value, None, self.cuts) if self.status == "chunk" else self.value


def returned(run: "ActiveRun", value: Any, what: object, *, for_agent: bool = True) -> Answer:
    """The agent is given a copy made from the encoding, as it will be on replay."""
    status = "ok"
    if type(value) is Chunk:
        if value.logged is not None:
            return Answer("chunk", {"value": run.loggable(value.logged)}, value.value)
        if cuts := value.cuts:
            return Answer("chunk", {"value": run.loggable(value.value), "cuts": cuts}, value.value, cuts=cuts)
        status, value = "chunk", value.value
    if type(value) in _TEXTLESS:
        return Answer(status, {"value": codec.encode(value)}, value)
    try:
        if for_agent and type(value) not in _IMMUTABLE:
            encoded, value = codec.round_trip(value)
        else:
            encoded = codec.encode(value, lenient=not for_agent)
    except RedriveError as error:
        run.journal.fail(f"what {what} returned cannot be logged: {error}")
        return Answer(status, {}, value)
    return Answer(status, {"value": run.secrets.scrub(encoded)}, value)


def returned_to_framework(call: "Call", value: Any) -> Answer:
    """What cannot be logged is logged as it prints, which is all that most frameworks take of it."""
    types: list[str] = []
    # If even that fails, `returned` says why.
    with contextlib.suppress(Exception):
        printed = value if type(value) in {Chunk, *_IMMUTABLE} else as_printed.in_place_of(value, types)
        if types:
            fields = {"value": call.run.secrets.scrub(codec.encode(printed))}
            text = f"the tool {call.name} returned a {types[0]}, which is logged only as it prints"
            call.run.warn_of(call.task, "memory", f"{text}; return plain data, or use redrive.register")
            return Answer("ok", fields, value)
    return returned(call.run, value, call)


def raised(run: "ActiveRun", error: BaseException, *, cancelled: bool = False) -> Answer:
    """The agent is given the error itself, with its live frames."""
    if cancelled:
        return Answer("cancelled", {"error": run.loggable(error)}, error=error)
    tracebacks.trim(error)
    return Answer("error", error_fields(run, error), error=error)


def error_fields(run: "ActiveRun", error: BaseException) -> dict[str, Any]:
    return {"error": run.loggable(error), "traceback": codec.encode(tracebacks.places(error))}


def fields_in(data: Mapping[str, Any]) -> dict[str, Any]:
    """The part of an event that is its answer."""
    return {name: data[name] for name in _FIELDS if name in data}


def from_log(data: Mapping[str, Any], status: str, *, imports: bool = True) -> Answer:
    answer = _outcome(data, status, imports)
    answer.cuts = data.get("cuts")
    if "changes" in data:
        answer.changes = codec.decode(data["changes"], imports=imports)
    return answer


def _outcome(data: Mapping[str, Any], status: str, imports: bool) -> Answer:
    if "error" not in data:
        return Answer(status, {}, codec.decode(data["value"], imports=imports) if "value" in data else None)
    error = codec.decode(data["error"], imports=imports)
    if not isinstance(error, BaseException):
        raise codec.Undecodable(f"the log has {type(error).__name__} where an exception belongs")
    if "traceback" in data:
        tracebacks.restore(error, codec.decode(data["traceback"]))
    return Answer(status, {}, error=error)
