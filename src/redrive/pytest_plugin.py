"""The pytest fixtures and the marker that replay and explore runs.

pytest loads this in every project, so it imports little.
"""

import functools
import random
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

_MARK = "redrive_explore"
_RUNS = 100
_SEED = pytest.StashKey[int]()
_EXPLORED = "redrive"
# The notes that a passing test warns of. Their modules in `engine/` are too much to import here.
_WARNINGS = (
    "Changed since the recording, and replayed as recorded: ",
    "Refused, since a replay never touches the world: ",
    "Written only to a throwaway copy: ",
    "Read by native code, ",
    "Unguarded. ",
    "Not checked: ",
    "The recording is incomplete, ",
)
# As it was collected, before an async plugin wraps it.
_FUNCTION = pytest.StashKey[Callable[..., Any]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("redrive")
    group.addoption("--redrive-runs", type=int, metavar="N", help="Schedules for each test that explores.")
    group.addoption("--redrive-seed", type=int, metavar="S", help="The seed for each test that explores.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{_MARK}(**options): run the test under many schedules.")
    config.stash[_SEED] = random.SystemRandom().randrange(1 << 30)


@pytest.fixture
def redrive_replay(request: pytest.FixtureRequest, tmp_path: Path) -> Callable[..., str]:
    """`redrive_replay(bundle, folder=None, **options)` fails if it diverges, and gives the agent's output."""
    return functools.partial(_command, request.node, tmp_path, "replay")


@pytest.fixture
def redrive_explore(request: pytest.FixtureRequest, tmp_path: Path) -> Callable[..., str]:
    """`redrive_explore(bundle, folder=None, **options)` fails if a schedule does, and gives the report."""

    def explore(bundle: str | Path, **options: Any) -> str:
        __tracebackhide__ = True
        options = _with_budget(request.node, options)
        report = _command(request.node, tmp_path, "explore", bundle, **options)
        request.node.user_properties.append((_EXPLORED, report))
        return report

    return explore


def _with_budget(item: pytest.Item, options: dict[str, Any]) -> dict[str, Any]:
    given = {name: item.config.getoption(f"redrive_{name}") for name in ("runs", "seed")}
    defaults = {"runs": _RUNS, "seed": item.config.stash[_SEED], "first": True}
    return defaults | options | {name: value for name, value in given.items() if value is not None}


def _command(
    item: pytest.Item,
    store: Path,
    command: str,
    bundle: str | Path,
    folder: str | None = None,
    **options: Any,
) -> str:
    """Runs a command in a new process, which alone can have the run's hash seed and no other test's state."""
    __tracebackhide__ = True
    home = item.path.parent
    where = home / folder if folder is not None and (home / folder).is_dir() else None
    words = [command, str(home / bundle), f"--store={store / 'findings'}", *_flags(options)]
    done = subprocess.run(
        [sys.executable, "-P", "-m", "redrive", *words],
        cwd=where,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="backslashreplace",
    )
    if done.returncode:
        pytest.fail(done.stdout + done.stderr + _how_to_repeat(options), pytrace=False)
    for line in map(str.strip, (done.stdout + done.stderr).splitlines()):
        if line.startswith(_WARNINGS):
            warnings.warn(line, stacklevel=2 if command == "replay" else 3)
    return done.stdout


def _flags(options: dict[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if value is not None and value is not False:
            yield f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")


def _how_to_repeat(options: dict[str, Any]) -> str:
    return f"For the same schedules: pytest --redrive-seed {options['seed']}" if "seed" in options else ""


def pytest_itemcollected(item: pytest.Item) -> None:
    if isinstance(item, pytest.Function) and item.get_closest_marker(_MARK):
        item.stash[_FUNCTION] = item.obj


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    if (mark := pyfuncitem.get_closest_marker(_MARK)) is None:
        return None
    import inspect

    import redrive

    function = pyfuncitem.stash.get(_FUNCTION, pyfuncitem.obj)
    wanted = inspect.signature(function).parameters
    fixtures = {name: value for name, value in pyfuncitem.funcargs.items() if name in wanted}
    options = _with_budget(pyfuncitem, dict(mark.kwargs))
    options.setdefault("store", pyfuncitem._request.getfixturevalue("tmp_path") / "findings")
    try:
        report = redrive.explore(functools.partial(function, **fixtures), **options)
    except redrive.RedriveError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    text = "\n".join(report._lines(str(options["store"]), can_run=False))
    if report.failures:
        pytest.fail(f"{text}\n{_how_to_repeat(options)}", pytrace=False)
    pyfuncitem.user_properties.append((_EXPLORED, text))
    return True


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Prints how far each passing test explored, and with which seed."""
    passed = terminalreporter.stats.get("passed", ())
    said = [
        (each.nodeid, text) for each in passed for name, text in each.user_properties if name == _EXPLORED
    ]
    if said:
        terminalreporter.section("redrive")
    for test, text in said:
        terminalreporter.line(f"{test}: {text.rstrip()}")
