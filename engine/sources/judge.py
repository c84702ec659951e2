"""The verdict on a replay: the first divergence with its suspects, or notes."""

import collections
import shlex
from collections.abc import Iterable, Iterator

from redrive.engine import surroundings
from redrive.engine.divergence import Diverged
from redrive.engine.guard import notices
from redrive.engine.native_reads import NativeReads, judge_reads
from redrive.engine.secrets.placeholders import PLACEHOLDER
from redrive.engine.sites import NOWHERE
from redrive.engine.sources.moved import Moved
from redrive.engine.sources.recording import Recording
from redrive.engine.sources.transcript import Mismatch
from redrive.store.events import Event

_MOST_READS = 5
_USUAL_CAUSES = (
    "a tool changed memory that the agent reads (return the change instead)",
    "a warm cache, or a file opened before the run or by native code, was read (use a tool or redrive.value)",
    "the agent looped over a set of its own objects (sort them)",
)


class Judge:
    def __init__(self, recording: Recording, changed: list[str], ref: str, *, strict: bool) -> None:
        self.changed, self.strict = changed, strict
        self.divergence: Diverged | None = None
        self.cut_short = False
        self.moved = Moved(recording.alike)
        # Where the agent is re-driven.
        self.folder: str = recording.start.data["folder"]
        self.unmatched: collections.Counter[str] = collections.Counter()
        self._recording, self._ref = recording, ref
        self._output: tuple[int, str, Mismatch] | None = None

    def diverge(self, seq: int, task: str, place: object, what: str, details: Iterable[str] = ()) -> Diverged:
        """Only the first divergence counts: the agent may swallow it, and go on to others."""
        if self.divergence is None:
            run = self._recording.id
            where = f" ({place})" if place and place is not NOWHERE else ""
            lines = [f"Run {run} diverged at event {seq}, in task {task}{where}."]
            lines += [f"  {what}", *(f"    {line}" for line in details)]
            if any(map(PLACEHOLDER.search, lines)):
                lines.append(
                    "  A __secret_…__ stands for text that was taken for a credential: see docs/secrets.md"
                )
            if unchecked := sorted(self._recording.register.unchecked):
                lines.append(
                    f"  The agent was edited, and {unchecked[0].decode()} was recorded by another user or "
                    "release, so it cannot be compared. Record the run again here."
                )
            lines += [f"  {line}" for line in (*self.output_notes(), *self._suspects())]
            if self.changed:
                lines.append(f"  To go on from here with the new code: redrive fork {self._ref} --at {seq}")
            self.divergence = Diverged("\n".join(lines), run, seq, task)
        return self.divergence

    def diverge_at(self, event: Event, what: str, details: Iterable[str] = (), place: str = "") -> Diverged:
        """`place` is today's line, where there is one."""
        site = event.data["site"] if event.kind == "call" else None
        return self.diverge(event.seq, event.task, place or (site and f"recorded at {site}"), what, details)

    def output_differs(self, seq: int, task: str, mismatch: Mismatch) -> None:
        """No divergence yet: a changed call often follows, and tells more."""
        self._output = self._output or (seq, task, mismatch)

    def output_notes(self) -> Iterator[str]:
        if self._output:
            seq, _, mismatch = self._output
            yield f"The {mismatch.verb} output differs from event {seq} on: {mismatch}"

    def settle(self) -> None:
        if self._output and (self.strict or not self.changed):
            (seq, task, mismatch), self._output = self._output, None
            self.diverge(
                seq, task, mismatch.site, f"The agent {mismatch.verb} other output:", [str(mismatch)]
            )
        reads = self.native_reads()
        if reads.changed or (self.strict and reads.unchecked):
            self.diverge(
                len(self._recording.log) - 1, "main", "", "The agent read what the recording does not have."
            )

    def native_reads(self) -> NativeReads:
        return judge_reads(self._recording, self.folder)

    def unmatched_reads(self) -> Iterator[str]:
        for what, count in self.unmatched.most_common(_MOST_READS):
            yield f"{what}, {count} times" if count > 1 else what

    def _suspects(self) -> Iterator[str]:
        start = self._recording.start.data
        if self.changed:
            yield f"Changed since the recording: {', '.join(self.changed)}"
        yield from (surrounding := list(surroundings.differences(start)))
        for flaw in self._recording.flaws:
            yield f"Not recorded, at event {flaw.seq}: {flaw.data['text']}"
        yield from (f"When recorded, {text}" for text in self._recording.memory)
        for line in self.unmatched_reads():
            yield f"Not in the recording: {line}"
        guarded = [*filter(None, [self.native_reads().note]), *notices.in_words(notices.collect())]
        yield from guarded
        if self.changed:
            yield f"To see the recorded code run: {self._recording.as_recorded(self._ref)}"
        elif not (self._recording.flaws or self._recording.memory or guarded):
            yield f"No source file has changed. {'Other' if surrounding else 'The'} usual causes:"
            yield from (f"  {cause}" for cause in _USUAL_CAUSES)
        yield from notices.of_what_is_unguarded()


def quoted(ref: str, store: str | None) -> str:
    """How to name a run on a command line."""
    return shlex.quote(ref) + (f" --store {shlex.quote(store)}" if store else "")
