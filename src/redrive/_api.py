"""Recording, replaying and loading runs from Python."""

import asyncio
import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal

import trio

from redrive._settings import StorePath, is_disabled, settings
from redrive.adapters.install import install
from redrive.adapters.stdlib import printing
from redrive.engine import entry, recorder, replayer, seal, shapes, stage
from redrive.engine.answers import Answer
from redrive.engine.calls import BODY, current_run
from redrive.engine.capture import Capture
from redrive.engine.divergence import Stopped
from redrive.engine.history import Run
from redrive.engine.sources.judge import quoted
from redrive.scheduler.task import acting_as, here
from redrive.store import refs
from redrive.store.errors import RedriveError
from redrive.store.log import Log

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
) -> Run:
    """Runs `agent(*args)` to its end and logs it. What it returned or raised is in `Run.result`.

    `secrets` are regular expressions for text to keep out of the log, beyond what is known to be secret.
    `open` has globs of tools to re-drive, `tools` functions to treat as tools, as "module:name", and
    `ambient` modules whose work is neither logged nor compared. `chaos` makes rare orders likely.
    """
    if seal.is_loading():
        raise Stopped("it calls redrive.record as it is imported")
    if not callable(agent):
        raise TypeError(f"record needs the agent's function, as in record(agent, 'ticket 17'), not {agent!r}")
    if inspect.isgeneratorfunction(agent) or inspect.isasyncgenfunction(agent):
        raise TypeError("A generator would run after its run has ended: record a function that consumes it.")
    if backend not in (None, *entry.BACKENDS):
        raise RedriveError(f"backend must be 'trio' or 'asyncio', not {backend!r}.")
    function, arguments = entry.unwrap(agent, args)
    outer = current_run() if here.task else None
    with acting_as(None):
        chosen = settings(store, secrets, on_log_error)
        capture = Capture(**chosen.lists(open=open, tools=tools, ambient=ambient))
        options = recorder.Options(
            chosen.store, id, tags or {}, chosen.secrets, chosen.refuse_writes, capture, chaos
        )
        described = entry.describe(agent, backend, options.seed)
    if inspect.iscoroutinefunction(function) and entry.is_running(described["backend"]):
        raise RedriveError(
            f"redrive.record starts its own {described['backend']} loop, and this thread has one: "
            "call it from a worker thread."
        )
    start = functools.partial(entry.start, function, arguments, described["backend"])
    # Inside another run's agent it is part of that run, or that run's replay would do it all again.
    if outer or is_disabled():
        try:
            return Run(outer.id if outer else "", None, ending=Answer("ok", {}, start()))
        except Exception as error:
            return Run(outer.id if outer else "", None, ending=Answer("error", {}, error=error))
    seal.refuse_if_sealed("redrive.record")
    with hooks():
        run = recorder.begin_recording(described, arguments, options)
        ending = run.drive(start)
    if isinstance(ending.error, KeyboardInterrupt):
        raise ending.error
    return Run(run.id, chosen.store if run.id else None, ending=ending, notes=run.flaws)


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
) -> Run:
    """Re-drives the agent from its log, touching nothing outside. Raises `Diverged` if it strays."""
    if seal.is_loading():
        raise Stopped("it calls redrive.replay as it is imported")
    with acting_as(None):
        found = find(run, store)
        ref = quoted(os.fspath(found._ref), os.fspath(store) if store else None)
        chosen = settings(store, secrets)
        options = stage.Options(
            ref, agent, strict, as_recorded, trust, chosen.secrets, store=str(chosen.store.path)
        )
        with found._open() as log:
            verdict = replay_log(log, options)
    if verdict.judge.divergence:
        raise verdict.judge.divergence.with_traceback(None)
    ending = None if verdict.judge.cut_short else verdict.ending
    return Run(found.id, found._store, found._ref, ending, verdict.notes())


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
        shapes.check(log)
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


def replay_log(log: Log, options: stage.Options) -> replayer.Verdict:
    with hooks():
        return replayer.replay(log, options)


@contextlib.contextmanager
def hooks() -> Iterator[None]:
    install()
    # A run begun by a tool's body is a run of its own.
    token = BODY.set(None)
    try:
        with printing.captured():
            yield
    finally:
        BODY.reset(token)
