"""A log, and what a replay needs to know of the whole of it before it starts."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

from redrive.engine.events import effects, file_events, revisions, validation
from redrive.engine.events.overstays import Overstays
from redrive.engine.logs.history import exchanges
from redrive.engine.logs.http_heads import Responses
from redrive.engine.run import file_marks
from redrive.engine.run.project import Kept
from redrive.engine.run.sites import Site
from redrive.engine.secrets import comparing
from redrive.engine.secrets.register import Register
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.events import Event
from redrive.store.log import Log

# MERGED: What lies far ahead in a log, so that a long window need not be read to its end to find that out.

_ADMISSIONS = ("chunk", "result", "timer", "wake")


def is_admission(event: Event) -> bool:
    return event.kind in _ADMISSIONS and "at_once" not in event.data and "inner" not in event.data


class Lookahead:
    """Is shown every event, in order."""

    # Events that are read at a time, and beyond which an admission counts as far.
    ahead = 1000

    def __init__(self) -> None:
        self.last_choice = -1
        self.last_read: dict[str, int] = {}
        # By the admission before each. None stands for the place where the log is cut.
        self._far: dict[int, Event | None] = {}
        self._latest = -1

    def note(self, event: Event) -> None:
        if (is_cut := "stopped" in event.data) or event.kind == "end" or is_admission(event):
            if event.seq - self._latest > self.ahead:
                self._far[self._latest] = None if is_cut else event
            self._latest = event.seq
        elif event.kind == "read":
            self.last_read[event.data["source"]] = event.seq
        elif event.kind == "choice":
            self.last_choice = event.seq

    def is_far(self, after: int) -> bool:
        """Whether `following` knows what comes after the admission with this number."""
        return after in self._far or after == self._latest

    def following(self, after: int) -> Event | None:
        return self._far.get(after)


# Bytes. The events of a log no longer than this are kept, so that it is unpacked only once.
_SHORT = 2 << 20


class Recording:
    def __init__(self, log: Log) -> None:
        self.log, self.id, self.start = log, log.id, log.start
        if "redacted" in log.start.data:
            raise RedriveError(
                f"Run {log.id} is a redacted export, which lacks the answers that the agent needs. "
                "It can be shown and verified; to re-drive it, use the original."
            )
        self.sources: dict[str, Kept] = {}
        # A setting holds for the whole run, so a cold process may ask before a warm one did.
        self.settings: dict[str, Event] = {}
        self.flaws: list[Event] = []
        self.memory: list[str] = []
        # What a replay should check and cannot, and what it is known not to check.
        self.unchecked: list[str] = [] if log.gap is None else [f"the recording has a gap: {log.gap}"]
        self.unlogged: list[str] = []
        self.deadlock: str | None = None
        self.resumes: list[Event] = []
        self.signals: list[Event] = []
        self.waits: set[tuple[str, str, str, int]] = set()
        self._switches: set[tuple[Any, ...]] = set()
        self.file_decisions: file_marks.Decisions = {}
        self.written_files: set[str] = set()
        # The result of the last write that was really made, other than to a file.
        self.last_write: Event | None = None
        # The calls that started a process, by number, and the marks that say which files those may have read.
        self.process_starts: dict[int, Event] = {}
        self.inputs: list[Event] = []
        self.outlook = Lookahead()
        self.responses = Responses(
            self.events, has_old_rules=log.start.data.get("capture_rules", 1) in (1, 2)
        )
        self.register = Register()
        self.fingerprints: dict[str, str] = {}
        # The fields of the agent's events over which a secret was spelled out, and True for plain text.
        self.split_fields: set[str | bool] = set()
        self.has_emptied = False
        self._last_file_read = 0
        unfinished: dict[int, Event] = {}
        self._revisions: dict[int, Event] = {}
        short: list[int] = []
        overstays = Overstays()
        self._held = list(validation.checked(log)) if log.size <= _SHORT else None
        for event in self._held or validation.checked(log):
            data = event.data
            self.outlook.note(event)
            self.responses.note(event)
            if "fingerprints" in data:
                self.fingerprints |= data["fingerprints"]
            self.has_emptied |= "emptied" in data
            if "split" in data:
                self.split_fields.add(data["split"])
            # Only whole lines of output are compared.
            if "short" in data and data.get("type") != "output":
                short.append(event.seq)
            if event.kind == "call" and data["type"] == "file":
                self.written_files.update(file_events.changed_by(event))
            elif event.kind == "call" and effects.starts_process(data["type"], data["name"]):
                self.process_starts[event.seq] = event
            if event.kind == "start":
                self.sources = codec.decode(data["sources"])
            elif event.kind == "wake":
                self.signals.append(event)
            elif event.kind == "call" and data["effect"] == "write" and data.get("label", "live") == "live":
                unfinished[event.seq] = event
            elif event.kind == "call" and data["type"] == "wait":
                args = codec.decode(data["args"])
                self.waits.add((event.task, data["name"], args["in"], args["nth"]))
            elif event.kind == "result":
                if (write := unfinished.pop(data["call"], None)) and write.data["type"] != "file":
                    self.last_write = event
            elif event.kind == "read" and data["source"].startswith(file_events.BYTES):
                self._last_file_read = event.seq
            elif event.kind == "read" and "setting" in data:
                self.settings.setdefault(data["source"], event)
            elif event.kind == "choice" and "switch" in data:
                self._switches.add((event.task, data["switch"], *data["site"], data["ordinal"]))
            elif event.kind == "choice":
                overstays.note(event)
            elif event.kind == "mark":
                self._add_mark(event, data)
        for seq in (seq for seq in short if seq not in self._revisions):
            self.memory.append(
                f"the end of event {seq} might have begun a secret, and was not logged in time"
            )
        self.register.recall(self.fingerprints)
        # Whether a text of its own and a replay's are equal but for how their secrets were hidden.
        self.alike = functools.partial(comparing.alike, self.register)
        if tools := {mark.data.get("call") for mark in self.inputs} - {None, *self.process_starts}:
            self.process_starts |= {
                each.seq: each for each in self.events() if each.kind == "call" and each.seq in tools
            }
        self.end = event if event.kind == "end" else None
        calls = exchanges(self.events()) if unfinished or not self.end else ()
        self.in_doubt = [each.call for each in calls if each.status == "in_doubt"]
        epoch = (self.resumes[-1] if self.resumes else self.start).data["epoch"]
        self.overstays = overstays.by_thread(event, epoch)
        self.switches_at = frozenset(at for _, at, *_ in self._switches)

    def events(self) -> Iterator[Event]:
        events, marks = iter(self._held) if self._held else self.log.events(), self._revisions
        if not marks:
            return events
        return (
            revisions.revised(each, marks[each.seq].data) if each.seq in marks else each for each in events
        )

    def up_to_last_file_read(self) -> Iterator[Event]:
        return itertools.islice(self.events(), self._last_file_read + 1)

    def has_switch(self, task: str, at: str, site: Site, ordinal: int) -> bool:
        return (task, at, site.function, site.checksum, ordinal) in self._switches

    def _add_mark(self, event: Event, data: Any) -> None:
        if data["type"] == "source":
            self.sources |= codec.decode(data["sources"])
        elif data["type"] in ("leak", "inexact"):
            self.flaws.append(event)
        elif data["type"] == "inputs":
            self.inputs.append(event)
        elif data["type"] == "memory":
            self.memory.append(data["text"])
        elif data["type"] == "unchecked":
            self.unchecked.append(data["text"])
        elif data["type"] == "unlogged":
            self.unlogged.append(data["text"])
        elif data["type"] == "file":
            self.file_decisions.update(file_marks.decision_in(event))
        elif data["type"] == "deadlock":
            self.deadlock = data["text"]
        elif revisions.is_revision(event):
            self._revisions[data["of"]] = event
        elif data["type"] == "amended":
            self.register.added.update(name.encode() for name in data.get("placeholders", ()))
        elif data["type"] == "resume":
            self.resumes.append(event)

    def as_recorded(self, ref: str) -> str:
        """The command that runs the kept sources."""
        return f"redrive replay {ref} --as-recorded{' --trust' * self.log.imported}"

    def call(self, seq: int) -> Event:
        return next(event for event in self.events() if event.seq == seq)

    def find_call(self, task: str, name: str, after: int) -> Event | None:
        calls = (event for event in self.events() if event.kind == "call" and "inner" not in event.data)
        same = (
            call for call in calls if call.seq >= after and (call.task, call.data["name"]) == (task, name)
        )
        return next(same, None)
