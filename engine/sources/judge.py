"""The verdict on a replay: the first divergence with its suspects, or notes."""

import collections
import shlex
from collections.abc import Iterable, Iterator

from redrive.engine import surroundings
from redrive.engine.divergence import Diverged
from redrive.engine.sources.recording import Recording
from redrive.store.events import Event

_MOST_READS = 5


class Judge:
    def __init__(self, recording: Recording, changed: list[str], ref: str, *, strict: bool) -> None:
        self.changed, self.strict = changed, strict
        self.divergence: Diverged | None = None
        self.notes: list[str] = []
        self.cut_short = False
        self.unmatched: collections.Counter[str] = collections.Counter()
        self._recording, self._ref = recording, ref
        self._deferred: tuple[int, str, object, str, list[str]] | None = None

    def diverge(self, seq: int, task: str, place: object, what: str, details: Iterable[str] = ()) -> Diverged:
        """Only the first divergence counts: the agent may swallow it, and go on to others."""
        if self.divergence is None:
            run = self._recording.id
            lines = [f"Run {run} diverged at event {seq}, in task {task}{f' ({place})' if place else ''}."]
            lines += [f"  {what}", *(f"    {line}" for line in details)]
            if self._deferred:
                lines += [f"  Before that, at event {self._deferred[0]}, the output differed:"]
                lines += [f"    {line}" for line in self._deferred[4]]
            lines += [f"  {line}" for line in self._suspects()]
            self.divergence = Diverged("\n".join(lines), run, seq, task)
        return self.divergence

    def diverge_at(self, event: Event, what: str, details: Iterable[str] = ()) -> Diverged:
        site = event.data.get("site") if event.kind == "call" else None
        return self.diverge(event.seq, event.task, site and f"recorded at {site}", what, details)

    def defer(self, seq: int, task: str, place: object, what: str, details: list[str]) -> None:
        """Notes a divergence that the replay can go on from."""
        self._deferred = seq, task, place, what, details

    def settle(self) -> None:
        deferred, self._deferred = self._deferred, None
        if deferred:
            self.diverge(*deferred)

    def unmatched_reads(self) -> Iterator[str]:
        for what, count in self.unmatched.most_common(_MOST_READS):
            yield f"{what}, {count} times" if count > 1 else what

    def _suspects(self) -> Iterator[str]:
        start = self._recording.start.data
        if self.changed:
            yield f"Changed since the recording: {', '.join(self.changed)}"
        yield from surroundings.differences(start)
        for flaw in self._recording.flaws:
            yield f"Not recorded, at event {flaw.seq}: {flaw.data['text']}"
        for line in self.unmatched_reads():
            yield f"Not in the recording: {line}"
        if self.changed:
            yield f"To see the recorded code run: redrive replay {self._ref} --as-recorded"
        elif not self._recording.flaws:
            yield "No source file has changed. Usual causes: a tool changed memory that the agent reads;"
            yield "a file or a warm cache was read outside a tool or redrive.value; a set of objects was used."


def quoted(ref: str, store: str | None) -> str:
    """How to name a run on a command line."""
    return shlex.quote(ref) + (f" --store {shlex.quote(store)}" if store else "")
