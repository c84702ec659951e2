"""Collects what goes wrong in a replay, and words the report: the first divergence, or what is unchecked."""

import collections
import contextlib
import filecmp
import itertools
import os
import re
import shlex
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping

import attrs

from redrive.engine.guard import client, notices
from redrive.engine.logs.recording import Recording
from redrive.engine.program import process_state
from redrive.engine.run.divergence import Alike, Diverged
from redrive.engine.run.sites import NOWHERE
from redrive.engine.secrets.placeholders import PLACEHOLDER
from redrive.engine.sources.replay import addresses
from redrive.engine.sources.replay.transcript import Mismatch
from redrive.scheduler.origins import short_path, users_lines
from redrive.scheduler.patching import registry
from redrive.store.disk.folders import RUNS
from redrive.store.events import CallEvent, Event, FunctionEntry

_OWN_FRAME = re.compile(
    r'(?m)^[ |]*File "[^"\n]*/redrive/(?:engine|adapters|scheduler)/[^"\n]*", line \d+, in .*\n'
    r"(?:(?: *\|)? {4,}[^ |].*\n)*"
)
_NATIVE_CLOCK = re.compile(r"\b(?:Future|Past)Date(?:time)?\b")
FIX = "open it with Python and hand the library that file, or read it in a function marked @redrive.tool"
_MOST_READS = 5


class VerdictBuilder:
    """The findings of one replay so far. `changed` lists the source files that differ from the recorded."""

    def __init__(self, recording: Recording, changed: list[str], ref: str, *, strict: bool) -> None:
        self.changed, self.strict = changed, strict
        self.divergence: Diverged | None = None
        self.moved = MovedPaths(recording.alike)
        self.cut_short = self.has_ended = False
        # Whether `ref` names this run, and not one that follows it.
        self.can_fork = True
        # The call at which a log that was cut short had no more to say.
        self.past_the_end = ""
        self.unlogged = dict.fromkeys(recording.unlogged)
        self._unchecked = dict.fromkeys(recording.unchecked)
        self._read_after: dict[str, float] = {}
        self._native_reads: NativeReads | None = None
        self._time, self._notices = recording.start.time, 0
        # Where the agent is re-driven.
        self.folder: str = recording.start.folder
        self.unmatched: collections.Counter[str] = collections.Counter()
        self._recording, self._ref = recording, ref
        self._output: tuple[int, str, Mismatch] | None = None

    def alike(self, recorded: str, now: str) -> bool:
        """Whether two texts are equal but for secrets, the project's folder and objects' addresses."""
        if self.moved.alike(recorded, now):
            return True
        return "0x" in now and self.moved.alike(recorded, addresses.as_recorded(recorded, now))

    def unchecked(self, text: str) -> None:
        """Says that something could not be compared. The replay goes on, and does not pass."""
        self._unchecked[text] = None

    def diverge(
        self,
        seq: int,
        task: str,
        place: object,
        what: str,
        details: Iterable[str] = (),
        *,
        is_explained: bool = False,
    ) -> Diverged:
        """Only the first divergence counts: the agent may swallow it, and go on to others."""
        if self.divergence is None:
            run = self._recording.id
            where = f" ({place})" if place and place is not NOWHERE else ""
            lines = [f"Run {run} diverged at event {seq}, in task {task}{where}."]
            lines += [f"  {what}", *(f"    {line}" for line in details)]
            if (
                self._recording.startups
                and isinstance(error := sys.exception(), Exception)
                and error.__traceback__
            ):
                # A web framework catches it, and goes on to make an error page.
                [line] = users_lines(traceback.walk_tb(error.__traceback__))[-1:]
                lines.append(f"  It was handling a {type(error).__name__}, from {line}.")
            if any(map(PLACEHOLDER.search, lines)):
                lines.append(
                    "  A __secret_…__ stands for text that was taken for a credential: see docs/secrets.md"
                )
            if unchecked := sorted(self._recording.register.unchecked):
                lines.append(
                    f"  The agent was edited, and {unchecked[0].decode()} was recorded by another user or "
                    "release, so it cannot be compared. Record the run again here."
                )
            lines += [f"  {line}" for line in (*self.output_notes(), *self._suspects(seq, is_explained))]
            if self.changed and self.can_fork:
                lines.append(f"  To go on from here with the new code: redrive fork {self._ref} --at {seq}")
            self.divergence = Diverged("\n".join(lines), run, seq, task)
        return self.divergence

    def diverge_at(
        self,
        event: Event,
        what: str,
        details: Iterable[str] = (),
        place: str = "",
        *,
        is_explained: bool = False,
    ) -> Diverged:
        """`place` is today's line, where there is one."""
        site = event.site if isinstance(event, CallEvent) else None
        where = place or (site and f"recorded at {site}")
        return self.diverge(event.seq, event.task, where, what, details, is_explained=is_explained)

    def output_differs(self, seq: int, task: str, mismatch: Mismatch) -> None:
        """Notes other output. It is no divergence yet: a changed call often follows, and tells more."""
        self._output = self._output or (seq, task, mismatch)

    def output_notes(self) -> Iterator[str]:
        if self._output:
            seq, _, mismatch = self._output
            yield f"The {mismatch.verb} output differs from event {seq} on: {mismatch}"

    def settle(self) -> None:
        """Makes a divergence of other output or of a changed file, if none has come to explain it."""
        if self._output and (self.strict or not self.changed):
            (seq, task, mismatch), self._output = self._output, None
            self.diverge(
                seq, task, mismatch.site, f"The agent {mismatch.verb} other output:", [str(mismatch)]
            )
        if self.native_reads().changed:
            self.diverge(
                len(self._recording.log) - 1, "main", "", "The agent read what the recording does not have."
            )

    def conclude(self, stopped_by: BaseException | None = None) -> None:
        """A replay passes only if it came to the end of its log, and could check all that it met."""
        self.settle()
        recording = self._recording
        if recording.flaws:
            self.diverge_at(recording.flaws[0], "Part of this run was not recorded.")
        if not (self.has_ended or self.cut_short):
            why = f": {stopped_by}" if stopped_by and str(stopped_by) else ""
            self.unchecked(f"the agent was stopped before the end of the log{why}")
        if self.divergence:
            return
        lines = [f"Not checked: {text}" for text in self._unchecked]
        if lines := [*lines, *filter(None, [self.native_reads().note])]:
            lines += [f"Changed since the recording: {', '.join(self.changed)}"] * bool(self.changed)
            head = f"Run {recording.id} was replayed as far as it goes, but only part of it could be checked."
            report = "\n  ".join([head, *lines, *self.output_notes(), *notices.for_verdict()])
            self.divergence = Diverged(report, recording.id, len(recording.log) - 1, "main")

    def reach(self, event: Event) -> None:
        """Notes that the agent has come to `event`: what native code has read by now, it read before that."""
        if client.mailbox[client.HAS_NOTICES] or len(notices.kept) != self._notices:
            self._note_native_reads()
        self._time = event.time

    def _note_native_reads(self) -> None:
        for path in notices.native_reads():
            if path not in self._read_after:
                self._read_after[path], self._native_reads = self._time, None
        self._notices = len(notices.kept)

    def native_reads(self) -> "NativeReads":
        self._note_native_reads()
        self._native_reads = self._native_reads or judge_reads(self._recording, self.folder, self._read_after)
        return self._native_reads

    def unmatched_reads(self) -> Iterator[str]:
        for what, count in self.unmatched.most_common(_MOST_READS):
            yield f"{what}, {count} times" if count > 1 else what

    def _suspects(self, seq: int, is_explained: bool) -> Iterator[str]:
        if self.changed:
            yield f"Changed since the recording: {', '.join(self.changed)}"
        first = next(iter(self._recording.startups), self._recording)
        yield from (surrounding := list(process_state.differences(first.start)))
        for misfit in [each for each in registry.misfits.copy().values() if each.falls_back]:
            yield f"{misfit}, and so cannot follow a run that its adapter recorded"
        if early := sorted(self._recording.imports.too_late):
            yield (
                "Imported before this replay began, and so without the clocks, entropy and variables "
                f"that it read when recorded: {notices.listed(early)}"
            )
        for flaw in self._recording.flaws:
            yield f"Not recorded, at event {flaw.seq}: {flaw.text}"
        yield from (f"When recorded, {text}" for text in self._recording.memory)
        yield from (f"Not checked: {text}" for text in self._unchecked)
        for line in self.unmatched_reads():
            yield f"Not in the recording: {line}"
        guarded = [*filter(None, [self.native_reads().note]), *notices.in_words(notices.collect())]
        yield from guarded
        if self.changed:
            yield f"To see the recorded code run: {self._recording.as_recorded(self._ref)}"
        elif not (
            is_explained or self._recording.flaws or self._recording.memory or self._unchecked or guarded
        ):
            yield f"No source file has changed. {'Other' if surrounding else 'The'} usual causes:"
            yield from (f"  {cause}" for cause in self._usual_causes(seq))
        yield from notices.of_what_is_unguarded()

    def _usual_causes(self, seq: int) -> Iterator[str]:
        """The usual causes of a divergence, less those that cannot apply."""
        before = itertools.takewhile(lambda event: event.seq < seq, self._recording.events())
        if any(isinstance(event, CallEvent) and event.type in ("tool", "model") for event in before):
            yield "a tool changed memory that the agent reads (return the change instead)"
        if isinstance(entry := self._recording.start.entry, FunctionEntry) and entry.hosted:
            yield "another request changed memory that this one reads (use a tool or redrive.value)"
        elif isinstance(entry, FunctionEntry):
            yield "a warm cache, or a file opened before the run, was read (use a tool or redrive.value)"
        if self._recording.fingerprints:
            yield "the agent measured, sliced or parsed a text with a hidden credential (do that in a tool)"
        kept = (source["text"] for source in self._recording.sources.values())
        if name := next(filter(None, map(_NATIVE_CLOCK.search, kept)), None):
            yield f"pydantic's {name[0]} read today's clock, as in a model that was built before the replay"
        # The guard names the files that native code reads.
        what = "the clock or randomness" if client.is_supervised else "a file, the clock or randomness"
        yield f"native code read {what} (use a tool or redrive.value)"
        yield "the agent used an id(), or looped over a set of objects that was made elsewhere (sort them)"


class MovedPaths:
    """Compares texts for a run that may be replayed in another checkout, and so has another path."""

    def __init__(self, alike: Alike) -> None:
        self._alike = alike
        # Today's, and the recording's.
        self.folders = ["/", "/"]
        # Set once the move has excused a difference.
        self.note: str | None = None

    def alike(self, recorded: str, now: str) -> bool:
        """Equal but for secrets, redrive's own frames, and today's folder in the recording's place."""
        if self._alike(recorded, now):
            return True
        # A traceback's frames in redrive itself differ from one release to the next.
        recorded, now = _OWN_FRAME.sub("", recorded), _OWN_FRAME.sub("", now)
        if self._alike(recorded, now):
            return True
        folders = self.folders
        if folders[0] == folders[-1] or "/" in folders:
            return False
        either = "|".join(map(re.escape, sorted(folders, key=len, reverse=True)))
        if not self._alike(*(re.sub(rf"(?:{either})(?![\w-])", "\0", text) for text in (recorded, now))):
            return False
        self.note = f"The agent has {folders[0]} where the recording has its own folder, {folders[-1]}."
        return True


@attrs.frozen
class NativeReads:
    """Files that native code read in a replay. The log lacks them, so only their times vouch for them."""

    changed: list[str]
    # These may be as they were, as on another machine, or may not.
    unchecked: list[str]

    @property
    def note(self) -> str | None:
        if not (files := self.changed + self.unchecked):
            return None
        state = "changed since the recording" if self.changed else "may have changed since the recording"
        return (
            f"{notices.NATIVE_READ}so not in the log, and {state}: {notices.listed(files)}. To log it, {FIX}."
        )


def judge_reads(
    recording: Recording, folder: str, read_after: Mapping[str, float] | None = None
) -> NativeReads:
    """`read_after` has, for each file, the time of the last event before the agent read it."""
    found, home = NativeReads([], []), recording.start.folder
    # A bundle may come from another machine, which had other files in a folder of the same name.
    is_here = not recording.log.imported or os.path.isdir(os.path.join(home, ".redrive", RUNS, recording.id))
    if read_after is None:
        read_after = dict.fromkeys(notices.native_reads(), recording.start.time)
    for path, moment in read_after.items():
        inner = os.path.relpath(path, folder)
        original = path if inner.startswith(os.pardir) else os.path.join(home, inner)
        try:
            changed_at = os.stat(original).st_ctime
        except OSError:
            found.unchecked.append(short_path(path))
            continue
        if is_here and changed_at <= moment:
            if not _is_same(original, path):
                found.changed.append(short_path(path))
        elif folder == home and changed_at > recording.log.last.time:
            found.changed.append(short_path(path))
        else:
            found.unchecked.append(short_path(path))
    return found


def _is_same(original: str, path: str) -> bool:
    # The guard would take reading the original for the agent's own.
    notices.read_by_python.update({original} - {path})
    with contextlib.suppress(OSError):
        return original == path or filecmp.cmp(original, path, shallow=False)
    return False


def quoted(ref: str, store: str | None) -> str:
    """How to name a run on a command line."""
    return shlex.quote(ref) + (f" --store {shlex.quote(store)}" if store else "")
