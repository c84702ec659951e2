"""The pytest fixtures, markers and options that record, replay and explore.

pytest loads this in every project, so it imports little.
"""

import functools
import hashlib
import os
import random
import re
import shlex
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

_MARK, _REPLAYED = "redrive_explore", "redrive"
_RECORDINGS = "recordings"
_MISMATCH = pytest.StashKey[str]()
_IS_LIVE = pytest.StashKey[bool]()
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
    group.addoption(
        "--redrive-record",
        choices=("once", "rewrite"),
        help="Record the marked tests that have no recording, or all of them.",
    )
    group.addoption(
        "--redrive-failures", action="store_true", help="Record every test, and keep those that fail."
    )


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    """Restarts a pytest that is to record with a known hash seed, on which the order of sets depends."""
    is_command = Path(sys.argv[0]).name in ("pytest", "py.test") or Path(sys.argv[0]).match(
        "pytest/__main__.py"
    )
    is_worker = hasattr(config, "workerinput")
    if (
        _records(config)
        and is_command
        and not is_worker
        and not os.environ.get("PYTHONHASHSEED", "").isdigit()
    ):
        if capture := config.pluginmanager.get_plugin("capturemanager"):
            capture.stop_global_capturing()
        os.chdir(config.invocation_params.dir)
        seed = str(int.from_bytes(os.urandom(4)))
        os.execve(
            sys.executable, [sys.executable, *sys.orig_argv[1:]], {**os.environ, "PYTHONHASHSEED": seed}
        )


def _records(config: pytest.Config) -> bool:
    return bool(config.getoption("redrive_record") or config.getoption("redrive_failures"))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{_MARK}(**options): run the test under many schedules.")
    config.addinivalue_line("markers", f"{_REPLAYED}: replay the test from its recording.")
    if _records(config):
        from redrive._hosting.pytest import Recorder

        config.pluginmanager.register(Recorder(_is_to_be_recorded, _bundle_to_write))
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


def _bundle_of(item: pytest.Item) -> Path:
    from redrive.adapters.servers.pytest import names_of

    names = names_of(item)
    name = re.sub(r"[^\w.-]+", "-", names.replace("::", "."), flags=re.ASCII).strip("-")[:100]
    # Two sets of parameters must not share a file, even where case does not count.
    digest = f"-{hashlib.sha256(names.encode()).hexdigest()[:6]}" * (name != names.replace("::", "."))
    return item.path.parent / _RECORDINGS / item.path.stem / f"{name}{digest}.redrive"


def _bundle_to_write(item: pytest.Item) -> Path | None:
    if not item.get_closest_marker(_REPLAYED):
        return None
    if _IS_LIVE not in item.stash:
        mode = item.config.getoption("redrive_record")
        item.stash[_IS_LIVE] = mode == "rewrite" or (mode == "once" and not _bundle_of(item).exists())
    return _bundle_of(item) if item.stash[_IS_LIVE] else None


def _is_to_be_recorded(item: pytest.Function) -> bool:
    if item.get_closest_marker(_REPLAYED):
        return _bundle_to_write(item) is not None
    is_ours = item.get_closest_marker(_MARK) or {"redrive_replay", "redrive_explore"} & set(item.fixturenames)
    return bool(item.config.getoption("redrive_failures") and not is_ours)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    """Has a marked test replayed in place of being run. None of its fixtures is set up in this process."""
    if (
        isinstance(item, pytest.Function)
        and item.get_closest_marker(_REPLAYED)
        and not _bundle_to_write(item)
    ):
        from redrive.engine.run import isolation

        # The replay itself comes this way too.
        if not isolation.is_sealed():
            vars(item).update(
                setup=functools.partial(_replay, item), runtest=functools.partial(_report, item)
            )


def _replay(item: pytest.Function) -> None:
    """Comes at the set-up, before any plugin has wrapped the test for its call."""
    import redrive
    from redrive.adapters.servers import pytest_replay
    from redrive.adapters.servers.pytest import names_of

    bundle = _bundle_of(item)
    test = shlex.quote(f"{os.path.relpath(item.path, item.config.invocation_params.dir)}::{names_of(item)}")
    if not bundle.exists():
        item.stash[_MISMATCH] = (
            f"This test has no recording. To make one: pytest {test} --redrive-record once"
        )
        return
    own = {name: vars(item).pop(name) for name in ("setup", "runtest")}
    pytest_replay.collected = item
    try:
        # A bundle beside the test is as much the project's as the test is.
        notes = redrive.replay(bundle, trust=True).notes
    except (redrive.Diverged, redrive.RedriveError):
        # A new process has the recording's hash seed, and no other test's state.
        done = _run(["replay", "--trust", os.path.relpath(bundle)], None)
        notes = done.stderr.splitlines()
        if done.returncode:
            item.stash[_MISMATCH] = f"{done.stderr}To record it again: pytest {test} --redrive-record rewrite"
    finally:
        pytest_replay.collected = None
        vars(item).update(own)
    if _MISMATCH not in item.stash:
        _warn_of(notes, 1)


def _report(item: pytest.Item) -> None:
    __tracebackhide__ = True
    if mismatch := item.stash.get(_MISMATCH, None):
        pytest.fail(mismatch, pytrace=False)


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
    if (done := _run(words, where)).returncode:
        pytest.fail(done.stdout + done.stderr + _how_to_repeat(options), pytrace=False)
    _warn_of((done.stdout + done.stderr).splitlines(), 2 if command == "replay" else 3)
    return done.stdout


def _run(words: list[str], folder: Path | None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-P", "-m", "redrive", *words],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="backslashreplace",
    )


def _warn_of(lines: list[str], stacklevel: int) -> None:
    for line in map(str.strip, lines):
        if line.startswith(_WARNINGS):
            warnings.warn(line, stacklevel=stacklevel + 1)


def _flags(options: dict[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        for each in value if isinstance(value, list | tuple) else [value]:
            if each is not None and each is not False:
                yield f"--{name.replace('_', '-')}" + ("" if each is True else f"={each}")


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
    if report.verdict in ("failed", "inconclusive"):
        pytest.fail(f"{text}\n{_how_to_repeat(options)}", pytrace=False)
    pyfuncitem.user_properties.append((_EXPLORED, text))
    return True


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Prints how far each passing test explored, and with which seed, and the run of each that failed."""
    reports = (each for kind in terminalreporter.stats.values() for each in kind)
    runs = {
        id: each.nodeid
        for each in reports
        for name, id in getattr(each, "user_properties", ())
        if name == "redrive run"
    }
    passed = terminalreporter.stats.get("passed", ())
    said = [
        (each.nodeid, text) for each in passed for name, text in each.user_properties if name == _EXPLORED
    ]
    said += [(test, f"redrive replay {id}") for id, test in runs.items()]
    if said:
        terminalreporter.section("redrive")
    for test, text in said:
        terminalreporter.line(f"{test}: {text.rstrip()}")
