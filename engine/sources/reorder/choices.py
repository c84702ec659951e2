"""The moments at which a schedule could go several ways, the options at each, and who chooses."""

import enum
import posixpath
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import attrs

from redrive.scheduler.task import Task


class Moment(enum.IntEnum):
    """A kind of point at which there is a choice."""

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
        """How many departures it counts as. The last two are many and seldom matter, so are tried later."""
        return 2 if self >= Moment.LIBRARY_LOCK else 1


class Way(enum.Enum):
    """What taking an option does."""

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
    """A choice of something other than what the recorded order has next."""

    taken: Label
    instead_of: Label


@attrs.define(eq=False)
class Option:
    """One thing that could happen next."""

    task: Task
    label: Label
    way: Way
    # What is answered, fired or run; for going on, the site.
    subject: Any = None
    # Its place in the recorded order.
    rank: float = 0


class Strategy(Protocol):
    """Chooses among options: at random, say, or as an earlier schedule did."""

    def may_interrupt(self, busy: Label) -> bool:
        """Asked before the options of a busy moment are gathered, since most are passed by."""

    def choose(self, moment: Moment, options: Sequence[Option]) -> int:
        """An index among two or more. 0 is what happens by default."""


class GivenDepartures:
    """A strategy that makes the given departures where they apply, and no others."""

    def __init__(self, departures: Sequence[Departure], *, sees_all: bool) -> None:
        self._sees_all = sees_all
        self._left: dict[Label, list[Label]] = {}
        for taken, instead_of in departures:
            self._left.setdefault(instead_of, []).append(taken)

    def may_interrupt(self, busy: Label) -> bool:
        return self._sees_all or busy in self._left

    def choose(self, moment: Moment, options: Sequence[Option]) -> int:
        for wanted in self._left.get(options[0].label, ()):
            same_task = [
                index
                for index, option in enumerate(options)
                if option.label == wanted or (option.label.task == wanted.task and option.way not in FAULTS)
            ]
            index = max(same_task, key=lambda index: options[index].label == wanted, default=0)
            if index:
                self._left[options[0].label].remove(wanted)
                return index
        return 0


class Chooser:
    """Makes a schedule's choices, and keeps them as departures from the recorded order.

    After a departure the task that went ahead, with its branch of the tree, keeps the lead for as long as it
    can use it. So "billing runs all its calls before shipping's first" is one departure.
    """

    def __init__(self, strategy: Strategy, on_departure: Callable[[Option, Option], None]) -> None:
        self.departures: list[Departure] = []
        self.taken: list[Option] = []
        self.counts = dict.fromkeys(Moment, 0)
        # The choices since the last departure: those that a search may go on to vary.
        self.open: list[tuple[Moment, list[Option]]] = []
        self.strategy, self._on_departure = strategy, on_departure
        self._lead: tuple[str, str] | None = None

    def decide(self, moment: Moment, options: list[Option]) -> Option:
        """`options` are in the recorded order."""
        if self._lead and moment is not Moment.BUSY:
            self._put_lead_first(moment, options)
        index = 0
        if len(options) > 1:
            self.counts[moment] += 1
            self.open.append((moment, options))
            index = self.strategy.choose(moment, options)
        chosen = options[index]
        if index:
            self._depart(moment, chosen, options[0])
        if chosen.way is not Way.GO_ON:
            self.taken.append(chosen)
        return chosen

    def _put_lead_first(self, moment: Moment, options: list[Option]) -> None:
        assert self._lead
        task, branch = self._lead
        top = branch[:-1]
        for index, option in enumerate(options):
            path = option.label.task
            if (path in (task, top) or path.startswith(branch)) and option.way not in FAULTS:
                options.insert(0, options.pop(index))
                return
        if moment is Moment.IDLE:
            self._lead = None

    def _depart(self, moment: Moment, chosen: Option, passed: Option) -> None:
        self.departures.append(Departure(chosen.label, passed.label))
        self.open.clear()
        self._on_departure(chosen, passed)
        ahead, behind = (option.label.task.split("/") for option in (chosen, passed))
        if moment is Moment.BUSY or chosen.way in FAULTS or ahead == behind:
            self._lead = None
        else:
            shared = posixpath.commonpath([chosen.label.task, passed.label.task]).count("/") + 1
            branch = "/".join(ahead[: shared + 1]) if shared < len(ahead) else "\0"
            self._lead = chosen.label.task, f"{branch}/"
