"""Recording, replaying and loading runs from Python."""

import asyncio
import contextlib
import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal

import trio

from redrive._api import guarded
from redrive._api import record as _recording
from redrive._settings import StorePath, settings
from redrive.adapters.install import install
from redrive.adapters.stdlib import printing
from redrive.adapters.stdlib.files import unwatched
from redrive.engine import recorder, replayer
from redrive.engine.guard import client, notices
from redrive.engine.logs.history import Run, notes_of
from redrive.engine.program import entry, replay_setup
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import BODY
from redrive.engine.sources.replay.verdict import Verdict
from redrive.engine.sources.replay.verdict_builder import quoted
from redrive.scheduler.task import acting_as
from redrive.store.errors import RedriveError
from redrive.store.log import Log
from redrive.store.remote import refs

Ref = str | os.PathLike[str] | Run


def record(
    agent: Callable[..., Any],
    /,
    *args: Any,
    store: StorePath = None,
    id: str | None = None,
    tags: Mapping[str, Any] | None = None,
    backend: Literal["trio", "asyncio"] | None = None,
    secrets: Iterable[str] = (),
    on_log_error: Literal["continue", "refuse_writes"] | None = None,
    open: Iterable[str] = (),
    tools: Iterable[str] = (),
    ambient: Iterable[str] = (),
    chaos: bool = False,
    handles: Mapping[str, Any] | None = None,
    max_runs: int | None = None,
    on_finish: Callable[[Run], object] | None = None,
) -> Run:
    """Runs `agent(*args)` to its end and logs it. What it returned or raised is in `Run.result`.

    `secrets` are regular expressions for text to keep out of the log, beyond what is known to be secret.
    `open` has globs of tools to re-drive, `tools` functions to treat as tools, as "module:name", and
    `ambient` modules whose work is neither logged nor compared. `chaos` makes rare orders likely.
    `handles` are live objects, given to the agent as keywords. Beyond `max_runs` at once, a run is not
    logged. `on_finish` is called with the run once its log is closed.
    """
    given = _recording.Keywords(store=store, id=id, tags=tags, handles=handles, backend=backend)
    given |= {"secrets": secrets, "on_log_error": on_log_error, "open": open, "tools": tools}
    given |= {"ambient": ambient, "max_runs": max_runs, "on_finish": on_finish}
    plan = _recording.plan("record", agent, args, given, chaos)
    loop = plan.entry["backend"]
    if inspect.isgeneratorfunction(plan.function) or inspect.isasyncgenfunction(plan.function):
        raise TypeError("A generator would run after its run has ended: use redrive.start to stream it.")
    if inspect.iscoroutinefunction(plan.function) and entry.is_running(loop):
        raise RedriveError(
            f"redrive.record starts its own {loop} loop, and this thread has one: await redrive.arecord."
        )
    start = functools.partial(entry.start, plan.call, loop)
    if not _recording.enter(plan, "record", loop if inspect.iscoroutinefunction(plan.function) else None):
        try:
            return Run(plan.outer.id if plan.outer else "", None, ending=Answer("ok", {}, start()))
        except Exception as error:
            return Run(plan.outer.id if plan.outer else "", None, ending=Answer("error", {}, error=error))
    run = None
    try:
        with hooks():
            run = recorder.begin_recording(plan.entry, plan.arguments, plan.options, plan.handles)
            # As in a threaded server.
            run.scheduler.has_company = threading.current_thread() is not threading.main_thread()
            ending = run.drive(start)
    finally:
        _recording.leave(run)
    if isinstance(ending.error, KeyboardInterrupt):
        raise ending.error
    made = Run(run.id, plan.options.store if run.id else None, ending=ending, notes=run.notes)
    if on_finish and run.id:
        _recording.finish(made, on_finish)
    return made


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
    _recording.stop_if_loading("replay")
    with acting_as(None):
        found = find(run, store)
        options = stage_options(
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


def replayed(run: Run, options: replay_setup.Options) -> guarded.Ended:
    with run._open() as log:
        verdict = replay_log(log, options)
    if verdict.failure:
        raise verdict.failure.with_traceback(None)
    return guarded.Ended(run.id, None if verdict.judge.cut_short else verdict.ending, verdict.notes())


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
    if isinstance(run, Run):
        return Run(run.id, run._store, run._ref)
    opened, ref = settings(store).store, refs.located(run)
    with opened.open(ref) as log:
        if refs.is_url(ref):
            return Run(log.id, opened, ref)
        is_bundle = log.imported and os.path.isfile(ref)
        return Run(log.id, opened, os.path.abspath(ref) if is_bundle else log.id)


def stage_options(
    run: Run | str, store: StorePath, secrets: Iterable[str] = (), **given: Any
) -> replay_setup.Options:
    """`store` is as the user gave it, since reports put it in the commands that they suggest."""
    chosen, ref = settings(store, secrets), os.fspath(run._ref) if isinstance(run, Run) else run
    named = quoted(ref, os.fspath(store) if store else None)
    return replay_setup.Options(named, secrets=chosen.secrets, store=str(chosen.store.path), **given)


def replay_log(log: Log, options: replay_setup.Options) -> Verdict:
    with hooks():
        return replayer.replay(log, options)


@contextlib.contextmanager
def hooks() -> Iterator[None]:
    if misfit := install():
        raise RedriveError(f"No run can be re-driven here: {misfit}; {misfit.fix}.")
    if client.is_supervised:
        unwatched.begin()
    # A run begun by a tool's body is a run of its own.
    token = BODY.set(None)
    try:
        with printing.captured():
            yield
    finally:
        BODY.reset(token)
