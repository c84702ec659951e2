"""Whether a fork keeps to the part that it replays."""

from redrive.engine.reexecute.arguments import LooselyMatchedCalls
from redrive.engine.run.calls import Call
from redrive.engine.run.divergence import Diverged, brief, changed_fields
from redrive.engine.sources.reorder.choices import Option
from redrive.engine.sources.reorder.recorded_calls import RecordedCall
from redrive.engine.sources.replay.verdict_builder import VerdictBuilder


class Prefix:
    """The events before a fork's point. Each check gives the divergence, or None."""

    def __init__(self, book: LooselyMatchedCalls, at: int, judge: VerdictBuilder) -> None:
        self._book, self._judge = book, judge
        self._admissions = [event for event in book.admissions if event.seq < at]
        self._unmade = {seq: entry.call for seq, entry in book.by_seq.items() if seq < at}
        self._next = 0

    def is_ahead(self) -> bool:
        return self._next < len(self._admissions)

    def called(self, call: Call, own: RecordedCall | None) -> Diverged | None:
        diverge, path = self._judge.diverge, call.task.path
        if own and self._unmade.pop(own.call.seq, None):
            if own in self._book.asking(call.name, call.args, is_write=call.effect == "write"):
                return None
            changes = changed_fields(own.call.data["args"], call.args, self._book.alike)
            return diverge(own.call.seq, path, call.site, f"{call} was called with other arguments:", changes)
        if not self.is_ahead():
            return None
        what = f"{call} is an extra call: the recording does not have it before the fork's point."
        return diverge(
            self._admissions[self._next].seq, path, call.site, what, [f"arguments: {brief(call.args)}"]
        )

    def admitted(self, option: Option | None) -> Diverged | None:
        if not self.is_ahead():
            return self._missing()
        event = self._admissions[self._next]
        if option and option.rank == event.seq:
            self._next += 1
            return None
        what = f"The recording has a {event.kind} for this task here, which the agent is not waiting for."
        return self._missing(event.seq) or self._judge.diverge_at(event, what)

    def ended(self) -> Diverged | None:
        return self.admitted(None)

    def _missing(self, before: float = float("inf")) -> Diverged | None:
        call = next((each for each in self._unmade.values() if each.seq < before), None)
        if call is None:
            return None
        return self._judge.diverge_at(call, f"{call.data['name']} is missing: the recording calls it here.")
