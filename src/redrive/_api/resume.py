"""`redrive.resume`: replays an incomplete run, and then finishes it live in the same log."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from redrive._api import guarded
from redrive._api.record import stop_if_loading
from redrive._api.replay import Ref, find, replay_options, replayed
from redrive._hooks import hooks
from redrive._settings import StorePath, settings
from redrive.adapters import edited_answers
from redrive.engine.guard import notices
from redrive.engine.logs.history import Run
from redrive.engine.program import replay_setup
from redrive.engine.reexecute import resumer
from redrive.engine.run import isolation
from redrive.engine.run.active_run import ActiveRun
from redrive.scheduler.task import acting_as
from redrive.store.errors import RedriveError


def resume(
    run: Ref,
    /,
    *,
    store: StorePath = None,
    resolve: Mapping[int, Any] | None = None,
    take_over: bool = False,
    repeat_unlogged: bool = False,
    agent: Callable[..., Any] | None = None,
    as_recorded: bool = False,
    trust: bool = False,
) -> Run:
    """Finishes an incomplete run in place. `resolve` gives each call in doubt its result, or "retry"."""
    given = {
        seq: None if isinstance(value, str) and value == "retry" else [value]
        for seq, value in (resolve or {}).items()
    }
    flags = {"take_over": take_over, "repeat_unlogged": repeat_unlogged, "as_recorded": as_recorded}
    done = resume_run(run, store, given, agent=agent, before=None, trust=trust, **flags)
    if isinstance(done.ending.error, KeyboardInterrupt):
        raise done.ending.error
    return Run(
        done.run.id, settings(store).store, ending=done.ending, notes=[*done.notes, *done.run.caveats.flaws]
    )


def resume_run(
    run: Ref,
    store: StorePath,
    resolve: Mapping[int, list[Any] | None],
    *,
    take_over: bool,
    repeat_unlogged: bool,
    as_recorded: bool,
    trust: bool,
    agent: Callable[..., Any] | None = None,
    before: Callable[[ActiveRun], None] | None = None,
) -> resumer.Resumed:
    """The part of `resume` that the command line shares.

    `resolve` has each result in a list, or None for a retry. A caller that gives `before` owns the process.
    """
    stop_if_loading("resume")
    isolation.refuse_if_sealed("redrive.resume")

    def resolution(given: list[Any] | None) -> resumer.Resolution:
        return lambda exchange: None if given is None else edited_answers.as_ending(exchange, given[0])

    with acting_as(None):
        found, chosen = find(run, store), settings(store)
        if found._ref != found.id:
            raise RedriveError(
                f"A bundle cannot be resumed. Import it, and then: redrive resume {found.id} --take-over"
            )
        assert found._store
        options = replay_options(
            found,
            store,
            agent=agent,
            as_recorded=as_recorded,
            trust=trust,
            owns_process=before is not None,
            learn_keys=True,
        )
        resolutions = {seq: resolution(given) for seq, given in resolve.items()}
        notes = [] if repeat_unlogged else _check_for_unlogged_effects(found, options)
        with hooks():
            done = resumer.resume(
                found._store,
                found.id,
                options,
                resolutions,
                take_over=take_over,
                refuse_writes=chosen.refuse_writes,
                before=before,
            )
        return attrs.evolve(done, notes=done.notes + notes)


def _check_for_unlogged_effects(run: Run, options: replay_setup.Options) -> list[str]:
    """Raises if a guarded trial replay shows side effects that the log lacks. Returns notes for the user.

    A process never leaves the guard, so the real resume, which goes on live, cannot run inside it.
    """
    if run.outcome not in ("incomplete", "running"):
        return []
    effects = guarded.unseen_effects(functools.partial(replayed, run, options))
    if effects:
        raise RedriveError(
            f"Run {run.id} cannot be resumed without repeating what its log does not have: "
            f"{notices.listed(effects)}. If that does no harm, add --repeat-unlogged."
        )
    unknown = "Unguarded. This system cannot tell whether native code repeated anything in the replayed part."
    return [unknown] if effects is None else []
