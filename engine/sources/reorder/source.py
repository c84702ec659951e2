"""The base of the sources that give a recording's answers in another order."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NoReturn, TypeVar

from redrive.engine.logs.recording import Recording
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import AsyncBody, Body, Call
from redrive.engine.run.sites import nearest_site
from redrive.engine.run.source import Admission
from redrive.engine.sources.reorder.choices import Chooser, Option
from redrive.engine.sources.reorder.interleaving import Interleaving
from redrive.engine.sources.reorder.matcher import Match, Matcher
from redrive.engine.sources.reorder.pending import Pending
from redrive.engine.sources.reorder.reads import Clocks
from redrive.engine.sources.reorder.recorded_calls import RecordedCalls
from redrive.scheduler.policies.policy import Runnable
from redrive.scheduler.runtimes.loop import Loop
from redrive.scheduler.task import Task
from redrive.store import codec
from redrive.store.errors import RedriveError

T = TypeVar("T")


class Reordering(abc.ABC):
    """Admits recorded answers and timers in the order that `chooser` picks, and never runs a body.

    It is the run's policy too, since the same chooser picks the task that runs next. A subclass routes calls,
    answers reads, and says what becomes of an agent that asks for more than the recording has.
    """

    is_live = False
    observer = repairs = None
    # How the lack of an answer is worded when its value cannot be decoded.
    _undecodable: ClassVar[str]
    pending: Pending

    def __init__(self, recording: Recording, calls: RecordedCalls, chooser: Chooser, most_spins: int) -> None:
        """An agent that is busy for `most_spins` is taken to be waiting, and not working."""
        self.chooser, self.matcher = chooser, Matcher(calls)
        self._recording, self._most_spins = recording, most_spins

    def attach(self, run: ActiveRun) -> None:
        self._run, start, calls = run, self._recording.start, self.matcher.calls
        self.clocks = Clocks(start, calls, run.scheduler.timers)
        self.pending = self._make_pending()
        self._order = Interleaving(run.scheduler, self.chooser, self.pending, self.clocks, calls)
        run.journal.follow_clock(start.epoch, self.clocks.monotonic)

    @abc.abstractmethod
    def _make_pending(self) -> Pending: ...

    @abc.abstractmethod
    def _ask(self, call: Call) -> Match | None:
        """Has a call wait for its next answer. Gives its match, unless it is to get none."""

    @abc.abstractmethod
    def _last_resort(self, busy: bool) -> Option | None:
        """What to admit when no recorded answer or timer is left."""

    @abc.abstractmethod
    def _admit(self, option: Option) -> Admission | None: ...

    @abc.abstractmethod
    def _halt(self, why: str | RedriveError) -> NoReturn:
        """Ends the run, for what the recording lacks or for the user's mistake."""

    def pick(self, runnable: Sequence[Runnable]) -> int:
        return self._order.pick(runnable)

    def perform(self, call: Call, body: Body, at_once: bool) -> None:
        if self._ask(call) and at_once and self.pending.has_answer(call):
            self.guarded(self.pending.answer_at_once, call)

    async def aperform(self, call: Call, body: AsyncBody, loop: Loop) -> bool:
        if not ((match := self._ask(call)) and match.next and match.next.at_once):
            return False
        self.guarded(self.pending.answer_at_once, call)
        return True

    def _next_in_order(
        self, busy: bool, allows: Callable[[Option | None], bool] | None = None
    ) -> Admission | None:
        """`allows` may object to the option that was chosen, or to there being none for an idle agent."""
        scheduler, order = self._run.scheduler, self._order
        if scheduler.between_steps:
            option = order.between_steps()
        else:
            option = order.when_polling() if busy else order.when_idle()
        if allows and (option or not busy) and not allows(option):
            return None
        if option is None and not (scheduler.between_steps or (busy and scheduler.spins < self._most_spins)):
            option = self._last_resort(busy)
        return self._admit(option) if option else None

    def leaking(self, task: Task, what: str, fix: str) -> None:
        self._run.raise_if_stopped()
        self._halt(f"{what.partition(',')[0]}{nearest_site(project_first=True).suffix}")

    def guarded(self, action: Callable[..., T], *args: Any) -> T:
        """Calls `action`, and ends the run if that fails, so that the agent cannot catch the error."""
        try:
            return action(*args)
        except codec.Undecodable as error:
            self._halt(f"{self._undecodable}: {error}")
        except RedriveError as error:
            self._halt(error)
