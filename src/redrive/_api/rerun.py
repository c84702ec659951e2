"""`redrive.rerun` and `fork`: run today's code against a recording, and log that as a new run."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypedDict, Unpack

import attrs

from redrive._api import guarded
from redrive._api.record import stop_if_loading
from redrive._api.replay import Ref, find, replay_options, replayed
from redrive._describe import views
from redrive._hooks import hooks
from redrive._settings import StorePath, as_list, settings
from redrive.adapters import edited_answers, providers
from redrive.engine.events.call_index import Exchange, exchanges
from redrive.engine.logs.history import Run, title_of
from redrive.engine.processes.guarded import GuardOptions
from redrive.engine.program.replay_setup import ReplaySetup
from redrive.engine.reexecute import rerunner
from redrive.engine.reexecute.plan import RerunPlan, matches
from redrive.engine.run import isolation
from redrive.engine.run.divergence import Diverged
from redrive.scheduler.task import acting_as
from redrive.store.errors import RedriveError
from redrive.store.log import Log


class RerunOptions(TypedDict, total=False):
    """The options of `rerun` and `fork`. Each means what the command line's option of that name does."""

    store: StorePath
    id: str | None
    model: Mapping[str, str]
    param: Mapping[str, Any]
    models: Literal["live", "recorded"]
    files: Literal["today", "recorded"]
    fakes: object
    live: Iterable[str]
    live_write: Iterable[str]
    ignore: Iterable[str]
    agent: Callable[..., Any] | None
    trust: bool
    # Runs it in this process, unguarded, and not in a fork.
    in_process: bool


def rerun(run: Ref, /, **changes: Unpack[RerunOptions]) -> Run:
    """Runs today's code, with live models, against the tools' recorded answers. Gives the new run.

    If the agent asks for something that nothing answers, that run's `outcome` is "unanswered".
    """
    return fork(run, at=0, **changes)


def fork(
    run: Ref, /, *, at: int, set: Mapping[int, Any] | None = None, **changes: Unpack[RerunOptions]
) -> Run:
    """Replays the events before `at`, and goes on as `rerun` does. `set` has results by `seq`."""
    stop_if_loading("rerun")
    isolation.refuse_if_sealed("redrive.rerun")
    with acting_as(None):
        store, id = settings(changes.get("store")).store, changes.get("id") or os.urandom(4).hex()
        store.check_free(id)

        def remove_half_a_run() -> None:
            if id in store.ids():
                store.remove(id)

        found, writes = find(run, changes.get("store")), changes.get("live_write")
        work = functools.partial(_forked, found, at, set or {}, changes | {"id": id})
        # A live write may count on the caller's open files, threads and memory.
        in_process = changes.get("in_process", False) or bool(
            writes and _has_no_unseen_effect(found, changes)
        )
        before_retry = None if writes else remove_half_a_run
        ended = guarded.redrive(work, terms_for(changes), in_process=in_process, before_retry=before_retry)
    return Run(ended.id, store, ending=ended.ending, notes=ended.notes)


def _has_no_unseen_effect(run: Run, changes: RerunOptions) -> bool:
    """Whether a guarded trial replay shows no side effect that the log lacks.

    Today's code may diverge early, so the recorded code is tried too.
    """
    options = replay_options(
        run, changes.get("store"), agent=changes.get("agent"), trust=changes.get("trust", False)
    )
    with run._open() as log:
        has_changed = bool(ReplaySetup(log, options).changed)
    tries = [options, *[attrs.evolve(options, agent=None, as_recorded=True)] * has_changed]
    try:
        return all(
            guarded.unseen_effects(functools.partial(replayed, run, each), may_diverge=each is not tries[-1])
            == []
            for each in tries
        )
    except (RedriveError, Diverged):
        return False


def _forked(run: Run, at: int, values: Mapping[int, Any], changes: RerunOptions) -> guarded.Ending:
    made = make(run, at, values, changes, owns_process=False)
    return guarded.Ending(made.id, None if made.source.stop else made.ending, made.notes)


def terms_for(changes: RerunOptions) -> GuardOptions:
    """What the guard must allow in a rerun with these options."""
    has_live_tools = bool(changes.get("live") or changes.get("live_write"))
    return GuardOptions(settings(changes.get("store")).store.path, has_live_tools)


def make(
    run: Ref, at: int, values: Mapping[int, Any], changes: RerunOptions, *, owns_process: bool
) -> rerunner.NewRun:
    """Makes the rerun or the fork in this process, which the caller has guarded if it wants that."""
    if unknown := changes.keys() - RerunOptions.__optional_keys__:
        raise TypeError(f"there is no option {min(unknown)!r}")
    with acting_as(None):
        store = changes.get("store")
        found, chosen = find(run, store), settings(store)
        options = replay_options(
            found,
            store,
            agent=changes.get("agent"),
            trust=changes.get("trust", False),
            owns_process=owns_process,
            learn_keys=True,
        )
        with found._open() as log, hooks():
            options = attrs.evolve(options, shows_yields=owns_process and bool(title_of(log.start)))
            plan = _plan_for(log, at, values, changes)
            made = rerunner.rerun(log, options, plan, chosen.store, changes.get("id"))
    router = made.source.router
    if (
        (changes.get("model") or changes.get("param"))
        and router.has_held_a_model
        and not router.changed_on_wire
    ):
        why = f"Run {made.id} was made, but --model and --param changed nothing."
        raise RedriveError("\n  ".join([why, *router.not_sent]))
    if changes.get("model") and router.counts["live"] and not router.changed_on_wire:
        raise RedriveError(
            f"Run {made.id} was made, but today's code asks for none of {', '.join(changes['model'])}."
        )
    return made


def _plan_for(log: Log, at: int, values: Mapping[int, Any], changes: RerunOptions) -> RerunPlan:
    """Builds the plan, and refuses options that cannot apply to this recording before anything is spent."""
    if not 0 <= at <= len(log):
        raise RedriveError(f"Run {log.id} has no event {at}: its last is {len(log) - 1}.")
    for name, allowed in (("models", ("live", "recorded")), ("files", ("today", "recorded"))):
        if changes.get(name, allowed[0]) not in allowed:
            raise RedriveError(f"{name} must be {allowed[0]!r} or {allowed[1]!r}.")
    recorded = [each for each in exchanges(log.events()) if not each.call.inner]
    live, live_writes = as_list(changes.get("live", ())), as_list(changes.get("live_write", ()))
    ignore = as_list(changes.get("ignore", ()))
    for call in (each.call for each in recorded):
        if call.effect == "write" and call.name in live and not matches(call.name, live_writes):
            raise RedriveError(
                f"{call.name} is a write, so --live would repeat its effect: that takes --live-write."
            )
    live_models, on_wire = changes.get("models") != "recorded", None
    if changes.get("model") or changes.get("param"):
        if not live_models:
            raise RedriveError(
                "With --models recorded no model is asked, so --model and --param change nothing."
            )
        models = _swaps(log.id, recorded, changes.get("model", {}))
        on_wire = functools.partial(
            providers.change_request, models=models, parameters=changes.get("param", {})
        )
    edited = {}
    for seq, value in values.items():
        exchange = _exchange_at(log.id, recorded, seq)
        edited[exchange.call.seq] = edited_answers.as_result(exchange, value)
        # What follows an edited answer cannot be replayed.
        at = min([at, *(each.seq for each in exchange.answers[:1])])
    todays_files = changes.get("files") != "recorded"
    return RerunPlan(
        at, live_models, live, live_writes, changes.get("fakes"), edited, ignore, todays_files, on_wire
    )


def _swaps(id: str, recorded: Iterable[Exchange], wanted: Mapping[str, str]) -> dict[str, str]:
    """Keys `--model OLD=NEW` by the name that the agent asks for. OLD may be the snapshot that answered."""
    asked = models_asked(recorded)
    for old in wanted.keys() - asked.keys():
        known = (
            f"It asks for {', '.join(sorted(set(asked.values())))}"
            if asked
            else "It makes no model call over HTTP"
        )
        raise RedriveError(f"--model {old}={wanted[old]} matches nothing in run {id}. {known}.")
    return {asked[old]: new for old, new in wanted.items()}


def models_asked(recorded: Iterable[Exchange]) -> dict[str, str]:
    """Maps each model name that was requested or served over HTTP to the name that was requested."""
    asked: dict[str, str] = {}
    for each in recorded:
        if each.call.type == "model" and views.is_http(each.call):
            model = views.describe_model(each.call, views.reply_of(each), as_sent=False) or {}
            if name := model.get("requested_model"):
                asked |= {model["served_model"] or name: name, name: name}
    return asked


def _exchange_at(id: str, recorded: Iterable[Exchange], seq: int) -> Exchange:
    for each in recorded:
        if any(event.seq == seq for event in (each.call, *each.answers)):
            return each
    raise RedriveError(f"Event {seq} of run {id} is no call of the agent's, so it has no result to set.")
