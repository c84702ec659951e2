"""Learns from one run which of a library's shared state is really contended, so that switches go there."""

import contextlib
import sys
import weakref
from collections.abc import Callable, Iterable
from types import FrameType

import attrs

from redrive.scheduler.preemption.shared_state import uses_by_line
from redrive.scheduler.task import Task

# A module's name, and a field or variable in it.
Contended = frozenset[tuple[str, str]]


@attrs.define
class _Users:
    """Who has used one variable, or one field of one object."""

    # Gives the object, unless that has been freed and so its address may be another's.
    owner: Callable[[], object]
    tasks: set[str] = attrs.Factory(set)
    modules: set[str] = attrs.Factory(set)
    is_changed: bool = False


class Contention:
    """State is contended if two tasks use it, on the same object, and one of them changes it."""

    def __init__(self) -> None:
        # What an earlier run found. Without that, this run finds out.
        self.known: Contended | None = None
        # The packages and modules that the user suspects, all of whose lines count.
        self.named: tuple[str, ...] = ()
        self._users: dict[tuple[int, str], _Users] = {}
        self._found: set[tuple[str, str]] = set()

    @property
    def found(self) -> Contended:
        return frozenset(self._found) if self.known is None else self.known

    def visit(self, task: Task, module: str, file: str, line: int) -> bool:
        """Is called, as the world, on the thread that is at this line. Says whether it may be contended."""
        if is_within(module, self.named):
            return True
        uses = uses_by_line(file).get(line, ())
        if self.known is not None:
            return any((module, use.state) in self.known for use in uses)
        for use in uses:
            users = self._users_of(_owner(file, use.is_field), use.state)
            users.tasks.add(task.path)
            users.modules.add(module)
            users.is_changed |= use.is_change
            if users.is_changed and len(users.tasks) > 1:
                self._found.update((each, use.state) for each in users.modules)
        return bool(uses)

    def _users_of(self, owner: object, state: str) -> _Users:
        users = self._users.get(key := (id(owner), state))
        if users is None or users.owner() is not owner:
            users = self._users[key] = _Users(_reference(owner))
        return users


def is_within(module: str, packages: Iterable[str]) -> bool:
    return any(f"{module}.".startswith(f"{name}.") for name in packages)


def _owner(file: str, is_field: bool) -> object:
    """The object whose method is running in `file`, or else that module's globals."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename != file:
        frame = frame.f_back
    assert frame
    return frame.f_locals.get("self", frame.f_locals.get("cls")) if is_field else frame.f_globals


def _reference(owner: object) -> Callable[[], object]:
    """A weak one if it can be, so that the object is finalized when it otherwise would be."""
    with contextlib.suppress(TypeError):
        return weakref.ref(owner)
    return lambda: owner
