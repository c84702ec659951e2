"""What every schedule of one exploration shares, and what differs between them."""

import collections
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from redrive.engine.explore.crossings import Related
from redrive.engine.explore.disk import RecordedDisk
from redrive.engine.explore.failures import Failure
from redrive.engine.explore.live_models import Question, Reply
from redrive.engine.explore.story import Swap
from redrive.engine.explore.strategies import Branch
from redrive.engine.explore.writes import last_writes, open_writes, overwritten
from redrive.engine.logs.history import Run
from redrive.engine.logs.recording import Recording
from redrive.engine.processes.fork_server import Hooks
from redrive.engine.program.replay_setup import ReplaySetup
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.sources.logged import LoggedAnswers
from redrive.engine.sources.reorder.choices import Departure, Moment
from redrive.engine.sources.reorder.fakes import Fakes
from redrive.engine.sources.reorder.reads import ReadIndex
from redrive.engine.sources.reorder.recorded_calls import RecordedCall, RecordedCalls
from redrive.scheduler.preemption.contention import Contended
from redrive.store.events import Event, TimedEvent
from redrive.store.log import Log


@attrs.frozen
class Rules:
    """What may vary, and what counts as a failure."""

    faults: bool = False
    preempt: bool = False
    same_outcome: bool = False
    # Whether the recording's own exception or deadlock counts too.
    strict: bool = False
    check: str | Callable[[Run], Any] | None = None
    fakes: object = None
    # Whether the agent may end by passing on an injected error.
    excuses_faults: bool = False
    # The installed packages and modules in whose code `preempt` switches threads too.
    preempt_in: tuple[str, ...] = ()
    # The writes, arguments and files that may differ from the recording's.
    ignore: tuple[str, ...] = ()


class OtherRun:
    """A run that the user named, whose answers may stand in."""

    def __init__(self, recording: Recording, secrets: Secrets) -> None:
        self.id, self.calls = recording.id, RecordedCalls(recording.events(), recording.alike)
        self.logged = LoggedAnswers(recording, secrets, has_keys=False)


class Job:
    """What all schedules share: the recording, indexed for answering in any order, and the rules."""

    def __init__(
        self,
        setup: ReplaySetup,
        rules: Rules,
        hooks: Hooks,
        others: Sequence[Log] = (),
        *,
        fakes_first: bool = False,
    ) -> None:
        """With `fakes_first` there was no real recording, and so files are read from the disk."""
        self.setup, self.rules, self.hooks, self.fakes_first = setup, rules, hooks, fakes_first
        recording = setup.recording
        self.calls = RecordedCalls(recording.events(), recording.alike)
        self.reads = ReadIndex(self.calls.reads)
        self.other_logs = others
        self.others = [OtherRun(Recording(each), setup.secrets) for each in others]
        # What a run that failed wrote, or did not get to write, is no guide.
        self.has_guide = bool(recording.end and recording.end.outcome == "ok") and not fakes_first
        self.related, self.disk = Related(self.calls), RecordedDisk(self.calls)
        self.by_site: dict[str, list[RecordedCall]] = collections.defaultdict(list)
        for entry in self.calls.by_seq.values():
            self.by_site[entry.call.site].append(entry)
        # By what they overwrite and the first word of their name, the writes that do, as a mask.
        self.replacing: dict[tuple[str, str], int] = collections.defaultdict(int)
        for entry in self.calls.writes:
            if target := overwritten(entry.call):
                self.replacing[target, entry.call.name.partition(" ")[0]] |= entry.bit
        self.overwritten = {target for target, _ in self.replacing}
        self.last_writes = last_writes(self.calls.writes)
        self.open_writes = open_writes(recording.events())
        counted = [each for each in (*self.calls.admissions, recording.end) if isinstance(each, TimedEvent)]
        self.most_spins = max(
            ((each.spins or 0) if each.spun is None else each.spun for each in counted), default=0
        )

    @property
    def fakes(self) -> Fakes | None:
        return None if self.rules.fakes is None else Fakes(self.rules.fakes)


@attrs.frozen
class Survey:
    """What the recorded order shows, for the other schedules to use."""

    counts: Mapping[Moment, int] = attrs.Factory(dict)
    shielded: frozenset[str] = frozenset()
    cut_short: tuple[str, ...] = ()
    # How its writes fall short of the recording's, as those of edited code may in any order.
    excused: frozenset[Failure] = frozenset()
    # The tools that run on a server, and so share no memory with the agent.
    remote: frozenset[str] = frozenset()
    contended: Contended | None = None


@attrs.frozen
class SchedulePlan:
    """One schedule: these departures, or else a policy's choices from a seed."""

    departures: tuple[Departure, ...] = ()
    policy: str | None = None
    seed: str = ""
    survey: Survey | None = None
    # How many further departures to report, and at what cost at most.
    branches: int = 0
    dearest: float = math.inf
    keeps_log: bool = False
    # What the live model has said, and whether to stop and ask it more.
    replies: Mapping[bytes, Reply] = attrs.Factory(dict)
    may_ask: bool = False


@attrs.frozen
class Outcome:
    """What one schedule came to: it passed, it failed, or the recording lacked an answer for it."""

    failure: Failure | None = None
    # What the recording lacked.
    unanswered: str | None = None
    departures: tuple[Departure, ...] = ()
    # Equal for equal schedules; the second looks only at what the world said.
    digest: bytes = b""
    answers_digest: bytes = b""
    assumed: tuple[str, ...] = ()
    # What else the world might have done in this order.
    doubts: tuple[str, ...] = ()
    # What it stopped at, to have the live model asked.
    question: Question | None = None
    branches: list[Branch] = attrs.Factory(list)
    survey: Survey = Survey()
    modules: list[str] = attrs.Factory(list)
    events: list[Event] = attrs.Factory(list)
    story: list[Swap] = attrs.Factory(list)
    # Whether the agent ended by itself, and so left its process fit for another.
    has_ended: bool = False
    has_fault: bool = False
    # What it was kept from doing, and what it read unseen.
    notes: tuple[str, ...] = ()
