"""Answers for the calls of a schedule that its recording cannot answer, and what each of those assumes."""

import math
import re
from collections.abc import Iterable, Iterator

import attrs

from redrive.engine.events import call_keys
from redrive.engine.events.wording import call_named
from redrive.engine.explore import writes
from redrive.engine.explore.crossings import Crossings, Standing
from redrive.engine.explore.failures import Failure
from redrive.engine.explore.job import Job, SchedulePlan
from redrive.engine.explore.live_models import Question
from redrive.engine.explore.modelled_files import ModelledFiles
from redrive.engine.logs.history import over_http
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import Call
from redrive.engine.run.source import Admission
from redrive.engine.sources.logged import LoggedAnswers
from redrive.engine.sources.reorder.choices import Option, Way
from redrive.engine.sources.reorder.fakes import as_answers, http_reply
from redrive.engine.sources.reorder.matcher import Match, Matcher, Repeated
from redrive.engine.sources.reorder.pending import FALLIBLE, Pending
from redrive.engine.sources.reorder.reads import Clocks
from redrive.engine.sources.reorder.recorded_calls import RecordedCall
from redrive.scheduler.timers import Timer
from redrive.store import codec
from redrive.store.events import AnswerEvent, Encoded

# Of a query's or a request's words, the share that its stand-in must have too. Else it has another shape.
_ALIKE = 0.5
# Choosing a stand-in compares arguments, so only this many candidates are looked at.
_MOST_CANDIDATES = 50
_MOST_SLEEPS = 20


@attrs.frozen
class OddWrite:
    """A write that the recording does not have."""

    call: Call
    # None if the recording is no guide to what should be written.
    failure: Failure | None
    # How many of the schedule's assumptions came before it.
    rests_on: int


class StandIns(Pending):
    """The waiting calls of an explored schedule. It also keeps what their answers rest on."""

    def __init__(
        self,
        run: ActiveRun,
        matcher: Matcher,
        logged: LoggedAnswers,
        clocks: Clocks,
        job: Job,
        plan: SchedulePlan,
    ) -> None:
        super().__init__(run, matcher, logged, clocks, job.fakes)
        self.writes = writes.Writes(matcher, job.rules.ignore)
        self.files = ModelledFiles(job.disk, run.encoder, matcher.assumed)
        self.odd_write: OddWrite | None = None
        # Answers that are real, but not the only ones that the world could give. An ordered set.
        self.doubts: dict[str, None] = {}
        # What the live model has yet to be asked.
        self.question: Question | None = None
        self.has_departed = False
        # Whether the recording's writes are what this schedule should write.
        self.has_guide = job.has_guide
        self._job, self._plan, self._calls = job, plan, matcher.calls
        self._crossings = Crossings(matcher.calls, job.related)
        # What a call's answer will assume, if it is given.
        self._assumptions: dict[Call, str] = {}
        # The tasks that have asked what another task asked when recorded.
        self._strayed: set[str] = set()
        # The recorded writes that another has stood in the place of. Their own may yet be made.
        self._replaced: set[RecordedCall] = set()
        self._in_tools: dict[Timer, str] = {}

    def _timer_added(self, timer: Timer) -> None:
        super()._timer_added(timer)
        if tool := self._run.open_tools.get(timer.task.step):
            self._in_tools[timer] = tool

    def _timer_options(self) -> list[Option]:
        """A sleep in an open tool stands for its work, which may take longer, as when the tool is opaque."""
        options = super()._timer_options()
        if options and options[0].subject in self._in_tools:
            for timer in self._run.scheduler.timers.first(_MOST_SLEEPS)[1:]:
                option = self._timer_option(timer, Way.TIMER)
                if option.rank == math.inf or any(each.task is timer.task for each in options):
                    break
                options.append(option)
                if timer not in self._in_tools:
                    break
        return options

    def admission(self, option: Option) -> Admission:
        first = self._run.scheduler.timers.earliest() if option.way is Way.TIMER else None
        if first and first is not option.subject:
            self._matcher.assumed[f"{self._in_tools[first]} may take longer than its sleep"] = None
        return super().admission(option)

    def add(self, call: Call, *, fakes_first: bool, details: Encoded | None = None) -> bool:
        is_modelled = call.type == "file" and not fakes_first
        try:
            super().add(call, fakes_first=fakes_first)
        except Repeated:
            is_harmless = writes.overwritten(call) or writes.is_preparation(call)
            if not (is_modelled or is_harmless or self.writes.is_ignored(call.name)):
                raise
            entries = self._calls.asking(call.name, call.args, is_write=True)
            self.matches[call] = Match(call, entries, writes_done_before=self._matcher.done)
        match = self.matches[call]
        if match.entry and match.entry.call.task != call.task.path:
            self._strayed.add(call.task.path)
        if call in self._faked:
            self.has_guide &= call.effect == "read"
        elif is_modelled:
            if modelled := self.files.answer_to_write(call, match.entry if match.entries else None):
                self._faked[call], match.entry = iter([modelled]), None
            elif not match.entry:
                self._note_odd(call, None)
        elif call.effect == "write" and call.type != "model":
            self._add_write(match)
        elif not match.entry:
            self._add_question(match, details)
        if match.cut_off and self.has_answer(call):
            self.cut_short.pop(f"{call} at {call.site}", None)
        return bool(match.entry or match.cut_off or call in self._faked)

    def _add_write(self, match: Match) -> None:
        call = match.call
        if not (match.entries and (match.cut_off or match.entry)):
            self._crossings.add_stray(call)
        if match.entry or not (writes.is_deed(call) or writes.is_preparation(call)):
            return
        if match.entries and not match.cut_off and (again := _answered(match.entries)):
            self._lend(match, again[-1], None)
            return
        kin = self._kin(call)
        unused = [
            e
            for e in kin
            if e.call.name == call.name and e not in self._matcher.used and e not in self._replaced
        ]
        same = None if match.cut_off else self.writes.same_among(call, unused)
        nearest = same or self._nearest(call, unused)
        is_replacing = writes.overwritten(call) in self._job.overwritten
        if not (match.cut_off or same or is_replacing or writes.is_preparation(call)):
            self._note_odd(call, nearest)
        if same and not self.writes.is_exactly(call, same):
            self.writes.assume_same(f"{call} ({call.site})")
        if nearest and not match.cut_off:
            self._replaced.add(nearest)
            self.writes.made_otherwise[call.name] += 1
        source = nearest if nearest and _answered([nearest]) else self._nearest(call, _answered(kin))
        if source:
            self._lend(match, source, None if same else _as_with_others(call))

    def _note_odd(self, call: Call, nearest: RecordedCall | None) -> None:
        if self.odd_write is None and not self.writes.is_ignored(call.name):
            failure = self.writes.difference(call, nearest) if self.has_guide else None
            self.odd_write = OddWrite(call, failure, len(self._matcher.assumed))

    def _add_question(self, match: Match, details: Encoded | None) -> None:
        """Finds an answer in the runs that the user named, from the live model, or else in this run."""
        call = match.call
        for other in self._job.others:
            if found := _answered(other.calls.asking(call.name, call.args, is_write=False)):
                self._give(call, map(other.logged.answer_to_log, found[0].answers), found[0].answers)
                self._assumptions[call] = f"{call} is answered as in run {other.id} ({call.site})"
                return
        if call.type == "model" and call.effect == "read" and over_http(call.type, call.name) and details:
            question = Question(call.name, call.args, details)
            if reply := self._plan.replies.get(question.key):
                self._give(call, as_answers(call, http_reply(*reply)), ())
                self.writes.borrowed.update(re.findall(r"\w+", reply.body.decode(errors="replace")))
                self._assumptions[call] = (
                    f"the model replies as it did when asked while exploring ({call.site})"
                )
                return
            if self._plan.may_ask:
                self.question = question
                return
        # Code that asks something new in the recorded order has left its recording behind.
        if not (self.has_departed or match.cut_off) or call.type not in FALLIBLE:
            return
        if call.type == "model":
            self._lend_reply(match)
        # After a lost reply, a status check is the very question at issue.
        elif not self._matcher.has_unheard_write:
            nearest = self._nearest(call, _answered(self._kin(call)))
            if nearest and (call.type == "tool" or _likeness(call.args, nearest) >= _ALIKE):
                self._borrow_words(nearest.answers)
                self._lend(match, nearest, _as_with_others(call))

    def _lend_reply(self, match: Match) -> None:
        """A reply is used once, or a loop that it sends round would never end."""
        call = match.call
        unused = [each for each in _answered(self._calls.named(call.name)) if each not in self._matcher.used]
        if (nearest := self._nearest(call, unused)) is None:
            return
        if not self._is_in_place(call, nearest):
            self._borrow_words(nearest.answers)
        self._matcher.used.add(nearest)
        self._lend(
            match, nearest, f"the model replies to a changed prompt as it did when recorded ({call.site})"
        )

    def _kin(self, call: Call) -> list[RecordedCall]:
        """The recorded calls of the same tool, or else the requests that the same line made."""
        named, site = self._calls.named(call.name), call.site.text
        if call.type == "tool" or (named and call.effect == "write"):
            return named
        method = call.name.partition(" ")[0]
        return [
            each for each in self._job.by_site.get(site, ()) if each.call.name.partition(" ")[0] == method
        ]

    def _is_in_place(self, call: Call, entry: RecordedCall) -> bool:
        is_same_turn = (entry.call.task, entry.call.ordinal) == (call.task.path, call.ordinal)
        return is_same_turn and call.task.path not in self._strayed

    def _nearest(self, call: Call, entries: list[RecordedCall]) -> RecordedCall | None:
        """The one that this task made at this turn, or else the most alike from the same line."""
        if own := next((each for each in entries if self._is_in_place(call, each)), None):
            return own
        site = call.site.text
        entries = [each for each in entries if each.call.site == site] or entries
        return max(entries[:_MOST_CANDIDATES], key=lambda each: _likeness(call.args, each), default=None)

    def _lend(self, match: Match, entry: RecordedCall, assumption: str | None) -> None:
        """The copy stands for no recorded write, and prints nothing."""
        match.entry = RecordedCall(entry.call, entry.answers, entry.stop)
        match.entries, match.is_lent = [match.entry], True
        if assumption:
            self._assumptions[match.call] = assumption

    def _give(self, call: Call, answers: Iterator[Answer], events: Iterable[AnswerEvent]) -> None:
        self._faked[call] = answers
        self._borrow_words(events)

    def _borrow_words(self, events: Iterable[AnswerEvent]) -> None:
        self.writes.borrowed.update(
            word for each in events if each.value for word in call_keys.words(each.value)
        )

    def _answer(self, call: Call, way: Way) -> Answer:
        match = self.waiting[call]
        is_first = way is Way.ANSWER and not match.had
        if is_first and call not in self._faked and (write := self._absence(match)):
            self._matcher.took_effect(match)
            self._faked[call], match.entry = as_answers(call, http_reply(404, {"error": "Not Found"})), None
            self._assumptions[call] = f"{call} finds nothing {write} ({call.site})"
        answer = super()._answer(call, way)
        if is_first:
            self._weigh(match)
            if call.type == "file" and answer.error is None:
                self.files.changed(call)
            elif call.effect == "write" and (target := writes.overwritten(call)):
                self.writes.last[target] = call
        return answer

    def _absence(self, match: Match) -> str | None:
        """Why a GET would find nothing: each recorded one came after a PUT, or before a DELETE."""
        call = match.call
        if not (self.has_departed and call.type == "http" and call.name.startswith("GET ")) or match.is_lent:
            return None
        url = codec.to_json(call.args)["url"]
        puts, deletes = (self._job.replacing.get((url, method), 0) for method in ("PUT", "DELETE"))
        begun = self._matcher.begun
        if puts and not begun & puts and all(each.after & puts for each in match.entries):
            return "before the PUT"
        is_deleted = match.writes_done_before & deletes and not any(e.by & deletes for e in match.entries)
        return "after the DELETE" if is_deleted and not begun & puts & ~match.writes_done_before else None

    def _weigh(self, match: Match) -> None:
        """Notes what the answer that a call has just got rests on."""
        call = match.call
        if assumption := self._assumptions.pop(call, None):
            self._matcher.assumed[assumption] = None
        elif match.entry and not match.is_lent:
            standing, write = self._crossings.standing(
                match.entry, match.writes_done_before, self._matcher.begun
            )
            if standing is Standing.ASSUMED and not (
                call_keys.is_bookkeeping(call.name) and call.effect == "write"
            ):
                text = f"{call} gives the same answer on the other side of {call_named(write)} ({call.site})"
                self._matcher.assumed[text] = None
            elif standing is Standing.POSSIBLE and not call_keys.is_bookkeeping(call.name):
                self.doubts[f"what {call} does when it races with {call_named(write)} ({call.site})"] = None


def _as_with_others(call: Call) -> str:
    return f"{call} is answered as with other arguments ({call.site})"


def _answered(entries: Iterable[RecordedCall]) -> list[RecordedCall]:
    """Those that can answer another call: they succeeded, and changed nothing in memory."""
    return [e for e in entries if e.answers and all(a.error is None and a.changes is None for a in e.answers)]


def _likeness(args: Encoded, entry: RecordedCall) -> float:
    one, other = set(call_keys.words(args)), set(call_keys.words(entry.call.args))
    return len(one & other) / max(len(one | other), 1)
