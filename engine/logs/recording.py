"""A log prepared for replay: its events, and what must be known of all of them before the first is used."""

import functools
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import Any, TypeVar

from redrive.engine.events import effects, file_events, revisions, validation
from redrive.engine.events.call_index import CallIndex
from redrive.engine.events.overstays import Overstays
from redrive.engine.events.rules import Since
from redrive.engine.logs.http_heads import Responses
from redrive.engine.run import file_marks
from redrive.engine.run.import_reads import RecordedImports
from redrive.engine.run.sites import Site
from redrive.engine.secrets import comparing
from redrive.engine.secrets.placeholder_table import PlaceholderTable
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.events import (
    AmendedMark,
    CallEvent,
    ChoiceEvent,
    Encoded,
    EndEvent,
    Event,
    FileMark,
    InputsMark,
    KeptSource,
    Mark,
    MarkType,
    OutputMark,
    ReadEvent,
    ResultEvent,
    ResumeMark,
    RevisionMark,
    SourceMark,
    StartEvent,
    SwitchChoice,
    TextMark,
    TimedEvent,
    WakeEvent,
)
from redrive.store.log import Log

# Bytes. The events of a log no longer than this are kept, so that it is unpacked only once.
_SHORT = 2 << 20
_E = TypeVar("_E", bound=Event)


class Recording:
    """A checked log, with the facts that one pass over it has gathered."""

    def __init__(self, log: Log, register: PlaceholderTable | None = None) -> None:
        """A start-up is given the `register` of the run that follows it."""
        self.log, self.id, self.start = log, log.id, log.start
        if "redacted" in log.start.data:
            raise RedriveError(
                f"Run {log.id} is a redacted export, which lacks the answers that the agent needs. "
                "It can be shown and verified; to re-drive it, use the original."
            )
        self.sources: dict[str, KeptSource] = {}
        # A setting holds for the whole run, so a cold process may ask before a warm one did.
        self.settings: dict[str, ReadEvent] = {}
        self.imports = RecordedImports()
        # The project's modules that other runs imported meanwhile, and all the variables to restore.
        self.loaded_by_others: set[str] = set()
        self.variables: list[Encoded] = []
        self.flaws: list[TextMark] = []
        self.memory: list[str] = []
        # What a replay should check and cannot, and what it is known not to check.
        self.unchecked: list[str] = [] if log.gap is None else [f"the recording has a gap: {log.gap}"]
        self.unlogged: list[str] = []
        self.deadlock: str | None = None
        self.resumes: list[ResumeMark] = []
        self.signals: list[WakeEvent] = []
        self.waits: set[tuple[str, str, str, int]] = set()
        self._switches: set[tuple[Any, ...]] = set()
        self.file_decisions: file_marks.Decisions = {}
        self.written_files: set[str] = set()
        # The result of the last write that was really made, other than to a file.
        self.last_write: ResultEvent | None = None
        # The calls that started a process, by number, and the marks that say which files those may have read.
        self.process_starts: dict[int, CallEvent] = {}
        self.inputs: list[InputsMark] = []
        self.lookahead = Lookahead()
        # Not `<`, since the field has not been checked yet and may hold anything.
        has_old_rules = log.start.capture_rules in range(1, Since.SECRETS_IN_PIECES)
        self.responses = Responses(self.events, has_old_rules=has_old_rules)
        self.register = register or PlaceholderTable()
        self.fingerprints: dict[str, str] = {}
        # The fields of the agent's events over which a secret was spelled out, and True for plain text.
        self.split_fields: set[str | bool] = set()
        self.has_emptied = False
        self.cached_calls: set[int] = set()
        self._last_file_read = 0
        self._revisions: dict[int, RevisionMark] = {}
        self._short: list[int] = []
        self._held = list(validation.checked(log)) if log.size <= _SHORT else None
        calls, overstays = CallIndex(keeps_chunks=False), Overstays()
        for last in self._held or validation.checked(log):
            self._add(last, calls, overstays)
        self.memory += (
            f"the end of event {seq} might have begun a secret, and was not logged in time"
            for seq in self._short
            if seq not in self._revisions
        )
        self.startups = [] if register else [Recording(each, self.register) for each in _startups_of(log)]
        for startup in reversed(self.startups):
            self.sources = startup.sources | self.sources
        self.register.recall(self.fingerprints)
        # Whether a text of its own and a replay's are equal but for how their secrets were hidden.
        self.alike = functools.partial(comparing.alike, self.register)
        if tools := {mark.call for mark in self.inputs} - {None, *self.process_starts}:
            self.process_starts |= {each.seq: each for each in self._calls() if each.seq in tools}
        self.end = last if isinstance(last, EndEvent) else None
        self.in_doubt = [self._revised(each.call) for each in calls.unanswered() if each.status == "in_doubt"]
        self.overstays = overstays.by_thread(last, (self.resumes[-1] if self.resumes else self.start).epoch)
        self.switches_at = frozenset(at for _, at, *_ in self._switches)
        self._preempted = {function for _, at, function, *_ in self._switches if at == "bytecode"}

    def _add(self, event: Event, calls: CallIndex, overstays: Overstays) -> None:
        self.lookahead.note(event)
        if event.fingerprints:
            self.fingerprints |= event.fingerprints
        if event.emptied:
            self.has_emptied = True
        if event.split:
            self.split_fields.add(event.split)
        # Only whole lines of output are compared.
        if event.short and not isinstance(event, OutputMark):
            self._short.append(event.seq)
        self.responses.note(event)
        exchange = calls.add(event)
        if type(event) is ReadEvent:
            if event.module is not None:
                self.imports.note(event.module, event)
            elif event.source.startswith(file_events.BYTES):
                self._last_file_read = event.seq
            elif event.setting:
                self.settings.setdefault(event.source, event)
        elif type(event) is CallEvent:
            self._add_call(event)
        elif type(event) is ResultEvent:
            if exchange and _is_live_write(exchange.call) and exchange.call.type != "file":
                self.last_write = event
        elif isinstance(event, Mark):
            self._add_mark(event)
        elif isinstance(event, SwitchChoice):
            self._switches.add((event.task, event.switch, *event.site, event.ordinal))
        elif isinstance(event, ChoiceEvent):
            overstays.note(event)
        elif isinstance(event, WakeEvent):
            self.signals.append(event)
        elif isinstance(event, StartEvent):
            self.sources = codec.decode(event.sources)
            self.variables.append(event.environment)

    def _add_call(self, call: CallEvent) -> None:
        if call.cached:
            self.cached_calls.add(call.seq)
        if call.type == "file":
            self.written_files.update(file_events.changed_by(call))
        elif effects.starts_process(call.type, call.name):
            self.process_starts[call.seq] = call
        elif call.type == "wait":
            args = codec.decode(call.args)
            self.waits.add((call.task, call.name, args["in"], args["nth"]))

    def _add_mark(self, mark: Mark) -> None:
        match mark:
            case OutputMark():
                pass
            case SourceMark():
                self.sources |= (kept := codec.decode(mark.sources))
                if mark.environment is not None:
                    self.loaded_by_others.update(kept)
                    self.variables.append(mark.environment)
            case InputsMark():
                self.inputs.append(mark)
            case FileMark():
                self.file_decisions.update(file_marks.decision_in(mark))
            case RevisionMark() if revisions.is_revision(mark):
                self._revisions[mark.of] = mark
            case AmendedMark():
                self.register.added.update(name.encode() for name in mark.placeholders)
            case ResumeMark():
                self.resumes.append(mark)
            case TextMark(type=MarkType.LEAK | MarkType.INEXACT):
                self.flaws.append(mark)
            case TextMark(type=MarkType.MEMORY):
                self.memory.append(mark.text)
            case TextMark(type=MarkType.UNCHECKED):
                self.unchecked.append(mark.text)
            case TextMark(type=MarkType.UNLOGGED):
                self.unlogged.append(mark.text)
            case TextMark(type=MarkType.DEADLOCK):
                self.deadlock = mark.text

    @functools.cached_property
    def restored(self) -> set[str]:
        """The sources of the reads that the start event's variables answer."""
        return {f"environment {name}" for each in self.variables for name in codec.decode(each)}

    def events(self) -> Iterator[Event]:
        """Every event, each in its last revision."""
        events = iter(self._held) if self._held else self.log.events()
        return map(self._revised, events) if self._revisions else events

    def _revised(self, event: _E) -> _E:
        mark = self._revisions.get(event.seq)
        return revisions.revised(event, mark.data) if mark else event

    def _calls(self) -> Iterator[CallEvent]:
        return (event for event in self.events() if isinstance(event, CallEvent))

    def up_to_last_file_read(self) -> Iterator[Event]:
        return itertools.islice(self.events(), self._last_file_read + 1)

    def has_switch(self, task: str, at: str, site: Site, ordinal: int) -> bool:
        return (task, at, site.function, site.checksum, ordinal) in self._switches

    def has_switch_in(self, module: str, code: CodeType) -> bool:
        """Whether a thread was switched between two of this function's bytecodes."""
        return f"{module}:{code.co_qualname}" in self._preempted

    def as_recorded(self, ref: str) -> str:
        """The command that runs the kept sources."""
        return f"redrive replay {ref} --as-recorded{' --trust' * self.log.imported}"

    def call(self, seq: int) -> CallEvent:
        return next(call for call in self._calls() if call.seq == seq)

    def find_call(self, task: str, name: str, after: int) -> CallEvent | None:
        """The task's first call of that name, from event `after` on."""
        later = (call for call in self._calls() if call.seq >= after and not call.inner)
        return next((call for call in later if (call.task, call.name) == (task, name)), None)


def _startups_of(log: Log) -> Iterator[Log]:
    found = {(each.id, each.start.seed): each for each in log.startups}
    for id, seed, _ in log.start.startups:
        if (id, seed) not in found:
            raise RedriveError(
                f"Run {log.id} cannot be re-driven without its start-up, run {id}, which is missing."
            )
        yield found[id, seed]


def _is_live_write(call: CallEvent) -> bool:
    return call.effect == "write" and call.label == "live"


class Lookahead:
    """An index of what lies far ahead in a log, so that a replay need not read that far to find out.

    It is built by passing every event to `note`, in order.
    """

    # Events that are read at a time, and beyond which an admission counts as far.
    ahead = 1000

    def __init__(self) -> None:
        self.last_choice = -1
        self.last_read: dict[str, int] = {}
        # By the admission before each. None stands for the place where the log is cut.
        self._far: dict[int, TimedEvent | None] = {}
        self._latest = -1

    def note(self, event: Event) -> None:
        if type(event) is ReadEvent:
            self.last_read[event.source] = event.seq
        elif isinstance(event, TimedEvent):
            if event.is_admission or type(event) is EndEvent:
                if event.seq - self._latest > self.ahead:
                    self._far[self._latest] = None if type(event) is EndEvent and event.stopped else event
                self._latest = event.seq
        elif isinstance(event, ChoiceEvent):
            self.last_choice = event.seq

    def is_far(self, after: int) -> bool:
        """Whether `following` knows what comes after the admission with this number."""
        return after in self._far or after == self._latest

    def following(self, after: int) -> TimedEvent | None:
        return self._far.get(after)
