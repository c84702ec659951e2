"""One app in one process: begins and ends its start-up runs, and the run of each request."""

import contextlib
import functools
import os
import random
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import attrs

from redrive import _checking
from redrive._api import record
from redrive._hosting.options import Keywords, Selection
from redrive._settings import settings
from redrive.adapters.stdlib import caches, printing
from redrive.engine import recorder
from redrive.engine.program import entry as entries
from redrive.engine.run import fills
from redrive.engine.run.active_run import ActiveRun, WriteRefused
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import BODY
from redrive.engine.run.capture_options import Capture
from redrive.engine.run.diagnostics import warn
from redrive.engine.run.unlogged_work import BEGUN_BY
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.serving.preamble import Named, Process
from redrive.engine.serving.run import ServedRun
from redrive.engine.sources.live import Live
from redrive.scheduler.policies.first_come import FirstCome
from redrive.store.errors import RedriveError
from redrive.store.system import after_fork

T = TypeVar("T")
HEADER = "redrive-run"
# Not the app's generator, which may have a seed.
_dice = random.Random()
_roll = functools.partial(random.Random.__base__.random, _dice)  # type: ignore[union-attr]
after_fork(_dice.seed)


@attrs.frozen
class Request:
    """What is logged of a request before the app has it."""

    # Such as `GET /orders/7`.
    title: str
    arguments: Sequence[Any]
    tags: Mapping[str, str] = attrs.Factory(dict)
    # Those that it follows, if they are not the same for all.
    startups: Sequence[Named] = ()


@attrs.frozen
class Begun:
    """A run that has begun, with what must be undone at its end."""

    run: ServedRun
    title: str
    hooks: contextlib.ExitStack


def leave_other_runs() -> None:
    """A server may give a request the context of the one before it on the connection."""
    if BEGUN_BY.get():
        BEGUN_BY.set(None)
        BODY.set(None)


class Service:
    """Makes the runs of one app. Nothing that goes wrong here fails a request, which then goes unrecorded."""

    def __init__(self, given: Keywords, **more: Any) -> None:
        """`more` has further fields of `recorder.Options`."""
        self.selection = Selection.of(given)
        chosen = settings(given.get("store"), given.get("secrets", ()), given.get("on_log_error"))
        lists = chosen.lists(**{name: given.get(name, ()) for name in ("open", "tools", "ambient")})  # type: ignore[arg-type]
        self.options = recorder.Options(
            chosen.store,
            None,
            given.get("tags") or {},
            chosen.secrets,
            chosen.refuse_writes,
            Capture(**lists),
        )
        self.options = attrs.evolve(self.options, **more)
        self._most_runs, self.process = chosen.max_runs(given.get("max_runs")), Process(chosen.secrets)
        # How the log names the app, once that is known.
        self.entry: dict[str, Any] | None = None

    def name_app(self, protocol: str, module: str, name: str, call: str | None = None) -> None:
        """`call` has the arguments, if `name` is a factory's."""
        hosted = {"protocol": protocol} | ({} if call is None else {"call": call})
        self.entry = entries.describe_global(module, name) | {"hosted": hosted}
        record.adopt_if_installed(self.entry)

    def wants(self, path: str) -> bool:
        selection = self.selection
        return (selection.sample == 1 or _roll() < selection.sample) and not selection.skips(path)

    def begin(
        self, stage: str, describe: Callable[[Secrets], Request], backend: str | None = None, clock: float = 0
    ) -> Begun | None:
        """`backend` is None for an app that is not async. `clock` is how far trio's is ahead."""
        assert self.entry
        is_startup = stage not in ("request", "server")
        most = sys.maxsize if is_startup else self._most_runs
        if not record.claim_slot("serve", backend, most, refuse_writes=self.options.refuse_writes):
            return None
        try:
            self._watch_caches()
            known = self.process.preamble()
            request = describe(secrets := known.secrets.copy())
            options = attrs.evolve(
                self.options,
                tags={} if is_startup else {**self.options.tags, **request.tags},
                seed=os.urandom(8).hex(),
            )
            hosted = self.entry["hosted"] | {"stage": stage}
            if "call" in hosted:
                hosted["call"] = secrets.scrub_text(hosted["call"])
            served = {"salt": options.seed, "clock": clock, "async": bool(backend)}
            entry = self.entry | {"backend": backend or "asyncio", "served": served, "hosted": hosted}
            arguments = {"args": list(request.arguments), "kwargs": {}, "title": request.title}
            start = known.start | {"startups": request.startups} if request.startups else known.start
            run = ServedRun(attrs.evolve(known, secrets=secrets, start=start), entry, arguments, {}, options)
            self.process.attend(run)
        except Exception as error:
            record.release_slot(None)
            if self.options.refuse_writes:
                raise WriteRefused(
                    f"The request was not run, since it could not be logged: {error}"
                ) from error
            record.warn_once(f"some requests go unrecorded: {type(error).__name__}: {error}")
            return None
        (hooks := contextlib.ExitStack()).enter_context(printing.captured())
        if stage == "request":
            _checking.expect_runs()
        return Begun(run, request.title, hooks)

    def _watch_caches(self) -> None:
        caches.watch()
        if self.selection.leaves_some_out and self.selection.sample:
            fills.in_a_throwaway_run = self._in_a_throwaway_run

    def _in_a_throwaway_run(self, work: Callable[[], T]) -> T:
        run = ActiveRun(Live(), FirstCome(), self.process.preamble().secrets.copy())
        run.is_served = run.is_hosted = run.caveats.is_quiet = True
        own: list[T] = []
        with printing.captured():
            run.drive(lambda: own.append(work())).unwrap()
        self.process.learn_from(run)
        return own[0]

    def end(
        self,
        begun: Begun,
        ending: Answer,
        received: Sequence[bytes] = (),
        when_closed: Callable[[], None] = lambda: None,
        *,
        is_kept: bool | None = None,
    ) -> None:
        """Ends a request's run. `received` is what its client sent, other than in headers.

        A caller that decides whether it `is_kept` gets no background check.
        """
        run, store = begun.run, self.options.store
        route = _checking.route_of(begun.title)
        is_checked = is_kept is None and not run.journal.gap and _checking.is_due(route)
        if is_kept is None:
            is_kept = self.selection.keeps_all or ending.error is not None
        run.writer.is_unwanted = not (is_kept or is_checked)

        def closed() -> None:
            try:
                self.process.learn_from(run, received)
                if run.writer.exists and is_checked and not run.journal.gap:
                    _checking.submit(store, run.id, route, is_kept=bool(is_kept))
                if run.writer.exists and not is_kept:
                    store.discard(run.id)
            except (RedriveError, OSError) as error:
                record.warn_once(f"a run that did not fail could not be removed: {error}")
            finally:
                record.release_slot(run)
                when_closed()

        with begun.hooks:
            run.end(ending, closed)

    def end_startup(
        self, begun: Begun, ending: Answer, *, is_wanted: bool = True, is_for_all: bool = True
    ) -> Named | None:
        """Ends a start-up's run, and waits for the disk: no request is being served yet."""
        run = begun.run
        run.writer.is_unwanted = not is_wanted
        with begun.hooks:
            run.end(ending, lambda: None)
        run.writer.commit()
        record.release_slot(None)
        if not is_wanted and run.writer.exists:
            with contextlib.suppress(RedriveError, OSError):
                self.options.store.discard(run.id)
        elif is_wanted and ending.error is None:
            return self.process.add_startup(run, self.options.store, is_for_all=is_for_all)
        elif is_wanted and run.writer.exists:
            warn(f"the start-up that failed is run {run.id}", run=run.id)
        return None

    def record_import(self, load: Callable[[], T]) -> T:
        """Has `load`, which imports the app, recorded as a start-up."""
        if not (
            self.selection.sample and (begun := self.begin("import", lambda secrets: Request("import", ())))
        ):
            return load()
        own: list[T] = []

        def agent() -> None:
            try:
                try:
                    own.append(load())
                finally:
                    begun.run.log_files()
            except BaseException as error:
                self.end_startup(begun, Answer("error", {}, error=error))
                raise
            self.end_startup(begun, Answer("ok", {}))

        begun.run.within(agent)
        return own[0]


class Wrapper:
    """An app that records another. Each protocol has a subclass."""

    def __init__(self, app: Callable[..., Any], service: Service) -> None:
        self.app, self._service = app, service

    def __getattr__(self, name: str) -> Any:
        """So that `app = redrive.asgi(app)` leaves the rest of the module working."""
        if name == "app":
            raise AttributeError(name)
        return getattr(self.app, name)
