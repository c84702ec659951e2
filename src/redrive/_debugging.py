"""Debugging a run from Python."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from redrive._api import Ref, find, hooks
from redrive._settings import StorePath, settings
from redrive.engine import seal, stage
from redrive.engine.debug.server import Job
from redrive.engine.debug.session import Session
from redrive.engine.divergence import Stopped
from redrive.engine.sources.judge import quoted
from redrive.scheduler.task import acting_as
from redrive.store.errors import RedriveError


def debug(
    run: Ref,
    /,
    *,
    store: StorePath = None,
    agent: Callable[..., Any] | None = None,
    as_recorded: bool = False,
    trust: bool = False,
    secrets: Iterable[str] = (),
    spares: int = 3,
    progress: Callable[[int, int], None] | None = None,
) -> Session:
    """Opens a session at event 0. The agent is re-driven in other processes, which touch nothing outside.

    `spares` more re-drives wait a little behind, to make steps back quick. During a long move,
    `progress` is told the event reached and the one aimed for.
    """
    if seal.is_loading():
        raise Stopped("it calls redrive.debug as it is imported")
    if spares < 0:
        raise RedriveError(f"spares must be at least 0, not {spares}.")
    with acting_as(None):
        found, chosen = find(run, store), settings(store, secrets)
        log = found._open()
        assert found._store
        ref = os.fspath(found._ref)
        options = stage.Options(
            quoted(ref, os.fspath(store) if store else None),
            *(agent, False, as_recorded, trust, chosen.secrets),
            owns_process=True,
            store=os.path.abspath(found._store.path),
        )
        try:
            staged = stage.Stage(log, options)
        except BaseException:
            log.close()
            raise
        return Session(Job(ref, options, hooks), staged, spares, progress)
