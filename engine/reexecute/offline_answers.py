"""The answers that a rerun gets without the world: recorded, faked or edited."""

from redrive.engine.reexecute.plan import Values
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import Call
from redrive.engine.sources.logged import LoggedAnswers
from redrive.engine.sources.reorder.choices import Option, Way
from redrive.engine.sources.reorder.fakes import Fakes, as_answers
from redrive.engine.sources.reorder.matcher import Match, Matcher, Repeated
from redrive.engine.sources.reorder.pending import Pending
from redrive.engine.sources.reorder.reads import Clocks


class OfflineAnswers(Pending):
    """The waiting calls of a rerun that are not live."""

    _shows_output = True

    def __init__(
        self, run: ActiveRun, matcher: Matcher, logged: LoggedAnswers, clocks: Clocks, fakes: Fakes | None
    ) -> None:
        super().__init__(run, matcher, logged, clocks, fakes)
        self._has_faked_a_write = False
        self._asked_at: dict[Call, float] = {}

    def match(self, call: Call) -> Match:
        try:
            match = self._matcher.match(call)
        except Repeated:
            # One more write to a file changes nothing here, and has nothing to tell.
            named = self._matcher.calls.named(call.name) if call.type == "file" else []
            match = Match(call, [], next((entry for entry in reversed(named) if entry.answers), None))
        self.matches[call] = match
        return match

    def edit(self, call: Call, values: Values) -> None:
        self._faked[call] = as_answers(call, values(call))

    def label(self, call: Call, *, may_fake: bool) -> str:
        """Settles where the answer comes from: "recorded", "faked" or "unanswered"."""
        match = self.matches[call]
        if not match.entry and call.type == "transfer" and call.name.startswith("sending "):
            # It has no answer of its own to give: the request's call follows.
            self.edit(call, lambda call: iter([None]))
            return "recorded"
        # What the recording read was of a world without the faked write.
        is_stale = (
            self._has_faked_a_write and call.effect == "read" and call.type not in ("model", "transfer")
        )
        wants_fake = may_fake and (is_stale or not match.entry)
        if wants_fake and self._fakes and (fake := self._fakes.answers_to(call)):
            self._faked[call], match.entry = fake, None
            self._has_faked_a_write |= call.effect == "write"
            return "faked"
        return "recorded" if match.entry or match.silent else "unanswered"

    def ask(self, call: Call) -> Match:
        self._asked_at[call] = self._clocks.monotonic()
        return super().ask(call)

    def due_at(self, option: Option) -> float:
        """Beside a live call, an answer takes as long as it did."""
        match: Match = option.subject
        if option.way is not Way.ANSWER or (event := match.next) is None or match.entry is None:
            return 0
        before = match.entry.answers[match.had - 1] if match.had else match.entry.call
        return self._asked_at[match.call] + event.time - before.time
