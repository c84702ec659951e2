"""`redrive.replay`, `areplay` and `load`, and the steps that everything else that replays a run shares."""

import asyncio
import functools
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import trio

from redrive._api import guarded
from redrive._api.record import stop_if_loading
from redrive._hooks import hooks
from redrive._settings import StorePath, settings
from redrive.engine import replayer
from redrive.engine.guard import notices
from redrive.engine.logs.history import Run, notes_of
from redrive.engine.program import replay_setup
from redrive.engine.replayer import Verdict
from redrive.engine.sources.replay.verdict_builder import quoted
from redrive.scheduler.task import acting_as
from redrive.store.errors import RedriveError
from redrive.store.log import Log
from redrive.store.remote import refs

Ref = str | os.PathLike[str] | Run


def replay(
    run: Ref,
    /,
    *,
    store: StorePath = None,
    agent: Callable[..., Any] | None = None,
    strict: bool = False,
    as_recorded: bool = False,
    trust: bool = False,
    secrets: Iterable[str] = (),
    handles: Mapping[str, Any] | None = None,
    in_process: bool = False,
) -> Run:
    """Re-drives the agent from its log, touching nothing outside. Raises `Diverged` if it strays.

    It also does if only part of the run could be checked, as when the log has a gap.
    It runs in a guarded fork. With `in_process` it runs here instead, where native code can reach the world.
    """
    stop_if_loading("replay")
    with acting_as(None):
        found = find(run, store)
        options = replay_options(
            found,
            store,
            secrets,
            agent=agent,
            strict=strict,
            as_recorded=as_recorded,
            trust=trust,
            handles=handles or {},
        )
        work = functools.partial(replayed, found, options)
        # An IDE's debugger does not follow into the guard.
        if (
            not in_process
            and "pydevd" in sys.modules
            and (effects := guarded.unseen_effects(work)) is not None
        ):
            if effects:
                raise RedriveError(
                    f"In an IDE's debugger, run {found.id} would repeat {notices.listed(effects)}. "
                    "To allow that, pass in_process=True."
                )
            notices.unguarded = None
            ended = work()
        else:
            ended = guarded.redrive(work, in_process=in_process)
    return Run(found.id, found._store, found._ref, ended.ending, ended.notes)


def replayed(run: Run, options: replay_setup.Options) -> guarded.Ending:
    """Replays `run` in this process, and raises if the replay fails."""
    with run._open() as log:
        verdict = replay_log(log, options)
    if verdict.failure:
        raise verdict.failure.with_traceback(None)
    return guarded.Ending(
        run.id, None if verdict.verdict_builder.cut_short else verdict.ending, verdict.notes()
    )


async def areplay(run: Ref, /, **options: Any) -> Run:
    """`replay`, for a notebook or an async test. The caller's loop goes on meanwhile."""
    blocking = functools.partial(replay, run, **options)
    return await (
        trio.to_thread.run_sync(blocking) if trio.lowlevel.in_trio_task() else asyncio.to_thread(blocking)
    )


def load(run: Ref, /, *, store: StorePath = None) -> Run:
    """Opens a run by its id, a unique prefix, "last" or a bundle's path, and runs nothing."""
    found = find(run, store)
    with found._open() as log:
        found.notes = notes_of(log)
    return found


def find(run: Ref, store: StorePath) -> Run:
    """Resolves an id, a prefix, "last", a path or a URL to the run that it names now."""
    if isinstance(run, Run):
        return Run(run.id, run._store, run._ref)
    opened, ref = settings(store).store, refs.located(run)
    with opened.open(ref) as log:
        if refs.is_url(ref):
            return Run(log.id, opened, ref)
        is_bundle = log.imported and os.path.isfile(ref)
        return Run(log.id, opened, os.path.abspath(ref) if is_bundle else log.id)


def replay_options(
    run: Run | str, store: StorePath, secrets: Iterable[str] = (), **given: Any
) -> replay_setup.Options:
    """Builds the engine's options. `store` is as the user gave it, for the commands that reports suggest."""
    chosen, ref = settings(store, secrets), os.fspath(run._ref) if isinstance(run, Run) else run
    named = quoted(ref, os.fspath(store) if store else None)
    return replay_setup.Options(named, secrets=chosen.secrets, store=str(chosen.store.path), **given)


def replay_log(log: Log, options: replay_setup.Options) -> Verdict:
    with hooks():
        return replayer.replay(log, options)
