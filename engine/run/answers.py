"""What the world answered: once as the agent gets it, and once as the log keeps it."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from redrive.engine.run import tracebacks
from redrive.engine.values import as_printed
from redrive.engine.values.by_type import Given
from redrive.store import codec
from redrive.store.events import Encoded

if TYPE_CHECKING:
    from redrive.engine.run.active_run import ActiveRun
    from redrive.scheduler.task import Task

# Takes out of an encoded value what only its stream knows to be part of a secret.
Edit = Callable[[Encoded], Encoded]
_FIELDS = ("value", "error", "traceback", "changes", "cuts", "slices")
_TEXTLESS = frozenset({int, float, bool, type(None)})


@attrs.define
class Chunk:
    """What a body returns for one piece of a stream. Anything else ends the call."""

    value: Any
    # What to log instead, where only the adapter knows that part of it is secret.
    logged: Any = None
    # For bytes that came as several pieces, all of which had arrived: the length of each.
    cuts: list[int] | None = None
    edit: Edit | None = None
    # For pieces: whether their stream has searched all of them, and found no secret.
    is_clean: bool = False


@attrs.define
class Answer:
    # "chunk", or the status of a result: "ok", "error" or "cancelled".
    status: str
    fields: dict[str, Any]
    value: Any = None
    error: BaseException | None = None
    changes: Any = None
    cuts: list[int] | None = None
    # For a live value that may be mutable, and that its copy can stand in for: its bytes, secrets and all.
    encoded: Encoded | None = None
    # Whether the agent's other tasks may have run since those were taken.
    has_waited: bool = False

    def unwrap(self) -> Any:
        if self.error is not None:
            try:
                raise self.error
            finally:
                # Or the error, its traceback and the agent's frames would wait for the collector.
                self.error = None
        return Chunk(self.value, None, self.cuts) if self.status == "chunk" else self.value


def returned(run: "ActiveRun", value: Any, what: object, task: "Task | None" = None) -> Answer:
    """The agent is given the value itself. With a `task`, a copy that would be lossy is reported."""
    status, edit = "ok", None
    if type(value) is Chunk:
        if value.logged is not None:
            return Answer("chunk", {"value": run.loggable(value.logged)}, value.value)
        if cuts := value.cuts:
            logged = codec.encode(value.value) if value.is_clean else run.loggable(value.value)
            return Answer("chunk", {"value": logged, "cuts": cuts}, value.value, cuts=cuts)
        status, value, edit = "chunk", value.value, value.edit
    if type(value) in _TEXTLESS:
        return Answer(status, {"value": codec.encode(value)}, value)
    receiver = task or run.scheduler.main.task

    def as_it_prints(part: object) -> object:
        return as_printed.describe(run.secrets, part, run.by_type.origin(part, what, receiver))

    try:
        encoded, loss = codec.encode_result(value, as_it_prints)
        fields = {"value": run.scrubbed(encoded, edit)}
    except Exception as error:
        fields = {"value": (encoded := codec.encode(as_printed.without_text(value)))}
        task, loss = receiver, f"the {type(value).__name__} is logged by its type alone, since {why(error)}"
    if loss and task:
        run.warn_of(
            task, "memory", f"a replay has only part of what {what} returned: {loss}; {as_printed.FIX}"
        )
    return Answer(status, fields, value, encoded=None if loss or type(value) in (str, bytes) else encoded)


def why(error: Exception) -> str:
    """Why a whole value could not be logged."""
    return (
        (str(error) or "memory ran out") if isinstance(error, MemoryError) else f"of a {type(error).__name__}"
    )


def returned_to_world(run: "ActiveRun", value: Any) -> Answer:
    """What a body gets is never rebuilt, so it is logged as an argument is."""
    if type(value) is Chunk:
        cuts = {"cuts": value.cuts} if value.cuts else {}
        logged = run.to_show(value.value if value.logged is None else value.logged, edit=value.edit)
        return Answer("chunk", {"value": logged, **cuts}, value.value, cuts=value.cuts)
    return Answer("ok", {"value": run.to_show(value)}, value)


def raised(
    run: "ActiveRun", error: BaseException, *, cancelled: bool = False, given: Given | None = None
) -> Answer:
    """The agent is given the error itself, with its live frames."""
    if cancelled:
        return Answer("cancelled", {"error": run.loggable(error)}, error=error)
    tracebacks.trim(error)
    run.has_logged_interrupt |= isinstance(error, KeyboardInterrupt)
    fields = error_fields(run, error, given)
    if given:
        given.tell()
    return Answer("error", fields, error=error)


def error_fields(run: "ActiveRun", error: BaseException, given: Given | None = None) -> dict[str, Any]:
    return {
        "error": run.loggable(error, given, "an error"),
        "traceback": codec.encode(tracebacks.places(error)),
    }


def fields_in(data: Mapping[str, Any]) -> dict[str, Any]:
    """The part of an event that is its answer."""
    return {name: data[name] for name in _FIELDS if name in data}


def for_replay(run: "ActiveRun", data: Mapping[str, Any], status: str) -> Answer:
    if run.secrets.register.in_source:
        given = (name for name in ("value", "error", "changes") if name in data)
        data = {**data, **{name: run.secrets.as_replayed(data[name]) for name in given}}
    return fitted(run, data, from_log(data, status))


def fitted(run: "ActiveRun", data: Mapping[str, Any], answer: Answer) -> Answer:
    """If it is the head of a response, its length and checksums become those of the body to be served."""
    if answer.status == "chunk" and run.fit_head and "call" in data:
        run.fit_head(data["call"], answer.value)
    return answer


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
