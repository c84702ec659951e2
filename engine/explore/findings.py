"""A failing schedule as an ordinary run: saved, confirmed by a replay, and read back."""

import os
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

import attrs

from redrive.engine import replayer
from redrive.engine.explore.failures import UNHANDLED_FAULT
from redrive.engine.explore.job import Job, Outcome, Rules
from redrive.engine.explore.preempting import is_installed
from redrive.engine.processes.child import Child
from redrive.engine.sources.reorder.choices import Departure, Label
from redrive.store.errors import RedriveError
from redrive.store.events import Event, SavedFinding
from redrive.store.log import Log
from redrive.store.memory import MemoryLog
from redrive.store.runs import Store
from redrive.store.writing.amending import earlier_heads

# Beside a pinned finding's bundle, the folder for the recording that it came from.
PARENTS = "recordings"
_FLAGS = ("faults", "preempt", "same_outcome", "strict")


def as_run(job: Job, outcome: Outcome) -> list[Event]:
    """A failing schedule's events, with its failure, options and parent added to the start event."""
    assert outcome.failure
    rules, parent = job.rules, job.setup.recording.log
    start, *rest = outcome.events
    finding = {
        "kind": outcome.failure.kind,
        "error": outcome.failure.error,
        "departures": [[list(taken), list(passed)] for taken, passed in outcome.departures],
        "departed_at": [each.at for each in outcome.story],
        **{name: bool(getattr(rules, name)) for name in _FLAGS},
        **{name: _name_of(getattr(rules, name)) for name in ("check", "fakes")},
        **{name: list(getattr(rules, name)) for name in ("preempt_in", "ignore") if getattr(rules, name)},
    }
    data = {**start.data, "finding": finding, "parent": {"run": parent.id, "head": parent.head}}
    return [attrs.evolve(start, data=data), *rest]


def _name_of(given: Any) -> str | None:
    """How a command line would name a check or fakes. Empty if none could."""
    if given is None or isinstance(given, str):
        return given
    module, name = getattr(given, "__module__", None), getattr(given, "__qualname__", "<")
    if module is None:
        return str(getattr(given, "__name__", ""))
    return "" if "<" in name or isinstance(given, type) or module == "__main__" else f"{module}:{name}"


def divergence_of(job: Job, events: list[Event], seconds: float) -> str | None:
    """Replays `events` in a fork that has run nothing of the agent's, and returns any report."""

    def replay(pipe: Connection) -> None:
        with job.hooks():
            log = job.setup.recording.log
            verdict = replayer.replay(MemoryLog(log.id, events, log.startups), job.setup.options)
        pipe.send(str(verdict.failure or ""))

    with Child(replay) as child:
        try:
            return child.receive(seconds) or None
        except (TimeoutError, EOFError):
            return "Its replay did not end."


def save(store: Store, job: Job, events: Sequence[Event], id: str | None) -> str:
    writer = store.create(
        id, lambda error: None, startups=store.take_startups(job.setup.recording.log.startups)
    )
    try:
        for event in events:
            writer.append(event.kind, event.task, event.time, dict(event.data))
    finally:
        writer.close()
    return writer.id


def departures_of(finding: SavedFinding) -> tuple[Departure, ...]:
    return tuple(Departure(Label(*taken), Label(*passed)) for taken, passed in finding.departures)


def with_saved_rules(rules: Rules, log: Log) -> Rules:
    """Adds the options that a finding was found with. A bundle does not get to name code to run."""
    if (saved := log.start.finding) is None:
        return rules
    flags = {name: getattr(rules, name) or getattr(saved, name) for name in _FLAGS}
    # The faults are there to bring this failure back, not to raise a new matter.
    flags["excuses_faults"] = not rules.faults and saved.kind != UNHANDLED_FAULT
    flags["strict"] |= saved.kind == UNHANDLED_FAULT
    # A fix may have done away with the library.
    flags["preempt_in"] = tuple(dict.fromkeys([*rules.preempt_in, *filter(is_installed, saved.preempt_in)]))
    flags["ignore"] = (*rules.ignore, *saved.ignore)
    named = {"check": saved.check, "fakes": saved.fakes}
    code: dict[str, Any] = {name: spec for name, spec in named.items() if spec and not getattr(rules, name)}
    return attrs.evolve(rules, **flags, **({} if log.imported else code))


def open_parent(store: Store, log: Log, ref: str) -> Log | None:
    """The recording that a finding came from, if it is beside its bundle or in the store."""
    if (parent := log.start.parent) is None:
        return None
    beside = os.path.join(os.path.dirname(ref) or ".", PARENTS, bundle_name(parent.head))
    for place in (beside, parent.run):
        try:
            found = store.open(place)
        except RedriveError:
            continue
        if found.head == parent.head or parent.head in earlier_heads(found):
            return found
        found.close()
    return None


def bundle_name(head: str) -> str:
    """The file name for a finding's parent: its hash, since two stores may each have a run of one id."""
    return f"{head[:12]}.redrive"
