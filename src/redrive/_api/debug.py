"""`redrive.debug`: opens a debugging session on a run."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import attrs

from redrive._api.record import stop_if_loading
from redrive._api.replay import Ref, find, replay_options
from redrive._hooks import hooks
from redrive._settings import StorePath
from redrive.engine.debug.server import Job
from redrive.engine.debug.session import Session
from redrive.engine.program import replay_setup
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
    stop_if_loading("debug")
    if spares < 0:
        raise RedriveError(f"spares must be at least 0, not {spares}.")
    with acting_as(None):
        found = find(run, store)
        assert found._store
        options = replay_options(
            found, store, secrets, agent=agent, as_recorded=as_recorded, trust=trust, owns_process=True
        )
        # The re-drives open the run again, and a `Run` may be of another store than the one given.
        options = attrs.evolve(options, store=os.path.abspath(found._store.path))
        log = found._open()
        try:
            setup = replay_setup.ReplaySetup(log, options)
        except BaseException:
            log.close()
            raise
        return Session(Job(os.fspath(found._ref), options, hooks), setup, spares, progress)
