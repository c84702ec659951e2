"""Where a session stands, and what it sees there. Plain data, which passes between processes."""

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
    task: str
    function: str
    file: str
    # 0 before the agent starts and after it ends, where only a module's variables are left.
    line: int
    code: str
    # False in a library.
    is_own: bool
    # Of the function.
    first_line: int = attrs.field(repr=False)


@attrs.frozen
class TaskState:
    path: str
    # "running", "ready" or "waiting".
    status: str
    waits_for: str | None
    # The innermost of the user's own, if it has one.
    frame: Frame | None


@attrs.frozen
class Change:
    """What a watch saw. `old` is None if the expression had no value."""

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
    """What a re-drive says on arrival."""

    position: Position
    task: str
    # Outermost first.
    stack: list[Frame]
    level: int
    failure: str | None
    notes: list[str]


@attrs.frozen
class Failed:
    """A re-drive's last word."""

    report: str
    # The last event that it passed.
    seq: int
