"""An answer to a call or a read, and how one is rebuilt from its event."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from redrive.engine.run import tracebacks
from redrive.store import codec
from redrive.store.events import Encoded

# Takes out of an encoded value what only its stream knows to be part of a secret.
Edit = Callable[[Encoded], Encoded]
_FIELDS = ("value", "error", "traceback", "changes", "context", "cuts", "slices")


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


@attrs.frozen
class WithTraces:
    """A call's changes, when its body also left traces in libraries' objects that the agent holds."""

    changes: Any
    # By the library's name in `calls.follow_trace`.
    traces: dict[str, Any]


@attrs.define
class Answer:
    """A value or an error in both its forms: as the agent gets it, and as the `fields` of its event."""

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
    # Only from a log, since a live body has left them itself.
    traces: dict[str, Any] | None = None
    # From a log: the context variables that the body set.
    context: Any = None

    def unwrap(self) -> Any:
        if self.error is not None:
            try:
                raise self.error
            finally:
                # Or the error, its traceback and the agent's frames would wait for the garbage collector.
                self.error = None
        return Chunk(self.value, None, self.cuts) if self.status == "chunk" else self.value


def fields_in(data: Mapping[str, Any]) -> dict[str, Any]:
    """The part of an event that is its answer."""
    return {name: data[name] for name in _FIELDS if name in data}


def from_log(data: Mapping[str, Any], status: str, *, imports: bool = True) -> Answer:
    """Decodes an event's fields. The answer has no `fields` of its own, since the log has them already."""
    answer = Answer(status, {}, cuts=data.get("cuts"))
    if "error" in data:
        error = codec.decode(data["error"], imports=imports)
        if not isinstance(error, BaseException):
            raise codec.Undecodable(f"the log has {type(error).__name__} where an exception belongs")
        if "traceback" in data:
            tracebacks.restore(error, codec.decode(data["traceback"]))
        answer.error = error
    elif "value" in data:
        answer.value = codec.decode(data["value"], imports=imports)
    if "changes" in data:
        answer.changes = codec.decode(data["changes"], imports=imports)
        if type(answer.changes) is WithTraces:
            answer.changes, answer.traces = answer.changes.changes, answer.changes.traces
    if "context" in data:
        answer.context = codec.decode(data["context"], imports=imports)
    return answer
