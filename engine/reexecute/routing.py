"""Where each call of a rerun gets its answer: from the recording, a fake, an edit or the world."""

import collections
import fnmatch
import re
import shlex
from collections.abc import Mapping
from typing import Any

from redrive.engine.child_inputs.changes import InputChanges
from redrive.engine.events.effects import starts_process
from redrive.engine.logs.history import over_http
from redrive.engine.program.replay_setup import ReplaySetup
from redrive.engine.reexecute.live_bodies import UnknownSecrets
from redrive.engine.reexecute.plan import CAN_BE_LIVE, RerunPlan, Values, matches, process_of
from redrive.engine.reexecute.stale_files import (
    EditedTools,
    Scripts,
    WrittenFiles,
    why_not_live,
    why_outdated,
)
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import Call
from redrive.engine.run.divergence import brief
from redrive.engine.sources.logged import LoggedAnswers
from redrive.engine.sources.reorder.arguments import LooselyMatchedCalls
from redrive.engine.sources.reorder.choices import Option, Way
from redrive.engine.sources.reorder.fakes import Fakes, as_answers
from redrive.engine.sources.reorder.matcher import Match, Matcher, Repeated
from redrive.engine.sources.reorder.pending import Pending
from redrive.engine.sources.reorder.reads import Clocks
from redrive.engine.sources.reorder.recorded_calls import RecordedCall
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.events import CallEvent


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
        return "recorded" if match.entry or match.cut_off else "unanswered"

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


class CallRouter:
    """Labels each call as recorded, live, faked, edited or unanswered, and keeps what the report needs."""

    def __init__(
        self,
        run: ActiveRun,
        setup: ReplaySetup,
        calls: LooselyMatchedCalls,
        plan: RerunPlan,
        offline: OfflineAnswers,
    ) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        # The first call that nothing answers.
        self.lacking: str | None = None
        self.has_departed = False
        self.changed_on_wire = 0
        self.unused_edits = dict(plan.edits)
        self.written = WrittenFiles((entry.call for entry in calls.writes), plan.ignore)
        self._changes, self._tools = InputChanges(setup.recording, setup.folder), EditedTools(setup)
        self._scripts = Scripts(self._changes, (entry.call for entry in calls.writes), self.written, plan)
        # The names of the calls that have really started a process.
        self.live_processes: set[str] = set()
        # The type, name and effect of each call, recorded or made now.
        self._kinds = {(e.call.type, e.call.name, e.call.effect) for e in calls.by_seq.values()}
        self.unknown_secrets = UnknownSecrets(run.secrets)
        # Why calls that the user may take to be live were not. A dict, as an ordered set.
        self.not_sent: dict[str, None] = {}
        self.has_held_a_model = False
        # Why the last call could not have the answer that fits it.
        self._outdated: str | None = None
        self._run, self._calls, self._plan, self._offline = run, calls, plan, offline

    def route(self, call: Call, data: Mapping[str, Any]) -> dict[str, Any]:
        """Settles whether a call is live, and gives more fields for its event."""
        own = self._calls.in_place_of(call)
        self._kinds.add((call.type, call.name, call.effect))
        label = "unanswered" if self.lacking else self._label(call, own)
        self.written.notice(call)
        self._scripts.notice(call)
        if label == "live" and (why := self.unknown_secrets.objection(call, data)):
            raise RedriveError(f"{why}, or give --models recorded." if call.type == "model" else f"{why}.")
        call.is_live = label == "live"
        self.counts[label] += 1
        self.has_departed |= label != "recorded"
        if label == "unanswered":
            self._offline.matches.pop(call, None)
            self.lacking = (
                self.lacking or f"{call} with {brief(call.args)} at {call.site}{self._why(call, own)}"
            )
        return {"label": label} | (self._on_wire(call) if call.is_live else {})

    def route_inner(self, call: Call) -> dict[str, Any]:
        """`route`, for a call that a live body makes, on whatever thread."""
        if not call.is_live or self._plan.allows_inside(call):
            return {}
        call.is_live = False
        self.counts["unanswered"] += 1
        self.lacking = (
            self.lacking or f"the write {call}, which the live {call.outermost} makes at {call.site}"
        )
        self._note_not_sent(call, f"it {call.also_does or 'is a write'}", "--live-write")
        return {"label": "unanswered"}

    def _note_not_sent(self, call: Call, why: str, option: str) -> None:
        what = "was not sent, so no model was asked" if call.type == "model" else "was not made"
        self.not_sent[f"{call.name} {what}: {why}. To make it for real, give {option} {_glob_for(call)}"] = (
            None
        )

    def _why(self, call: Call, own: RecordedCall | None) -> str:
        if self._outdated:
            return self._outdated
        entry, fields = self._calls.nearest(call.name, call.args, own)
        if entry is None:
            return ""
        if not fields:
            return f"\n  Event {entry.call.seq} has these arguments, but no answer to give again."
        return "\n    ".join([f"\n  The nearest recorded call, at event {entry.call.seq}, differs:", *fields])

    def idle_options(self) -> list[str]:
        """Each `--live` and `--live-write` that names no call which it could make live."""
        names = [
            (name, effect) for type, name, effect in self._kinds if type in CAN_BE_LIVE and type != "process"
        ]
        processes = [name for type, name, _ in self._kinds if type == "process"]
        return [
            f"{option} {shlex.quote(glob)} matches no {what} of a tool, a model or HTTP."
            for option, what, globs in (
                ("--live", "read", self._plan.live),
                ("--live-write", "call", self._plan.live_writes),
            )
            for glob in globs
            if not any(matches(name, [glob]) and what in ("call", effect) for name, effect in names)
            and not (what == "call" and glob.startswith("process") and fnmatch.filter(processes, glob))
        ]

    def _label(self, call: Call, own: RecordedCall | None) -> str:
        plan, offline = self._plan, self._offline
        is_replayed = own is not None and self._is_replayed(call, own)
        is_edited = own is not None and own.call.seq in self.unused_edits
        if not (is_replayed or is_edited):
            is_follow_up = call.type == "process" and not starts_process(call.type, call.name)
            if process_of(call.name) in self.live_processes if is_follow_up else plan.is_live(call):
                return self._live(call, own)
            if call.also_does and plan.live_models:
                self.has_held_a_model = True
                self._note_not_sent(call, f"it {call.also_does}", "--live-write")
            elif call.is_guess and call.type in CAN_BE_LIVE and matches(call.name, plan.live):
                self._note_not_sent(call, "it is not known to change nothing", "--live")
        match = offline.match(call)
        for each in (own, match.entry):
            if each and (values := self.unused_edits.pop(each.call.seq, None)):
                offline.edit(call, values)
                return "edited"
        label = offline.label(call, may_fake=not is_replayed)
        if label != "recorded" or is_replayed or match.entry is None:
            return label
        if why := self._why_outdated(call, match.entry.call):
            match.entry = match.cut_off = None
            label = offline.label(call, may_fake=True)
            self._outdated = why if label == "unanswered" else None
        elif call.type in ("tool", "model") and (files := self._tools.files_of(call.name)):
            text = f"{call} gives the same answer, though its code has changed in {', '.join(files)}"
            self.written.assumed[f"{text}. To run it, give {_option_for(call)}"] = None
        return label

    def _why_outdated(self, call: Call, recorded: CallEvent) -> str | None:
        is_start = self._changes.starts_process(recorded)
        if files := self.written.outdating_call(call, recorded, starts_process=is_start):
            return why_outdated(files)
        if not (is_start and (why := self._scripts.why_outdated(call, recorded))):
            return None
        if call.type == "mcp":
            return f"{why}\n  Neither --live nor --live-write starts an MCP server, so record again."
        return f"{why}\n  To run it for real: {_option_for(call)}"

    def _live(self, call: Call, own: RecordedCall | None) -> str:
        """Makes a call live, unless its process would run an old copy of what the agent has written."""
        recorded = own.call if own else None
        is_start = starts_process(call.type, call.name)
        if is_start or (recorded and self._changes.starts_process(recorded)):
            missing = self._scripts.missing_on_disk(recorded) if recorded else []
            if files := self.written.differing_before(recorded) or missing:
                self._outdated = why_not_live(files)
                return "unanswered"
        if is_start:
            self.live_processes.add(call.name)
        return "live"

    def _is_replayed(self, call: Call, own: RecordedCall) -> bool:
        """Whether a call belongs to a fork's prefix.

        A read that is still unanswered at the fork's point may be made anew. A write has been made.
        """
        first = own.answers[0] if own.answers else own.stop
        begun = own.call if "write" in (call.effect, own.call.effect) else first
        return begun is not None and begun.seq < self._plan.at

    def _on_wire(self, call: Call) -> dict[str, Any]:
        if not (self._plan.on_wire and call.type == "model" and over_http(call.type, call.name)):
            return {}
        args = codec.decode(self._run.secrets.refill(call.args))
        call.sent = self._plan.on_wire(args["url"], args["body"])
        if call.sent is None:
            return {}
        self.changed_on_wire += 1
        return {"sent": self._run.loggable(args | dict(zip(("url", "body"), call.sent, strict=True)))}


def _glob_for(call: Call) -> str:
    return shlex.quote(re.sub(r"[*?[]", r"[\g<0>]", call.name))


def _option_for(call: Call) -> str:
    return f"{'--live-write' if call.effect == 'write' else '--live'} {_glob_for(call)}"
