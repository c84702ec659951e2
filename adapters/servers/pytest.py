"""A pytest test as a run's agent: its own fixtures, its body and their teardown.

A fixture of a wider scope is set up once for many tests, so each is a start-up run.
"""

import functools
from collections.abc import Callable
from typing import Any

import pytest
import trio

from redrive.engine.run.reads import Kind, read
from redrive.scheduler.modules import installed_versions
from redrive.scheduler.patching import registry
from redrive.scheduler.patching.patch import Adapter, Patch
from redrive.scheduler.task import here
from redrive.store.errors import RedriveError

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
        if "anyio_backend" in item.fixturenames:
            _apply("anyio", _adapt_anyio)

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


def adapt_pytest() -> None:
    """Comes before any test is recorded or replayed. Raises if this version of pytest does not fit."""
    _apply("pytest", _adapt_pytest)


@functools.cache
def _apply(library: str, adapter: Adapter) -> None:
    planned = registry.plan(library, installed_versions().get(library, ""), adapter, None)
    if not isinstance(planned, Patch):
        raise RedriveError(f"Tests cannot be recorded or replayed: {planned.with_fix}.")
    planned.apply()


def _adapt_pytest(_: None, patch: Patch) -> None:
    patch.need(pytest.Function, "_fixtureinfo", "_request")
    patch.need(patch.get(patch.module("_pytest.runner"), "pytest_runtest_setup"), "_setupstate")
    patch.need(pytest.Config, "_do_configure")
    patch.need(patch.module("_pytest.config"), "_prepareconfig")
    patch.need(patch.module("_pytest.fixtures").FixtureDef, "_finalizers", "cached_result")
    # Their names count pytest's sessions.
    for name in ("mktemp", "getbasetemp"):
        patch.wrap(pytest.TempPathFactory, name, _as_read)


def _as_read(method: Any) -> Any:
    return lambda *args, **kwargs: read("pytest folder", lambda: method(*args, **kwargs), kind=Kind.EXACT)


def _adapt_anyio(_: None, patch: Patch) -> None:
    """anyio runs trio in guest mode, which no run can follow. Only an async fixture needs that."""

    def without_a_host(as_guest: Any) -> Any:
        def run_test(own: Any, test: Any, kwargs: dict[str, Any]) -> None:
            __tracebackhide__ = True
            if here.task and own._send_stream is None:
                trio.run(functools.partial(test, **kwargs), **own._options)
            else:
                as_guest(own, test, kwargs)

        return run_test

    runner = patch.module("anyio._backends._trio").TestRunner
    patch.need(runner, "_send_stream", "_options")
    patch.wrap(runner, "run_test", without_a_host)
