"""Runs a replay or a rerun for a Python caller in a guarded fork, and brings back a copy of the result."""

import contextlib
import functools
import gc
import os
import pickle
import sys
from collections.abc import Callable
from typing import TypeVar

import attrs

from redrive.adapters.install import install
from redrive.engine.guard import client, notices
from redrive.engine.guard.client import LOOK_UP, Kind
from redrive.engine.guard.notices import Phase
from redrive.engine.processes import calling, guarded
from redrive.engine.processes.calling import Packed, pack
from redrive.engine.processes.guarded import GuardOptions
from redrive.engine.run.answers import Answer
from redrive.engine.run.divergence import Diverged
from redrive.store.errors import RedriveError

T = TypeVar("T")
_AFRESH = (
    "It ran in a new interpreter, on the code as it is on disk, "
    "since it uses a library's threads, which a fork of this process lacks."
)


@attrs.frozen
class Ending:
    """How a re-drive ended: the run's id, the agent's result, and the notes for the user."""

    id: str
    # None if the agent did not come to its end.
    ending: Answer | None
    notes: list[str]


def redrive(
    work: Callable[[], Ending],
    terms: GuardOptions | None = None,
    *,
    in_process: bool,
    before_retry: Callable[[], None] | None = lambda: None,
) -> Ending:
    """Runs `work` under the guard, unless `in_process` or there is none.

    If the fork gets stuck, `before_retry` is called and `work` is pickled and tried in a new interpreter.
    With no `before_retry` it never is.
    """
    if not guarded.can_be_guarded():
        return work()
    if in_process:
        notices.unguarded = f"{client.UNGUARDED}, since this ran in the caller's process"
        return work()
    (ended, packed), is_afresh = _call(functools.partial(_for_caller, work), terms, before_retry)
    return Ending(ended.id, packed.unpack() if packed else None, ended.notes + [_AFRESH] * is_afresh)


def _call(
    work: Callable[[], T], terms: GuardOptions | None, before_retry: Callable[[], None] | None
) -> tuple[T, bool]:
    # The adapters are installed once here, and not in each fork.
    install()
    try:
        return calling.call(functools.partial(_in_fork, work), terms, may_be_ended=bool(before_retry)), False
    except calling.Stuck as stuck:
        assert before_retry
        before_retry()
        # An agent that is a closure exists only here.
        with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError, RedriveError):
            return calling.call(work, terms, afresh=True), True
        raise stuck from None


def _in_fork(work: Callable[[], T]) -> T:
    # Or garbage collection would touch, and so copy, every page, and finalize the host's garbage.
    gc.freeze()
    return work()


def _for_caller(work: Callable[[], Ending]) -> tuple[Ending, Packed | None]:
    before = set(sys.modules)
    ended = work()
    packed = pack(ended.ending, set(sys.modules) - before) if ended.ending else None
    return attrs.evolve(ended, ending=None), packed


def unseen_effects(replay: Callable[[], object], *, may_diverge: bool = True) -> list[str] | None:
    """What `replay` would do to the world in a process with hooks but no guard. None if that cannot be known.

    For a re-drive that the guard cannot hold. A replay does the same each time, so it is tried under it.
    A trial that fails has shown nothing, so unless it had an effect by then, its error is raised.
    """
    if not guarded.can_be_guarded():
        return None
    return _call(functools.partial(_rehearse, replay, may_diverge), None, lambda: None)[0]


def _rehearse(replay: Callable[[], object], may_diverge: bool) -> list[str] | None:
    if not client.is_supervised:
        return None
    client.lets_files_change = False
    failure: BaseException | None = None
    with open(os.devnull, "r+", encoding="utf-8") as nowhere:
        for descriptor in (0, 1, 2):
            os.dup2(nowhere.fileno(), descriptor)
        # The real re-drive will print all this.
        with contextlib.redirect_stdout(nowhere), contextlib.redirect_stderr(nowhere):
            try:
                replay()
            except (RedriveError, Diverged) as error:
                failure = None if may_diverge and isinstance(error, Diverged) else error
    effects = [
        notices.describe(each)
        for each in notices.collect()
        if each.is_native and each.kind is not Kind.READ and each.phase is not Phase.LIBRARY
    ]
    effects = [each for each in dict.fromkeys(effects) if each != LOOK_UP]
    if failure and not effects:
        raise failure
    return effects
