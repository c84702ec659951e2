"""Runs an eval's trials through an executor, and gives each golden run a verdict from their pass rate."""

import contextlib
import hashlib
import json
import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from redrive._compare.comparison import Level
from redrive._evals import trial
from redrive._evals.goldens import Golden, changed_at
from redrive._evals.trial import Trial, TrialRequest
from redrive._workers import transfer
from redrive._workers.executors import Executor, as_they_end
from redrive._workers.service import Service
from redrive.store import files
from redrive.store.disk.folders import make_store
from redrive.store.errors import RedriveError
from redrive.store.runs import Store

_Z, _SIGNIFICANT = 1.96, 0.05


@attrs.frozen
class Rate:
    """The pass rate of some trials. Errors say nothing of the agent, and are left out."""

    passes: int
    trials: int
    # Wilson's 95% interval.
    interval: tuple[float, float]

    def __str__(self) -> str:
        return f"{self.passes} of {self.trials} ({self.interval[0]:.0%} to {self.interval[1]:.0%})"


class Slot(NamedTuple):
    """Identifies one trial: its golden run, its side and its repetition."""

    ref: str
    is_baseline: bool
    number: int


@attrs.frozen
class Case:
    """The verdict on one golden run, with its trials."""

    golden: str
    # "same", "differs", "flaky", "unanswered" or "error"; or "skipped" once the tokens are spent.
    verdict: str
    why: str
    rate: Rate
    baseline: Rate | None
    trials: list[Trial]


@attrs.define
class Evaluation:
    """An eval in progress. It saves each trial in the store, so that it can go on after an interruption."""

    store: Store
    goldens: Sequence[Golden]
    changes: dict[str, Any]
    level: Level
    check: str | None
    repeat: int
    has_baseline: bool
    done: dict[Slot, Trial] = attrs.Factory(dict)
    # Spent by this process, not by one that was interrupted.
    tokens: int = 0

    def __attrs_post_init__(self) -> None:
        for each in self.goldens:
            if each.objection and not self.changes["trust"]:
                raise RedriveError(
                    f"Run {each.id} came from a bundle, and {each.objection}: add --trust to run it."
                )
        for old in self.changes["model"].keys() - {name for each in self.goldens for name in each.models}:
            raise RedriveError(
                f"--model {old}={self.changes['model'][old]} matches nothing in any of these runs."
            )
        if self.has_baseline and not (self.changes["model"] or self.changes["param"]):
            raise RedriveError("--baseline reruns without --model and --param, so it needs one of them.")
        with contextlib.suppress(FileNotFoundError):
            for file in self._folder.glob("*.json"):
                for slot, fields in map(json.loads, files.read_records(file, b"\n")):
                    self.done[Slot(*slot)] = Trial(**fields)

    @property
    def _folder(self) -> Path:
        """Where the trials are saved. It depends on the runs, code and options, so a change starts afresh."""
        named = (
            spec.partition(":")[0].removesuffix(".py") for spec in (self.check, self.changes["fakes"]) if spec
        )
        code = [changed_at(self.goldens[0].folder, f"{name.replace('.', '/')}.py") for name in named]
        question = [
            [(each.ref, each.stamp) for each in self.goldens],
            self.changes,
            self.level,
            self.check,
            code,
        ]
        return self.store.path / "evals" / hashlib.sha256(repr(question).encode()).hexdigest()[:16]

    def slots(self) -> list[Slot]:
        sides = (False, True) if self.has_baseline else (False,)
        return [
            Slot(each.ref, side, n) for each in self.goldens for n in range(self.repeat) for side in sides
        ]

    def run(self, executor: Executor, max_tokens: int | None, progress: Callable[[Trial], object]) -> None:
        folder = self._folder
        make_store(self.store.path)
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for slot, future in as_they_end(executor, self._work(max_tokens)):
            try:
                made, bundle = future.result()
                with transfer.unpacked(bundle) as file:
                    self.store.import_bundle(file, is_own=True)
            except RedriveError as error:
                made = Trial("error", str(error))
            self.done[slot] = made
            self.tokens += made.tokens
            # An error is tried again next time.
            if made.verdict != "error":
                partial = folder / f"{made.run}.partial"
                partial.write_bytes(
                    files.packed_record(json.dumps([slot, attrs.asdict(made)]).encode(), b"\n")
                )
                partial.replace(partial.with_suffix(".json"))
            progress(made)
        if all(slot in self.done for slot in self.slots()):
            shutil.rmtree(folder, ignore_errors=True)

    def _work(self, max_tokens: int | None) -> Iterator[tuple[Slot, Service, TrialRequest]]:
        goldens = {each.ref: each for each in self.goldens}
        for slot in self.slots():
            if slot not in self.done and (max_tokens is None or self.tokens < max_tokens):
                golden = goldens[slot.ref]
                swaps = {old: new for old, new in self.changes["model"].items() if old in golden.models}
                changes = self.changes | {
                    "model": swaps,
                    "trust": self.changes["trust"] or not golden.is_imported,
                }
                with self.store.open(golden.ref) as log:
                    bundle = transfer.packed(log)
                changes |= {"model": {}, "param": {}} if slot.is_baseline else {}
                service = Service(trial.service, golden.folder, golden.environment)
                yield slot, service, TrialRequest(bundle, changes, self.level, self.check)

    def cases(self) -> Iterator[Case]:
        for golden in self.goldens:
            now, before = (
                [
                    self.done[slot]
                    for n in range(self.repeat)
                    if (slot := Slot(golden.ref, side, n)) in self.done
                ]
                for side in (False, True)
            )
            is_whole = len(now) == self.repeat and len(before) == self.repeat * self.has_baseline
            verdict = verdict_of(now, before) if is_whole else "skipped"
            telling = sorted(
                now, key=lambda each: (each.verdict != verdict, each.verdict == "error", not each.why)
            )
            why = "" if verdict == "same" else telling[0].why if is_whole else "The token budget was spent."
            baseline = rate_of(before) if self.has_baseline else None
            yield Case(golden.ref, verdict, why, rate_of(now), baseline, now)


def rate_of(trials: Sequence[Trial]) -> Rate:
    count = sum(each.verdict != "error" for each in trials)
    passes = sum(each.verdict == "same" for each in trials)
    if not count:
        return Rate(0, 0, (0, 1))
    middle = (passes + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(passes * (count - passes) / count + _Z**2 / 4) / (count + _Z**2)
    return Rate(passes, count, (round(max(middle - half, 0), 3), round(min(middle + half, 1), 3)))


def is_worse(now: Rate, baseline: Rate) -> bool:
    """Fisher's exact test, one-sided: would so few of all the passes fall to `now` by chance?"""
    passes, trials = now.passes + baseline.passes, now.trials + baseline.trials
    ways = sum(
        math.comb(passes, few) * math.comb(trials - passes, now.trials - few) for few in range(now.passes + 1)
    )
    return ways / math.comb(trials, now.trials) < _SIGNIFICANT


def verdict_of(trials: Sequence[Trial], baseline: Sequence[Trial]) -> str:
    now, before = rate_of(trials), rate_of(baseline)
    if not now.trials:
        return "error"
    if now.passes == now.trials:
        return "same"
    is_noisy = now.passes > 0 or before.passes < before.trials
    if is_noisy and not (before.trials and is_worse(now, before)):
        return "flaky"
    return "differs" if any(each.verdict == "differs" for each in trials) else "unanswered"
