"""A pytest test as a run's agent: its own fixtures, its body and their teardown.

A fixture of a wider scope is set up once for many tests, so each is a start-up run.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import pytest
import trio

from redrive.engine.run.reads import Kind, read
from redrive.scheduler.task import here

# Does one part of the test as the agent.
Within = Callable[[Callable[[], Any]], Any]
# The options that a re-drive gives pytest again, with their names in its configuration. A bundle does not get
# to give any other, since some name code to run.
OPTIONS = {
    "--verbosity": "verbose",
    "--import-mode": "importmode",
    "--asyncio-mode": "asyncio_mode",
    "--anyio-mode": "anyio_mode",
}
_OVERRIDDEN = ("setup", "runtest", "addfinalizer")


class Phases:
    """A plugin that has one test's phases done by the agent, and notes the first error."""

    def __init__(self, item: Any, begin: Callable[[], Within]) -> None:
        """`begin` is called once the wider fixtures are set up."""
        self.error: BaseException | None = None
        self._item = item
        self._within: Within | None = None
        setup, runtest, addfinalizer = item.setup, item.runtest, item.addfinalizer

        def set_up() -> None:
            set_up_wide_fixtures(item)
            self._within = begin()
            self._part(setup)

        item.setup, item.runtest = set_up, functools.partial(self._part, runtest)
        item.addfinalizer = lambda finalizer: addfinalizer(functools.partial(self._part, finalizer))
        item.config.pluginmanager.register(self)
        _log_temporary_folders()
        if "anyio_backend" in item.fixturenames:
            _adapt_anyio()

    def _part(self, work: Callable[[], Any]) -> Any:
        __tracebackhide__ = True
        return self._within(work) if self._within else work()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: Any) -> Any:
        report = yield
        self.error = self.error or (call.excinfo and call.excinfo.value)
        return report

    def restart(self) -> BaseException | None:
        """Gives the error, and is ready for another run of the same test."""
        error, self.error, self._within = self.error, None, None
        return error

    def close(self) -> None:
        self._item.config.pluginmanager.unregister(self)
        for name in _OVERRIDDEN:
            vars(self._item).pop(name, None)


def names_of(item: Any) -> str:
    """What follows the file in the test's id. xdist may have added to the id itself."""
    chain = item.listchain()
    return "::".join(each.name for each in chain[chain.index(item.getparent(pytest.Module)) + 1 :])


def wide_fixtures(item: Any) -> list[Any]:
    """The definitions of those that the test asks for, directly or not, with those that they override."""
    named = item._fixtureinfo.name2fixturedefs
    return [each for name in item.fixturenames for each in named.get(name, ()) if each.scope != "function"]


def set_up_wide_fixtures(item: Any) -> None:
    __tracebackhide__ = True
    for each in wide_fixtures(item):
        if each is item._fixtureinfo.name2fixturedefs[each.argname][-1]:
            item._request.getfixturevalue(each.argname)


def title_of(fixture: Any) -> str:
    return f"fixture {fixture.argname} ({fixture.baseid or 'all tests'})"


def set_up_fixture(fixture: Any, request: Any) -> Any:
    from _pytest.fixtures import pytest_fixture_setup

    __tracebackhide__ = True
    return pytest_fixture_setup(fixture, request)


@functools.cache
def _log_temporary_folders() -> None:
    """Their names count pytest's sessions."""
    for name in ("mktemp", "getbasetemp"):
        setattr(pytest.TempPathFactory, name, _as_read(getattr(pytest.TempPathFactory, name)))


def _as_read(method: Any) -> Any:
    @functools.wraps(method)
    def logged(*args: Any, **kwargs: Any) -> Any:
        return read("pytest folder", lambda: method(*args, **kwargs), kind=Kind.EXACT)

    return logged


@functools.cache
def _adapt_anyio() -> None:
    """anyio runs trio in guest mode, which no run can follow. Only an async fixture needs that."""
    runner: Any = importlib.import_module("anyio._backends._trio").TestRunner
    as_guest = runner.run_test

    def run_test(own: Any, test: Any, kwargs: dict[str, Any]) -> None:
        __tracebackhide__ = True
        if here.task and own._send_stream is None:
            trio.run(functools.partial(test, **kwargs), **own._options)
        else:
            as_guest(own, test, kwargs)

    runner.run_test = run_test
