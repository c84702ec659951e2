"""Turns a run's values and errors into what its log keeps: encoded, and cleared of secrets."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

from redrive.engine.run import tracebacks
from redrive.engine.run.answers import Answer, Chunk, Edit
from redrive.engine.run.caveats import Caveats
from redrive.engine.values import as_printed
from redrive.engine.values.by_type import ByType, IncomingObjects, LoggedState, OutgoingObjects
from redrive.scheduler.core import Scheduler
from redrive.scheduler.task import Task
from redrive.store import codec
from redrive.store.codec.writer import Describe
from redrive.store.events import Encoded, MarkType
from redrive.store.format.blocks import MAX_VALUE_BYTES

# Leaves room for the other values of its event.
_LARGEST_VALUE = MAX_VALUE_BYTES - (4 << 20)
_MOST_ARGUMENTS = 64
_TEXTLESS = frozenset({int, float, bool, type(None)})


class Encoder:
    """Encodes the values of one run. It never fails the agent: what it cannot log, it reports."""

    def __init__(self, by_type: ByType, caveats: Caveats, scheduler: Scheduler, *, is_live: bool) -> None:
        self.by_type = by_type
        # In a replay of a run that lacks no value, one that does not fit means that memory is short.
        self.may_leave_out = is_live
        self.secrets, self._caveats, self._scheduler = by_type.run.secrets, caveats, scheduler

    # What the agent gives the world

    def loggable(
        self, value: object, look: Describe | None = None, what: str = "a value", edit: Edit | None = None
    ) -> Encoded:
        """Encodes a value that a replay needs. `look` describes the parts that the codec cannot write."""
        try:
            return self._encoded(value, look, edit)
        except Exception as error:
            self.leave_out(what, error)
        return self._what_fits(value, look, levels=2)

    def to_show(
        self, value: object, look: Describe | None = None, levels: int = 0, edit: Edit | None = None
    ) -> Encoded:
        """Encodes a value that a replay can do without, so that its loss is not reported."""
        with contextlib.suppress(Exception):
            return self._encoded(value, look, edit)
        return self._what_fits(value, look, levels)

    def handed_over(
        self, value: object, task: Task, whom: str, *, is_write: bool = False, edit: Edit | None = None
    ) -> tuple[Encoded, Sequence[LoggedState]]:
        """Encodes a value that a replay compares. Also gives the objects that are logged by their state."""
        look: OutgoingObjects | None = None

        def describe(part: object, holders: Sequence[object]) -> Any:
            # Most values are plain data, and never need one.
            nonlocal look
            look = look or OutgoingObjects(self.by_type, whom, is_write=is_write)
            return look(part, holders)

        encoded = self.loggable(value, describe, f"a value {whom}", edit)
        if look is None:
            return encoded, ()
        look.tell(task)
        return encoded, look.seen

    def leave_out(self, what: str, error: Exception) -> None:
        """Reports a value that could not be logged. That costs this value alone: the log goes on."""
        if type(error) is MemoryError and not self.may_leave_out:
            return self._scheduler.stop(MemoryError(*error.args))
        text = f"{what} is not logged, since {_why(error)}; keep it in a file that only tools use"
        main = self._scheduler.main.task
        self._caveats.once_begun(functools.partial(self._caveats.warn_of, main, MarkType.UNCHECKED, text))

    def _encoded(self, value: object, look: Describe | None, edit: Edit | None) -> Encoded:
        handles = self.by_type.run.handles
        return self._scrubbed(codec.encode(value, lenient=True, instead=handles, look=look), edit)

    def _scrubbed(self, encoded: Encoded, edit: Edit | None = None) -> Encoded:
        """Raises `MemoryError` for a value that the log would refuse, and so end with."""
        if len(encoded) <= _LARGEST_VALUE:
            encoded = self.secrets.scrub(edit(encoded) if edit else encoded)
        if len(encoded) > _LARGEST_VALUE:
            raise MemoryError("a value is too large for the log")
        return encoded

    def _what_fits(self, value: Any, look: Describe | None, levels: int) -> Encoded:
        """Encodes a list or a dict part by part, so that one argument does not cost a call its others."""

        def part(each: object) -> object:
            return codec.already_encoded(self.to_show(each, look, levels - 1))

        if levels and type(value) in (list, dict) and len(value) <= _MOST_ARGUMENTS:
            with contextlib.suppress(Exception):
                items = map(part, value.values() if type(value) is dict else value)
                parts = dict(zip(value, items, strict=True)) if type(value) is dict else list(items)
                return self._scrubbed(codec.encode(parts))
        return codec.encode(codec.left_out(value))

    # What the world gives the agent

    def returned(self, value: Any, what: object, task: Task | None = None) -> Answer:
        """The answer for a value, which the agent gets as it is. With a `task`, a lossy copy is reported."""
        status, edit = "ok", None
        if type(value) is Chunk:
            if value.logged is not None:
                return Answer("chunk", {"value": self.loggable(value.logged)}, value.value)
            if cuts := value.cuts:
                logged = codec.encode(value.value) if value.is_clean else self.loggable(value.value)
                return Answer("chunk", {"value": logged, "cuts": cuts}, value.value, cuts=cuts)
            status, value, edit = "chunk", value.value, value.edit
        if type(value) in _TEXTLESS:
            return Answer(status, {"value": codec.encode(value)}, value)
        receiver = task or self._scheduler.main.task

        def as_it_prints(part: object) -> object:
            return as_printed.describe(self.secrets, part, self.by_type.origin(part, what, receiver))

        try:
            encoded, loss = codec.encode_result(value, as_it_prints)
            fields = {"value": self._scrubbed(encoded, edit)}
        except Exception as error:
            fields = {"value": (encoded := codec.encode(as_printed.without_text(value)))}
            task = receiver
            loss = f"the {type(value).__name__} is logged by its type alone, since {_why(error)}"
        if loss and task:
            text = f"a replay has only part of what {what} returned: {loss}; {as_printed.FIX}"
            self._caveats.warn_of(task, MarkType.MEMORY, text)
        return Answer(status, fields, value, encoded=None if loss or type(value) in (str, bytes) else encoded)

    def returned_to_world(self, value: Any) -> Answer:
        """The answer for a value that a body gets. It is never rebuilt, so it is logged as an argument is."""
        if type(value) is Chunk:
            cuts = {"cuts": value.cuts} if value.cuts else {}
            logged = self.to_show(value.value if value.logged is None else value.logged, edit=value.edit)
            return Answer("chunk", {"value": logged, **cuts}, value.value, cuts=value.cuts)
        return Answer("ok", {"value": self.to_show(value)}, value)

    def raised(
        self, error: BaseException, *, cancelled: bool = False, given: IncomingObjects | None = None
    ) -> Answer:
        """The answer for an error, which the agent gets as it is, with its live frames."""
        if cancelled:
            return Answer("cancelled", {"error": self.loggable(error)}, error=error)
        tracebacks.trim(error)
        self._caveats.has_logged_interrupt |= isinstance(error, KeyboardInterrupt)
        fields = self.error_fields(error, given)
        if given:
            given.tell()
        return Answer("error", fields, error=error)

    def error_fields(self, error: BaseException, given: IncomingObjects | None = None) -> dict[str, Any]:
        return {
            "error": self.loggable(error, given, "an error"),
            "traceback": codec.encode(tracebacks.places(error)),
        }


def _why(error: Exception) -> str:
    """Why a whole value could not be logged."""
    if isinstance(error, MemoryError):
        return str(error) or "memory ran out"
    return f"of a {type(error).__name__}"
