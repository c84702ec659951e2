"""The pytest plugin that records tests. `pytest_plugin` registers it only if it is asked to record."""

import contextlib
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import outcome
import pytest

from redrive._hosting.service import Begun, Request, Service
from redrive.adapters.servers import pytest as tests
from redrive.engine.run.answers import Answer
from redrive.engine.secrets.logged.rescan import without_secrets
from redrive.engine.serving.preamble import Named
from redrive.scheduler.task import here
from redrive.store.bundle import export_bundle
from redrive.store.errors import RedriveError

# The name of the property, on a failed test's last report, that has the id of its run.
RUN = "redrive run"


class Recorder:
    """Makes a run of each test that `wants` picks, and of each fixture that is wider than a test."""

    def __init__(self, wants: Callable[[Any], bool], bundle_for: Callable[[Any], Path | None]) -> None:
        """A test that passes is kept only if `bundle_for` gives a file for it."""
        self._wants, self._bundle_for = wants, bundle_for
        try:
            tests.adapt_pytest()
            self._service = Service({})
        except RedriveError as error:
            raise pytest.UsageError(f"redrive: {error}") from None
        # The start-up of each fixture's present value, and those that a run in the store follows.
        self._startups: dict[Any, Named | None] = {}
        self._made: list[str] = []
        self._needed: set[str] = set()
        self._test_files: frozenset[str] = frozenset()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._test_files = frozenset(str(each.path) for each in session.items)

    def _begin(self, stage: str, module: str, name: str, file: Path, request: Request) -> Begun | None:
        service = self._service
        service.name_app("pytest", module, name)
        # Or each run would keep the text of the whole suite.
        service.process.left_out = self._test_files - {str(file)}
        return service.begin(stage, lambda secrets: request)

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Any:
        __tracebackhide__ = True
        if here.task or fixturedef.scope == "function" or fixturedef.func.__module__.startswith("_pytest."):
            return None
        function, asked = fixturedef.func, Request(tests.title_of(fixturedef), ())
        if not (
            begun := self._begin("fixture", function.__module__, function.__name__, request.node.path, asked)
        ):
            return None

        def agent() -> Any:
            __tracebackhide__ = True
            result = outcome.capture(tests.set_up_fixture, fixturedef, request)
            is_wanted = isinstance(result, outcome.Value) and begun.run.writer.events_so_far > 1
            named = self._service.end_startup(begun, Answer("ok", {}), is_wanted=is_wanted, is_for_all=False)
            self._startups[fixturedef] = named
            self._made += named[:1] if named else ()
            return result.unwrap()

        begun.run.within(agent)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Generator[None, Any, Any]:
        if not (isinstance(item, pytest.Function) and self._wants(item)):
            return (yield)
        recording = _Recording(self, item)
        try:
            return (yield)
        finally:
            recording.close()

    def begin_test(self, item: Any) -> Begun | None:
        values = {option: item.config.getoption(name, None) for option, name in tests.OPTIONS.items()}
        given = [f"{option}={value}" for option, value in values.items() if value is not None]
        startups = [named for each in tests.wide_fixtures(item) if (named := self._startups.get(each))]
        names = tests.names_of(item)
        request, function = (
            Request(names, [names, given], startups=startups),
            names.partition("[")[0].replace("::", "."),
        )
        return self._begin("request", item.module.__name__, function, item.path, request)

    def end_test(self, item: Any, begun: Begun, error: BaseException | None, *, has_failed: bool) -> None:
        run, store, bundle = begun.run, self._service.options.store, None if error else self._bundle_for(item)
        ending = Answer("error", {}, error=error) if error else Answer("ok", {})
        run.within(lambda: self._service.end(begun, ending, is_kept=bool(has_failed or bundle)))
        if has_failed or bundle:
            run.writer.commit()
        if has_failed and run.writer.exists:
            self._needed.update(run.writer.startups)
            item.user_properties.append((RUN, run.id))
        elif bundle:
            if flaw := run.journal.gap or next(iter(run.caveats.flaws), None):
                self._needed.update(run.writer.startups)
                raise RedriveError(f"Run {run.id} would not replay, so it was not saved: {flaw}")
            bundle.parent.mkdir(parents=True, exist_ok=True)
            with store.open(run.id) as log:
                export_bundle(without_secrets(log, self._service.options.secrets), bundle)
            store.discard(run.id)

    def pytest_unconfigure(self) -> None:
        for id in set(self._made) - self._needed:
            with contextlib.suppress(RedriveError, OSError):
                self._service.options.store.discard(id)


class _Recording:
    """A plugin for the length of one test. It ends the run as the teardown's report is made."""

    def __init__(self, recorder: Recorder, item: Any) -> None:
        self._recorder, self._item = recorder, item
        self._begun: Begun | None = None
        self._has_failed = False
        self._phases = tests.Phases(item, self._begin)
        item.config.pluginmanager.register(self)

    def _begin(self) -> tests.Within:
        self._begun = self._recorder.begin_test(self._item)
        return self._begun.run.within if self._begun else lambda work: work()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any) -> Generator[None, Any, Any]:
        report = yield
        self._has_failed |= report.failed
        if report.when == "teardown":
            try:
                self._end()
            except (RedriveError, OSError) as error:
                report.outcome, report.longrepr = "failed", f"redrive: {error}"
            report.user_properties = list(item.user_properties)
        return report

    def _end(self) -> None:
        """A plugin that tries a test again then gets a new run."""
        (begun, self._begun), (has_failed, self._has_failed) = (self._begun, None), (self._has_failed, False)
        error = self._phases.restart()
        if begun:
            self._recorder.end_test(self._item, begun, error, has_failed=has_failed)

    def close(self) -> None:
        self._item.config.pluginmanager.unregister(self)
        if self._begun:
            # Ctrl-C.
            self._phases.error = KeyboardInterrupt()
            self._end()
        self._phases.close()
