"""Finds the recorded answer to each call of one run, whatever order the calls come in."""

import collections

import attrs

from redrive.engine.events import call_keys
from redrive.engine.events.wording import once_more
from redrive.engine.run.calls import Call
from redrive.engine.sources.reorder.recorded_calls import GeneratedValues, RecordedCall, RecordedCalls
from redrive.engine.sources.reorder.same_calls import SameCalls
from redrive.store.events import AnswerEvent


@attrs.define(eq=False)
class Match:
    """A call of this run, and the recorded call that answers it."""

    call: Call
    # Every recorded call that asked the same.
    entries: list[RecordedCall]
    # The one whose answers it gets.
    entry: RecordedCall | None = None
    # The same task's recorded call, if that was cancelled or cut off before any answer.
    cut_off: RecordedCall | None = None
    # The writes that had taken effect when it was made, as a mask of `RecordedCall.bit`.
    writes_done_before: int = 0
    # How many answers it has had.
    had: int = 0
    is_repeat: bool = False
    # False for a write that only repeats an idempotency key.
    is_counted: bool = False
    # Whether `entry` only stands in for a call that was not recorded.
    is_lent: bool = False

    @property
    def next(self) -> AnswerEvent | None:
        answers = self.entry.answers if self.entry else ()
        return answers[self.had] if self.had < len(answers) else None

    @property
    def stop(self) -> AnswerEvent | None:
        own = self.cut_off if self.cut_off and not self.had else self.entry
        return own.stop if own else None


class Repeated(Exception):
    """A write is being made more often than the recording made it."""


class Matcher:
    """Matches one run's calls, and tracks which recorded writes have taken effect so far."""

    def __init__(self, calls: RecordedCalls) -> None:
        self.calls = calls
        # What had to be guessed. A dict, as an ordered set.
        self.assumed: dict[str, None] = {}
        self.used: set[RecordedCall] = set()
        # The writes that have taken effect, as a mask.
        self.done = 0
        # The recorded calls that have been made, and by channel how many of its feeders are among them.
        self._asked: set[RecordedCall | None] = set()
        self._fed: collections.Counter[str] = collections.Counter()
        self.drawn = GeneratedValues()
        # The writes that took effect though the agent never heard so, and their `bare_key`s.
        self._unheard = 0
        self._unheard_keys: set[tuple[str, str | None]] = set()
        self._made: collections.Counter[str] = collections.Counter()
        self._keyed: dict[tuple[str, str], Match] = {}
        # By the identity of a list of entries, which each keeps alive.
        self._indexes: dict[int, SameCalls] = {}

    @property
    def has_unheard_write(self) -> bool:
        return bool(self._unheard_keys)

    def match(self, call: Call) -> Match:
        entries = self.calls.asking_exactly(call.name, call.args, is_write=call.effect == "write")
        entries = entries or self.calls.asking_but_for_generated(self.drawn, call.name, call.args)
        entries = entries or self.calls.asking(call.name, call.args, is_write=call.effect == "write")
        if not entries and call.type == "model":
            entries = self.calls.asking_in_another_order(call.name, call.args)
            if entries:
                text = f"the model gives the same answer to a prompt in another order ({call.site})"
                self.assumed[text] = None
        match = Match(call, entries, writes_done_before=self.done)
        if call.effect == "write":
            self._match_write(match)
        else:
            own = self._same(entries).unused(call.task.path)
            match.cut_off = own if own and not own.answers else None
            match.entry = self._for_read(match)[0]
            match.is_repeat = match.entry in self.used
            if match.is_repeat and call.type != "model":
                self._check_answer_after_unheard_write(match)
        self._asked.update((match.entry, match.cut_off))
        return match

    def _check_answer_after_unheard_write(self, match: Match) -> None:
        """Handles a read that is repeated after a write whose answer was lost.

        If every recorded answer is from before that write, it is dropped, or else noted as an assumption.
        """
        assert match.entry
        if all(self._unheard & ~entry.by for entry in match.entries):
            if call_keys.says_no(match.entry.answers[-1]):
                match.entry, match.entries = None, []
            else:
                call = match.call
                self.assumed[f"{call} says the same after the write as before it ({call.site})"] = None

    def _match_write(self, match: Match) -> None:
        call, named = match.call, self.calls.named(match.call.name)
        key = call_keys.idempotency_key(call.args)
        match.is_counted = not key or self._keyed.setdefault((call.name, key), match) is match
        if self._unheard_keys and (bare := call_keys.bare_key(call.args)):
            match.is_counted &= (call.name, bare) not in self._unheard_keys
        self._made[call.name] += match.is_counted
        # It stores ids and times that follow the order, and nothing in its answers depends on that.
        is_bookkeeping = call_keys.is_bookkeeping(call.name)
        pool = named if is_bookkeeping else match.entries or (named if call.type == "file" else [])
        same = self._same(pool)
        # A pool may give a connection to other tasks in another order, so more bytes on it repeat nothing.
        if match.is_counted and not is_bookkeeping and call.type != "socket":
            if 0 < len(named) < self._made[call.name]:
                raise Repeated(f"{call} was made {once_more(len(named))}")
            if match.entries and not same.unused() and call.type != "file":
                raise Repeated(f"{call} was made with these arguments {once_more(len(match.entries))}")
        own = same.unused(call.task.path) or same.unused()
        if own:
            self.used.add(own)
        if own and not own.answers:
            match.cut_off, own = own, same.answered.unused()
        if own is None and (not match.is_counted or call.type == "file"):
            own = next((entry for entry in reversed(pool) if entry.answers), None)
        match.entry = own

    def _same(self, entries: list[RecordedCall]) -> SameCalls:
        if id(entries) not in self._indexes:
            self._indexes[id(entries)] = SameCalls(self.calls, entries, self.used)
        return self._indexes[id(entries)]

    def _for_read(self, match: Match) -> tuple[RecordedCall | None, bool]:
        """Chooses the recorded call that answers a read, and says whether that choice is certain."""
        task, answered = match.call.task.path, self._same(match.entries).answered
        own = answered.unused(task)
        # It may have seen the world at any moment since it was made.
        if own and not (own.after & ~self.done or match.writes_done_before & ~own.by):
            return own, True
        # Its writes are matched by their number alone, so they cannot tell which answer fits.
        if own and call_keys.is_bookkeeping(match.call.name):
            return own, True
        if not answered.entries:
            return None, True
        is_sure = True
        if match.call.type != "model":
            answered, is_sure = answered.valid_after(self.done)
        if own := answered.unused(task):
            return own, is_sure
        if earlier := answered.of_task(task):
            return earlier[-1], is_sure
        return answered.unused() or answered.entries[-1], is_sure and answered.all_agree

    def is_early(self, match: Match) -> bool:
        """Whether the call's next answer may be the reply to a call that is yet to be made."""
        if not ((event := match.next) and match.entry and (channel := match.entry.call.channel)):
            return False
        feeders, count = self.calls.feeders[channel], self._fed[channel]
        while count < len(feeders) and feeders[count] in self._asked:
            count += 1
        self._fed[channel] = count
        return count < match.entry.follows.get(event.seq, 0)

    def take(self, match: Match) -> AnswerEvent:
        """Gives the call's next answer. A read's is chosen only now, as it takes effect."""
        if not match.had and match.call.effect == "read":
            match.entry, is_sure = self._for_read(match)
            if not is_sure:
                text = (
                    f"{match.call} got several answers when recorded, and one was picked ({match.call.site})"
                )
                self.assumed[text] = None
        event = match.next
        assert event and match.entry
        self.took_effect(match)
        match.had += 1
        return event

    def took_effect(self, match: Match) -> None:
        self.give_up(match)
        if match.entry:
            self.used.add(match.entry)
            self._asked.add(match.entry)
            self.done |= match.entry.bit

    def went_unheard(self, match: Match) -> None:
        """The call takes effect, and the agent gets no answer."""
        self.took_effect(match)
        if match.call.effect == "write":
            self._unheard |= match.entry.bit if match.entry else 0
            self._unheard_keys.add((match.call.name, call_keys.bare_key(match.call.args)))

    def give_up(self, match: Match) -> None:
        """The call ends with no answer, and may or may not have taken effect."""
        if match.cut_off:
            self.used.add(match.cut_off)

    def undo(self, match: Match) -> None:
        """The call failed before it reached the world, so trying again repeats nothing."""
        if match.call.effect == "write":
            self.used -= {match.cut_off or match.entry}
            self._keyed = {key: each for key, each in self._keyed.items() if each is not match}
            self._made[match.call.name] -= match.is_counted
            self._indexes.clear()
