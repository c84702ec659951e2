"""Positions in a run and what is seen there: the plain data that the debugger's processes exchange."""

import attrs

from redrive.store.errors import RedriveError


class ExpressionError(RedriveError):
    """An expression raised. `str()` gives the class and the message."""


class AtTheEdge(RedriveError):
    """A step has nowhere to go."""


@attrs.frozen(order=True)
class Position:
    """An event, or so many ticks after it. A tick is a line of the user's code, or a change of task."""

    seq: int = 0
    tick: int = 0
    # Whether to show the line that has just run, as for a watch, and not the one that is about to.
    is_after_line: bool = attrs.field(default=False, eq=False)


@attrs.frozen
class Frame:
    """One level of a task's stack."""

    task: str
    function: str
    file: str
    # 0 before the agent starts and after it ends, where only a module's variables are left.
    line: int
    code: str
    # False in a library.
    is_own: bool
    # The line on which the function begins.
    first_line: int = attrs.field(repr=False)


@attrs.frozen
class TaskState:
    """A live task, and what it is doing."""

    path: str
    # "running", "ready" or "waiting".
    status: str
    waits_for: str | None
    # The innermost of the user's own, if it has one.
    frame: Frame | None


@attrs.frozen
class Change:
    """A change in a watch's value. `old` is None if the expression had no value."""

    number: int
    expression: str
    old: str | None
    new: str


@attrs.frozen
class Stop:
    """The outcome of a move."""

    seq: int
    # The task and the frame that are selected. After a watch, those that made the change.
    task: str
    frame: Frame
    # True at a line between event `seq` and the next.
    is_between: bool = False
    breakpoints: tuple[int, ...] = ()
    changes: tuple[Change, ...] = ()
    # The report of a divergence or a crash that ended the move here.
    failure: str | None = None
    # Each is given once in a session.
    notes: tuple[str, ...] = ()


@attrs.frozen
class View:
    """What a re-drive reports when it has reached a position."""

    position: Position
    task: str
    # Outermost first.
    stack: list[Frame]
    level: int
    failure: str | None
    notes: list[str]


@attrs.frozen
class Failed:
    """A re-drive's last message, when it has diverged or crashed."""

    report: str
    # The last event that it passed.
    seq: int
