"""The moments at which a schedule could go several ways, and the ways."""

import enum
from typing import Any, NamedTuple

import attrs

from redrive.scheduler.task import Task


class Moment(enum.IntEnum):
    # Which answer or timer comes next to an agent with nothing to do.
    IDLE = 0
    # Which runnable task goes next.
    TURN = 1
    # At these the first option is to go on, and the others interrupt.
    LOCK = 2
    BYTECODE = 3
    LIBRARY_LOCK = 4
    BUSY = 5

    @property
    def cost(self) -> int:
        """In departures. The last two are many and seldom matter, so a search comes to them later."""
        return 2 if self >= Moment.LIBRARY_LOCK else 1


class Way(enum.Enum):
    GO_ON = enum.auto()
    TURN = enum.auto()
    ANSWER = enum.auto()
    CANCELLATION = enum.auto()
    TIMER = enum.auto()
    # The faults.
    TIMEOUT = enum.auto()
    FAILURE = enum.auto()
    LOST_REPLY = enum.auto()


FAULTS = (Way.TIMEOUT, Way.FAILURE, Way.LOST_REPLY)


class Label(NamedTuple):
    """Names an option the same way in every schedule, and as far as can be after an edit."""

    task: str
    what: str
    number: int


class Departure(NamedTuple):
    taken: Label
    instead_of: Label


@attrs.define(eq=False)
class Option:
    task: Task
    label: Label
    way: Way
    # What is answered, fired or run; for going on, the site.
    subject: Any = None
    # Its place in the recorded order.
    rank: float = 0
