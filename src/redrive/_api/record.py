"""`redrive.record`, and what `arecord` and `start` share with it: options, and the count of runs."""

import _thread
import collections
import functools
import inspect
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import attrs

from redrive import _checking
from redrive._hooks import hooks
from redrive._settings import RecordingKeywords, StorePath, is_disabled, settings
from redrive.adapters.install import LIBRARIES, install
from redrive.engine import recorder
from redrive.engine.logs.history import Run
from redrive.engine.program import entry
from redrive.engine.run import caller_context, isolation
from redrive.engine.run.active_run import ActiveRun, WriteRefused, unrecorded
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import current_run
from redrive.engine.run.capture_options import Capture
from redrive.engine.run.diagnostics import warn
from redrive.engine.run.divergence import Stopped
from redrive.engine.tools import handles
from redrive.scheduler.origins import adopt
from redrive.scheduler.patching.registry import Misfit
from redrive.scheduler.task import acting_as, here
from redrive.store.errors import RedriveError
from redrive.store.system import IS_WINDOWS, USE_WSL, after_fork

# How many of this process's runs are in each state: see `stats`.
_counting = _thread.allocate_lock()
_counts: collections.Counter[str] = collections.Counter()


class Keywords(RecordingKeywords, total=False):
    """The options of `record`, which `arecord` and `start` also take."""

    id: str | None
    handles: Mapping[str, Any] | None
    backend: Literal["trio", "asyncio"] | None
    on_finish: Callable[[Run], object] | None


@attrs.frozen
class RecordPlan:
    """An agent, its arguments and its checked options: all that is needed to begin a recording."""

    function: entry.Agent
    # As they are logged, so without live handles.
    arguments: dict[str, Any]
    handles: Mapping[str, Any]
    entry: dict[str, Any]
    options: recorder.Options
    max_runs: int
    on_finish: Callable[[Run], object] | None
    # Inside another run's agent it is part of that run, or that run's replay would do it all again.
    outer: ActiveRun | None

    def claim_slot(self, verb: str, backend: str | None) -> bool:
        return not self.outer and claim_slot(
            verb, backend, self.max_runs, refuse_writes=self.options.refuse_writes
        )

    def call(self) -> Any:
        return self.function(*self.arguments["args"], **self.arguments["kwargs"] | dict(self.handles))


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
    given = Keywords(store=store, id=id, tags=tags, handles=handles, backend=backend)
    given |= {"secrets": secrets, "on_log_error": on_log_error, "open": open, "tools": tools}
    given |= {"ambient": ambient, "max_runs": max_runs, "on_finish": on_finish}
    plan = make_plan("record", agent, args, given, chaos)
    loop = plan.entry["backend"]
    if inspect.isgeneratorfunction(plan.function) or inspect.isasyncgenfunction(plan.function):
        raise TypeError("A generator would run after its run has ended: use redrive.start to stream it.")
    if inspect.iscoroutinefunction(plan.function) and entry.is_running(loop):
        raise RedriveError(
            f"redrive.record starts its own {loop} loop, and this thread has one: await redrive.arecord."
        )
    start = functools.partial(entry.start, plan.call, loop)
    if not plan.claim_slot("record", loop if inspect.iscoroutinefunction(plan.function) else None):
        try:
            return Run(plan.outer.id if plan.outer else "", None, ending=Answer("ok", {}, start()))
        except Exception as error:
            return Run(plan.outer.id if plan.outer else "", None, ending=Answer("error", {}, error=error))
    run = None
    try:
        with hooks():
            run = recorder.begin_recording(plan.entry, plan.arguments, plan.options, plan.handles)
            # As in a threaded server.
            run.scheduler.shares_process = threading.current_thread() is not threading.main_thread()
            ending = run.drive(start)
    finally:
        release_slot(run)
    if isinstance(ending.error, KeyboardInterrupt):
        raise ending.error
    made = Run(run.id, plan.options.store if run.id else None, ending=ending, notes=run.caveats.notes)
    if on_finish and run.id:
        call_on_finish(made, on_finish)
    return made


def stop_if_loading(verb: str) -> None:
    """Stops a script that is being imported only for its agent, at its first use of redrive."""
    if isolation.is_loading():
        raise Stopped(f"it calls redrive.{verb} as it is imported")


def make_plan(
    verb: str, agent: entry.Agent, args: tuple[Any, ...], given: Keywords, chaos: bool = False
) -> RecordPlan:
    """Checks the options given to the public function `verb`, and merges them with the settings."""
    stop_if_loading(verb)
    if not callable(agent):
        raise TypeError(f"{verb} needs the agent's function, as in {verb}(agent, 'ticket 17'), not {agent!r}")
    for key in given.keys() - Keywords.__annotations__.keys():
        raise TypeError(f"{verb} has no option {key!r}: give the agent its keywords by functools.partial.")
    if given.get("backend") not in (None, *entry.BACKENDS):
        raise RedriveError(f"backend must be 'trio' or 'asyncio', not {given['backend']!r}.")
    function, arguments = entry.unwrap(agent, args)
    outer, live = current_run() if here.task else None, given.get("handles") or {}
    with acting_as(None):
        chosen = settings(given.get("store"), given.get("secrets", ()), given.get("on_log_error"))
        lists = chosen.lists(**{name: given.get(name, ()) for name in ("open", "tools", "ambient")})  # type: ignore[arg-type]
        options = recorder.Options(
            *(chosen.store, given.get("id"), given.get("tags") or {}, chosen.secrets),
            *(chosen.refuse_writes, Capture(**lists), chaos),
        )
        described = entry.describe(agent, given.get("backend"), options.seed)
        if not outer:
            adopt_if_installed(described)
        if types := handles.types_of(live):
            described["handles"] = types
        arguments["kwargs"] = arguments["kwargs"] | handles.split(live)[1]
        if context := caller_context.current():
            arguments["context"] = context
        most = chosen.max_runs(given.get("max_runs"))
    return RecordPlan(function, arguments, live, described, options, most, given.get("on_finish"), outer)


def adopt_if_installed(described: Mapping[str, Any]) -> None:
    """Treats an agent's installed package as the user's code.

    A library that has an adapter stays a library, as when the agent is a framework's `run`.
    """
    if packages := entry.packages_of(described):
        adapted = [f"{module}." for modules in LIBRARIES.values() for module in modules]
        if not any(module.startswith(f"{package}.") for package in packages for module in adapted):
            adopt(packages)


class _Windows(Misfit):
    """The reason that nothing is recorded on Windows."""

    def __init__(self) -> None:
        super().__init__("Windows", "", "it lacks fork and fcntl")

    @property
    def fix(self) -> str:
        return USE_WSL


def claim_slot(verb: str, backend: str | None, max_runs: int, *, refuse_writes: bool) -> bool:
    """Returns whether this run is to be logged. If so, it counts toward `max_runs` until `release_slot`."""
    if is_disabled():
        return False
    isolation.refuse_if_sealed(f"redrive.{verb}")
    if misfit := _Windows() if IS_WINDOWS else install(backend):
        go_unrecorded(misfit, refuse_writes=refuse_writes)
    with _counting:
        has_room = not misfit and _counts["active"] < max_runs
        _counts["active" if has_room else "unrecorded"] += 1
    if not (has_room or misfit):
        warn_once(f"runs beyond max_runs ({max_runs} at once) go unrecorded; redrive.stats() counts them")
    return has_room


def go_unrecorded(misfit: Misfit, *, refuse_writes: bool) -> None:
    """Warns that the agent runs without a log, or raises if its writes must be logged."""
    if refuse_writes:
        raise WriteRefused(f"The agent was not run, since its writes could not be logged: {misfit.with_fix}.")
    warn_once(unrecorded(misfit))


def release_slot(run: ActiveRun | None) -> None:
    with _counting:
        _counts["active"] -= 1
        if run:
            _counts["recorded" if run.journal.gap is None else "gaps"] += 1


@functools.cache
def warn_once(warning: str) -> None:
    warn(warning)


def stats() -> dict[str, int]:
    """This process's runs: `active` now, `recorded` whole, with `gaps`, and `unrecorded`.

    Of those that the background check has replayed, `checked` counts all and `diverged` those that failed.
    """
    counts = _counts + _checking.counts
    return {
        name: counts[name] for name in ("active", "recorded", "gaps", "unrecorded", "checked", "diverged")
    }


def call_on_finish(run: Run, on_finish: Callable[[Run], object]) -> None:
    try:
        entry.start(lambda: on_finish(run), "asyncio")
    except Exception as error:
        warn_of_failed_callback(run, error)


def warn_of_failed_callback(run: Run, error: Exception) -> None:
    warn(f"on_finish failed for run {run.id}: {type(error).__name__}: {error}", run=run.id)


def _reset_counts() -> None:
    global _counting
    _counting = _thread.allocate_lock()
    _counts.clear()


after_fork(_reset_counts)
