"""The protocol of a source: whatever answers an agent's calls and reads, be it the world or a log.

The agent is the same in every feature, and only the source differs. A call is first routed, then logged, and
then performed once for each answer. An answer reaches the agent as an admission, which the run asks for when
the agent has nothing else to do, and logs before it is delivered.

Everything here is called as the world, unless it says otherwise.
"""

from collections.abc import Awaitable, Callable, Mapping
from types import CodeType, MappingProxyType
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import attrs

from redrive.engine.run.answers import Answer
from redrive.engine.run.reads import Read
from redrive.engine.run.sites import Site
from redrive.scheduler.runtimes.loop import Loop
from redrive.scheduler.task import Task

# These stand for `ActiveRun` and `Call`, whose modules import this one.
RunT = TypeVar("RunT", contravariant=True)
CallT = TypeVar("CallT", contravariant=True)

Action = Callable[[], None]


@attrs.define
class Admission:
    """One thing that the agent is to be told: the event to log, and the callback that tells it."""

    kind: str
    task: Task
    data: dict[str, Any]
    fire: Action
    durable: bool = False
    # Its number in the log that it comes from, if it comes from one.
    seq: int | None = None
    # Gives what is added to `data` at the last moment.
    finish: Callable[[], dict[str, Any]] = dict


class Performer(Protocol[CallT]):
    """Gets a call's next answer, by running its body or from a log.

    It either sets `call.answer` before it returns, or sees to it that the answer is admitted later.
    """

    def perform(self, call: CallT, body: Callable[[], Any], at_once: bool) -> Action | None:
        """Is called with the baton, and gives any work that is to be done once the agent has given that up.

        Only with `at_once`, for a body too brief to let other tasks run, may it answer before it returns.
        """

    async def aperform(self, call: CallT, body: Callable[[], Awaitable[Any]], loop: Loop) -> bool:
        """Gives whether it has answered, which it does if the body never waited."""


class Route(NamedTuple, Generic[CallT]):
    """A source's decision about one call."""

    performer: Performer[CallT]
    # More fields for the call's event.
    fields: Mapping[str, Any] = MappingProxyType({})
    on_logged: Action | None = None


class OutputObserver(Protocol):
    """Follows what the agent prints, as a replay must in order to compare it."""

    def about_to_print(self) -> None: ...

    def to_print(self, begun: str, text: str) -> str:
        """Gives `text` with objects' addresses as they were recorded. `begun` was printed just before it."""

    def printed(self, task: str, text: str) -> None:
        """Hears only of standard output."""


class Switches(NamedTuple):
    """Makes a thread let others run in the middle of its work."""

    # The kinds of place at which `decide` is asked: see `scheduler.switches`.
    at: frozenset[str]
    # Is given the task, the kind of place, the site, and how often the task has been there.
    decide: Callable[[Task, str, Site, int], bool]
    # Whether a library's function has such places at its bytecodes, given its module's name and its code.
    in_library: Callable[[str, CodeType], bool] = lambda module, code: False


class Source(Protocol[RunT, CallT]):
    """Answers an agent's calls and reads, and decides in which order the agent hears the answers."""

    @property
    def is_live(self) -> bool:
        """Whether the agent may reach the world, and its time really passes."""

    def attach(self, run: RunT) -> None:
        """Comes first, once."""

    def route(self, call: CallT, data: Mapping[str, Any]) -> Route[CallT]:
        """Decides who answers a call, whose event is about to be logged with `data`."""

    def read(self, request: Read) -> Answer:
        """Answers a read, at once."""

    def next_admission(self, busy: bool) -> Admission | None:
        """What the agent hears next, if anything is at hand. `busy` says that it still has work to do."""

    def is_overdue(self) -> bool:
        """Whether an admission must come between these two steps of a busy agent."""

    def wants_baton(self) -> bool:
        """Tells the watchdog's thread whether anyone is kept waiting by the thread that holds the baton."""

    def wake(self, admission: Admission, interrupt: BaseException | None) -> None:
        """Takes news from outside the run. For a signal, `interrupt` is the error that could end the run."""

    def leaking(self, task: Task, what: str, fix: str) -> None:
        """The agent is about to do something that is not recorded. Raises to keep it from that."""

    def ended(self, data: Mapping[str, Any], error: BaseException | None) -> None:
        """Comes last, with the fields of the `end` event."""

    # Most sources have none of these three.

    @property
    def observer(self) -> OutputObserver | None: ...

    @property
    def switches(self) -> Switches | None: ...

    @property
    def repairs(self) -> list[Action] | None:
        """For a source that is yet to go live: callbacks that put real things behind its stand-ins."""
