"""The first source of a fork: the recording up to the fork's point, from which the agent may not stray."""

import collections
from collections.abc import Mapping
from typing import Any

from redrive.engine.reexecute.rerun_source import Rerun
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import Call
from redrive.engine.run.divergence import Diverged, brief, changed_fields
from redrive.engine.run.reads import Read
from redrive.engine.run.source import Admission, Route
from redrive.engine.sources.handover import Forwarding
from redrive.engine.sources.reorder.choices import Option
from redrive.engine.sources.replay.verdict_builder import VerdictBuilder


class Prefix(Forwarding):
    """Holds the agent to the calls and admissions before event `at`, and hands over once it has had them all.

    It is no strict `Replay`: calls match as in a rerun, so `--ignore` applies, and output is not compared.
    The answers come through `rerun`, which logs them anew and must know which have been used.
    """

    switches = None

    def __init__(self, rerun: Rerun, at: int, verdict_builder: VerdictBuilder) -> None:
        self._rerun, self._calls, self._verdict_builder = rerun, rerun.calls, verdict_builder
        self._admissions = collections.deque(event for event in self._calls.admissions if event.seq < at)
        self._unmade = {seq: entry.call for seq, entry in self._calls.by_seq.items() if seq < at}
        rerun.is_replaying = bool(self._admissions)

    @property
    def _other(self) -> Rerun:
        return self._rerun

    @property
    def has_handed_over(self) -> bool:
        return not (self._admissions or self._unmade)

    def hands_over(self, wanted: Call | Read | None) -> bool:
        return self.has_handed_over

    def attach(self, run: ActiveRun) -> None:
        self._run = run

    def route(self, call: Call, data: Mapping[str, Any]) -> Route[Call]:
        if not call.inner and (divergence := self._rerun.guarded(self._check_call, call)):
            self._rerun.end(divergence)
            self._run.raise_if_stopped()
        return self._rerun.route(call, data)

    def read(self, request: Read) -> Answer:
        return self._rerun.read(request)

    def next_admission(self, busy: bool) -> Admission | None:
        return self._rerun.next_admission(busy, self._allows)

    def ended(self, data: Mapping[str, Any], error: BaseException | None) -> None:
        if self._rerun.stop is None:
            self._rerun.stop = self._check_admission(None)
        super().ended(data, error)

    def _allows(self, option: Option | None) -> bool:
        if divergence := self._check_admission(option):
            self._rerun.end(divergence)
        return divergence is None

    def _check_call(self, call: Call) -> Diverged | None:
        diverge, path, own = self._verdict_builder.diverge, call.task.path, self._calls.in_place_of(call)
        if own and self._unmade.pop(own.call.seq, None):
            if own in self._calls.asking(call.name, call.args, is_write=call.effect == "write"):
                return None
            changes = changed_fields(own.call.args, call.args, self._calls.alike)
            return diverge(own.call.seq, path, call.site, f"{call} was called with other arguments:", changes)
        if not self._admissions:
            return None
        what = f"{call} is an extra call: the recording does not have it before the fork's point."
        return diverge(self._admissions[0].seq, path, call.site, what, [f"arguments: {brief(call.args)}"])

    def _check_admission(self, option: Option | None) -> Diverged | None:
        if not self._admissions:
            return self._missing_call()
        event = self._admissions[0]
        if option and option.rank == event.seq:
            self._admissions.popleft()
            self._rerun.is_replaying = bool(self._admissions)
            return None
        what = f"The recording has a {event.kind} for this task here, which the agent is not waiting for."
        return self._missing_call(event.seq) or self._verdict_builder.diverge_at(event, what)

    def _missing_call(self, before: float = float("inf")) -> Diverged | None:
        call = next((each for each in self._unmade.values() if each.seq < before), None)
        if call is None:
            return None
        return self._verdict_builder.diverge_at(call, f"{call.name} is missing: the recording calls it here.")
