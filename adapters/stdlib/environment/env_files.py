"""Support for libraries that load `.env` files.

The loader runs as the world, and only used values are logged.
"""

import collections.abc
import functools
import io
import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

import outcome

from redrive.adapters.stdlib.environment import environ, unlogged_values
from redrive.adapters.stdlib.files import paths
from redrive.adapters.stdlib.files.paths import CapturedPath
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import current_run
from redrive.engine.run.reads import Kind, read
from redrive.engine.secrets.placeholders import numbered
from redrive.engine.variables.state import environment
from redrive.scheduler.task import acting_as, here

Values = Mapping[str, str | None]


def captured(file: Any) -> CapturedPath | None:
    """Names the file, given a path or an open file.

    None if the loader is to run unhooked, as on text in memory.
    """
    if not (run := here.task and current_run()) or not unlogged_values.keeps_only_used(run):
        return None
    if isinstance(file, io.TextIOWrapper):
        file = getattr(file, "name", None)
    return paths.to_read(file) if file and file != "<stdin>" else None


def todays(stream: Any) -> Any:
    """Returns a stream with the file's real content: one opened during a replay is empty.

    Called as the world.
    """
    if not isinstance(stream, io.TextIOWrapper):
        return stream

    def from_disk() -> Any:
        with open(stream.name, encoding=stream.encoding) as real:
            return io.StringIO(real.read())

    return _run_of_thread().only_live(lambda: stream, from_disk)


def _run_of_thread() -> ActiveRun:
    assert here.thread
    return cast(ActiveRun, here.thread.scheduler.world)


def _as_world(file: CapturedPath, load: Callable[[], tuple[Values, Any]]) -> tuple[Any, list[str], Values]:
    """Runs `load`, which returns variables and a result.

    Returns the logged result and names, and today's values.
    """
    run, values = _run_of_thread(), dict[str, str | None]()

    @functools.cache
    def attempt() -> Any:
        return outcome.capture(load)

    def fetch() -> Any:
        if isinstance(error := getattr(attempt(), "error", None), UnicodeDecodeError):
            # It holds the file's bytes.
            blanked = bytes(error.start) + error.object[error.start : error.end]
            raise UnicodeDecodeError(error.encoding, blanked, error.start, error.end, error.reason)
        if error:
            raise error
        values.update(attempt().value[0])
        run.secrets.learn_environment({name: value for name, value in values.items() if value})
        return [attempt().value[1], list(values)]

    error = None
    if run.variables.are_todays:
        # Even where the log answers, since a later call may need today's keys.
        with acting_as(None):
            if not (error := getattr(attempt(), "error", None)):
                fetch()
            elif not isinstance(error, Exception):
                raise error
    try:
        result, names = file.look("variables in", fetch)
    except UnicodeDecodeError:
        if not error:
            raise
    else:
        for name in names if run.variables.are_todays else ():
            if name not in values:
                _keep_place(run, name)
        return result, names, values
    raise error


def _keep_place(run: ActiveRun, name: str) -> None:
    """Reserves a missing key's placeholder.

    Keys of one name are numbered as met, and the next must not shift.
    """
    label = "_".join(re.findall("[A-Za-z0-9]+", name))
    names = (numbered(label, count) for count in itertools.count(1))
    run.secrets.reserve([next(each for each in names if not label or run.secrets.unknown_in(each.encode()))])


def into_environment(file: CapturedPath, load: Callable[[], Any]) -> Any:
    """Runs a loader that sets variables. Each is then logged like any other, when it is looked up."""

    def changes() -> tuple[Values, Any]:
        before = environment()
        with environ.giving_way():
            result = load()
        now = environment()
        return {name: value for name, value in now.items() if before.get(name) != value}, result

    result, names, _ = _as_world(file, changes)
    run = _run_of_thread()
    run.variables.loaded.update(names)
    for name in names:
        environ.take_as_loaded(run, name)
    return result


def variables(file: CapturedPath, load: Callable[[], Values]) -> "OnDemand":
    """Runs a loader that returns a dict."""
    _, names, values = _as_world(file, lambda: (load(), None))
    found = OnDemand({name: values.get(name) for name in names})
    loads = _run_of_thread().variables.files
    loads[file.name] += 1
    found.origin = f"#{loads[file.name]} in {file.name}"
    found.origins = dict.fromkeys(names, found.origin)
    return found


class OnDemand(dict[str, Any]):
    """A dict of variables, for a library to keep, in which looking up a value is a read."""

    # Which loading of which file it is from, and each of its values. One that was set since has none.
    origin = ""
    origins: Mapping[str, str] = {}

    def today(self, name: str) -> Any:
        return super().__getitem__(name)

    def __getitem__(self, name: str) -> Any:
        if name not in self.origins or not (run := here.task and current_run()):
            return self.today(name)
        real: list[Any] = []

        def fetch() -> Any:
            real.append(held := self.today(name))
            return held and run.secrets.hide_if_password(held, name)

        logged = read(f"variable {name} {self.origins[name]}", fetch, kind=Kind.SETTING)
        return real[0] if real else logged

    def __setitem__(self, name: str, value: Any) -> None:
        self.origins = {each: origin for each, origin in self.origins.items() if each != name}
        super().__setitem__(name, value)

    def __iter__(self) -> Iterator[str]:
        """Having this makes `dict(self)` look each value up."""
        return super().__iter__()

    def __repr__(self) -> str:
        return repr(dict(self))

    def copy(self) -> dict[str, Any]:
        return dict(self)

    def take(self, other: "OnDemand") -> None:
        super().update(dict.items(other))
        self.origins = {**self.origins, **other.origins}

    get: Any = collections.abc.Mapping.get
    items: Any = collections.abc.Mapping.items
    values: Any = collections.abc.Mapping.values
    __eq__: Any = collections.abc.Mapping.__eq__
