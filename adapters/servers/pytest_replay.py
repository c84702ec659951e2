"""Stands in for pytest's main loop in a re-drive: collects the one test, and runs it."""

import contextlib
import functools
import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import pytest
from _pytest.config import _prepareconfig
from _pytest.runner import runtestprotocol

from redrive.adapters.servers import pytest as tests
from redrive.engine.program.hosting import Host, keep_for_ever
from redrive.engine.run import isolation
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.divergence import Stopped
from redrive.scheduler.task import acting_as, here
from redrive.store.errors import RedriveError

# Set by a pytest that is about to fork for a replay, and has the test at hand.
collected: Any = None


class _WideFixtures:
    """A plugin that sets each up from its start-up run, or sealed if that had nothing to log."""

    def __init__(self, host: Host) -> None:
        self._host = host

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Any:
        if here.task or fixturedef.scope == "function":
            return None

        def set_up() -> None:
            tests.set_up_fixture(fixturedef, request)

        def drive(run: ActiveRun) -> Answer:
            return run.drive(set_up)

        if not self._host.follow(tests.title_of(fixturedef), drive):
            with isolation.while_loading():
                set_up()
        return True


class _Protocol:
    """A plugin that runs a test within the others' wrappers, and keeps its reports from them."""

    reports: Sequence[pytest.TestReport] = ()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: Any, nextitem: Any) -> bool:
        self.reports = runtestprotocol(item, log=False, nextitem=nextitem)
        return True


def _collect(host: Host) -> Any:
    names, options = host.arguments
    test = f"{os.path.join(host.folder, str(host.entry.path))}::{names}"
    allowed = [each for each in options if each.partition("=")[0] in tests.OPTIONS]
    sys.dont_write_bytecode = True
    # pytest's own words go there.
    with contextlib.redirect_stdout(io.StringIO()) as said, warnings.catch_warnings(action="ignore"):
        config = _prepareconfig([test, "--capture=no", *allowed])
        config._do_configure()
    session = pytest.Session.from_config(config)
    config.hook.pytest_sessionstart(session=session)
    if items := session.perform_collect():
        return items[0]
    errors = config.pluginmanager.get_plugin("terminalreporter").stats.get("error", ())  # type: ignore[union-attr]
    raise RedriveError("\n".join([said.getvalue().strip(), *(str(each.longrepr) for each in errors)]))


def agent_for(host: Host) -> Callable[[], Any]:
    if host.hosted.stage != "request":
        raise RedriveError(f"Run {host.run.id} is a fixture's, and is re-driven with each test that used it.")
    tests.adapt_pytest()
    try:
        with isolation.while_loading():
            item = collected or _collect(host)
    except (Exception, Stopped) as error:
        raise RedriveError(
            f"The test {host.entry.path}::{host.arguments[0]} cannot be collected: {error}"
        ) from None
    keep_for_ever(item)
    item.config.pluginmanager.register(_WideFixtures(host))
    for each in tests.wide_fixtures(item):
        each.cached_result = None
        each._finalizers.clear()
    # pytest has a test on its stack while its fixtures are set up, and expects it not to be there before.
    stack = item.session._setupstate
    stack.stack.pop(item, None)
    item.setup = functools.partial(tests.set_up_wide_fixtures, item)
    stack.setup(item)
    stack.stack.pop(item)
    del item.setup
    return functools.partial(_run, item)


def _run(item: Any) -> None:
    task = here.task

    def within(work: Callable[[], Any]) -> Any:
        __tracebackhide__ = True
        with acting_as(task):
            return work()

    with acting_as(None):
        phases = tests.Phases(item, lambda: within)
        item.config.pluginmanager.register(protocol := _Protocol())
        # With its parent next, nothing wider is torn down.
        item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        if task and not task.scheduler.stopped_by:
            print(
                *(f"{each.longrepr}\n" for each in protocol.reports if each.failed),
                sep="",
                end="",
                file=sys.stderr,
            )
    if phases.error:
        raise phases.error
