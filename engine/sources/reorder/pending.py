"""What could be admitted next in a reordered run, and the admission for each of those options."""

import functools
import math
import operator
import sys
from collections.abc import Iterator

from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import Call
from redrive.engine.run.source import Admission
from redrive.engine.sources.logged import LoggedAnswers
from redrive.engine.sources.reorder.choices import Label, Option, Way
from redrive.engine.sources.reorder.fakes import Fakes
from redrive.engine.sources.reorder.matcher import Match, Matcher
from redrive.engine.sources.reorder.reads import Clocks
from redrive.scheduler.runtimes.loop import cancellation_of
from redrive.scheduler.timers import Timer
from redrive.store import codec
from redrive.store.events import AnswerEvent

FALLIBLE = ("tool", "model", "http", "query", "rpc", "mcp")
# After this many used answers in a row, a polling task has to let the others be answered.
_MOST_REPEATS = 20
_rank = operator.attrgetter("rank")


class Fault(ConnectionError, TimeoutError):
    """What `--faults` makes a call raise. It is both, since handlers expect one or the other."""


class Pending:
    """The calls and timers that the agent is waiting for, with their recorded or faked answers."""

    # Whether a user watches, and so should see what a body printed even if the agent cannot.
    _shows_output = False

    def __init__(
        self, run: ActiveRun, matcher: Matcher, logged: LoggedAnswers, clocks: Clocks, fakes: Fakes | None
    ) -> None:
        self.matches: dict[Call, Match] = {}
        self.waiting: dict[Call, Match] = {}
        # The names of calls whose bodies go on when they are cancelled.
        self.shielded: set[str] = set()
        # Calls that were cancelled when recorded, and so cannot be answered first. An ordered set.
        self.cut_short: dict[str, None] = {}
        # Whether this is still the recording itself, so that its answers show what a cancellation did.
        self.is_as_recorded = False
        self._run, self._matcher, self._clocks, self._fakes = run, matcher, clocks, fakes
        self._logged = logged
        self._faked: dict[Call, Iterator[Answer]] = {}
        self._answers: dict[Call, Option | None] = {}
        self._any_changes = False
        self._timers: dict[Timer, Label] = {}
        self._repeats = self._last_change = 0
        run.scheduler.timers.on_add = self._timer_added

    def _timer_added(self, timer: Timer) -> None:
        self._timers[timer] = Label(timer.task.path, "timer", timer.task.ordinal("timer", ""))
        self._clocks.identify(timer)

    def add(self, call: Call, *, fakes_first: bool) -> bool:
        """Matches a new call, and gives whether anything is known of it."""
        match = self.matches[call] = self._matcher.match(call)
        if self._fakes and (fakes_first or not match.entry) and (fake := self._fakes.answers_to(call)):
            self._faked[call], match.entry = fake, None
        if match.cut_off and not self.has_answer(call):
            self.cut_short[f"{call} at {call.site}"] = None
        return bool(match.entry or match.cut_off or call in self._faked)

    def has_answer(self, call: Call) -> bool:
        return call in self._faked or self.matches[call].next is not None

    def options(self, *, early_too: bool = False) -> list[Option]:
        """What could be admitted now, but for faults and answers that are early, in the recorded order."""
        found = [option for call in self.waiting if (option := self._option(call))]
        if self._matcher.calls.has_channels and not early_too:
            found = [each for each in found if not (each.way is Way.ANSWER and self._is_early(each.subject))]
        if self._repeats > _MOST_REPEATS:
            found = [each for each in found if not each.subject.is_repeat] or found
        # Changes are logged as new values, so applying them in another order would undo some.
        if self._any_changes:
            changing = sorted((each for each in found if _has_changes(each)), key=_rank)
            found = [each for each in found if each not in changing[1:]]
        return sorted([*found, *self._timer_options()], key=_rank)

    def _timer_options(self) -> list[Option]:
        return [timer] if (timer := self.timer(Way.TIMER)) and timer.rank < math.inf else []

    def _is_early(self, match: Match) -> bool:
        ahead = self.matches.get(match.call.behind) if match.call.behind else None
        if ahead and ahead.next and match.next and ahead.next.seq < match.next.seq:
            return True
        return self._matcher.is_early(match)

    def ask(self, call: Call) -> Match:
        match = self.waiting[call] = self.matches[call]
        self._answers[call] = option = self._answer_option(match) if self.has_answer(call) else None
        self._any_changes |= bool(option and _has_changes(option))
        return match

    def _option(self, call: Call) -> Option | None:
        if cancellation_of(call.waiter) and not self._outlasts_cancellation(match := self.waiting[call]):
            return Option(
                call.task, _label(match), Way.CANCELLATION, match, match.stop.seq if match.stop else -1
            )
        option = self._answers[call]
        if option and call.may_end and not call.may_end():
            # It may still fail, as it did when recorded.
            event = option.subject.next
            return option if event and event.error is not None else None
        return option

    def _answer_option(self, match: Match) -> Option:
        event, stop = match.next, match.stop
        rank = math.inf if event is None or match.is_repeat else event.seq
        if match.cut_off and not match.had:
            # When recorded it lost to a timeout, and so it does by default.
            rank = stop.seq if stop else math.inf
        return Option(match.call.task, _label(match), Way.ANSWER, match, rank)

    def _outlasts_cancellation(self, match: Match) -> bool:
        event = match.next
        if event is None or (match.cut_off and not match.had):
            return False
        if self.is_as_recorded and self._clocks.is_ahead(event):
            self.shielded.add(match.call.name)
        return self.is_as_recorded or match.call.name in self.shielded

    def timer(self, way: Way) -> Option | None:
        """The next timer to fire. Its rank is infinite if it did not fire in the recording."""
        timer = self._run.scheduler.timers.earliest()
        return self._timer_option(timer, way) if timer else None

    def _timer_option(self, timer: Timer, way: Way) -> Option:
        event = self._clocks.fired.get(timer)
        return Option(timer.task, self._timers[timer], way, timer, event.seq if event else math.inf)

    def faults(self) -> Iterator[Option]:
        if (timer := self.timer(Way.TIMEOUT)) and timer.rank == math.inf:
            yield timer
        for call, match in self.waiting.items():
            if call.type in FALLIBLE and not match.had and self.has_answer(call):
                for way in (Way.LOST_REPLY, Way.FAILURE) if call.effect == "write" else (Way.FAILURE,):
                    label = Label(call.task.path, f"{call.name} {way.name}", call.ordinal)
                    yield Option(call.task, label, way, match)

    def admission(self, option: Option) -> Admission:
        if isinstance(timer := option.subject, Timer):
            self._clocks.sleep_until(timer.deadline)
            fire = functools.partial(self._run.scheduler.timers.fire, timer)
            return Admission("timer", timer.task, {"deadline": timer.deadline}, fire)
        call = option.subject.call
        kind, data = call.event_for(self._answer(call, option.way))
        return Admission(kind, call.task, data, call.deliver)

    def _answer(self, call: Call, way: Way) -> Answer:
        match = self.waiting.pop(call)
        self._repeats = self._repeats + 1 if match.is_repeat else 0
        if way is Way.ANSWER:
            answer = self._faked_answer(match) if call in self._faked else self._recorded_answer(match)
        elif way is Way.CANCELLATION:
            # It is counted as made, so a status check must see it too.
            if call.effect == "write" and not (match.had or match.cut_off):
                self._go_unheard(match)
            self._matcher.give_up(match)
            error = cancellation_of(call.waiter)
            assert error
            answer = self._run.encoder.raised(error, cancelled=True)
        else:
            answer = self._fault(match, is_lost=way is Way.LOST_REPLY)
        call.answer = answer
        return answer

    def answer_at_once(self, call: Call) -> None:
        kind, data = call.event_for(self._answer(call, Way.ANSWER))
        self._run.log_answer(kind, call.task, data | {"at_once": True}, durable=False)

    def _faked_answer(self, match: Match) -> Answer:
        self._matcher.took_effect(match)
        match.had += 1
        return next(self._faked[match.call])

    def _recorded_answer(self, match: Match) -> Answer:
        event = self._matcher.take(match)
        self._clocks.reach(event)
        self._print_again(match, event)
        if event.changes is not None:
            if event.seq < self._last_change:
                self._matcher.assumed[f"{match.call} changed its context as it did when recorded"] = None
            self._last_change = event.seq
        return self._logged.answer_to_log(event)

    def _go_unheard(self, match: Match) -> None:
        if match.call in self._faked:
            self._faked_answer(match)
        self._matcher.went_unheard(match)

    def _fault(self, match: Match, *, is_lost: bool) -> Answer:
        if is_lost:
            self._go_unheard(match)
        else:
            self._matcher.undo(match)
        what = "its reply was lost" if is_lost else "it could not be sent"
        return self._run.encoder.raised((match.call.broken or Fault)(f"injected fault: {what}"))

    def _print_again(self, match: Match, event: AnswerEvent) -> None:
        assert match.entry
        run, call = self._run, match.call
        since = match.entry.answers[match.had - 2].seq if match.had > 1 else 0
        for mark in match.entry.output:
            if since < mark.seq < event.seq:
                data = {**mark.data, "call": call.seq, "after": run.output.agent_writes}
                run.journal.log("mark", call.task.path, data)
                if self._shows_output or mark.redirected:
                    stream = sys.stdout if mark.stream == "stdout" else sys.stderr
                    stream.write(codec.decode(mark.value))


def _label(match: Match) -> Label:
    return Label(match.call.task.path, f"{match.call.name} #{match.had}", match.call.ordinal)


def _has_changes(option: Option) -> bool:
    event = option.subject.next
    return option.way is Way.ANSWER and event is not None and event.changes is not None
