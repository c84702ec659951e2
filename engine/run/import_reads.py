"""Logs what a library reads while it is imported: clocks, entropy and variables.

A library is imported as the world, once a process, by whoever needs it first. So these reads belong to no
task and have no place in the log's order. They are found by their module, and a replay may import that module
at another time, or never. A read that the log lacks is made for real.
"""

import collections
import contextlib
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import attrs

from redrive.engine.run.journal import Journal
from redrive.engine.secrets.scrubber import Secrets
from redrive.scheduler.origins import Origin, origin_of
from redrive.scheduler.patching.rebinding import Replacement
from redrive.scheduler.task import here
from redrive.store import codec
from redrive.store.events import Encoded, ReadEvent

# Those of redrive's modules that only pass a library's read on.
_HOOKS = re.compile(
    r"redrive\.(engine\.run\.\w*reads|adapters\.stdlib\.(clocks|entropy|environment\.\w+)"
    r"|adapters\.libraries\.pydantic_settings)"
)
# These say where a library finds its own files, which come from today's disk.
_OF_THE_MACHINE = re.compile(
    r"environment (HOME|TMPDIR|VIRTUAL_ENV|CONDA_PREFIX|(LD_LIBRARY_|PYTHON)?PATH|XDG_\w+|SSL_CERT_\w+"
    r"|\w+_CA_BUNDLE)"
)
# The module, the source, the function that asked, and how often it had asked before.
_Key = tuple[str, str, str, int]


class RecordedImports:
    """A recording's reads at import. The runs that follow it in one process share this."""

    def __init__(self) -> None:
        self.by_key: dict[_Key, ReadEvent] = {}
        self.first: dict[str, ReadEvent] = {}
        # Modules that this process had imported already, with reads of its own.
        self.too_late: set[str] = set()
        # The fields of each read that this process has made since.
        self.made: list[dict[str, Any]] = []

    def note(self, module: str, event: ReadEvent) -> None:
        self.by_key.setdefault((module, event.source, *event.site), event)
        self.first.setdefault(event.source, event)
        if module in sys.modules:
            self.too_late.add(module)

    def has_entropy(self) -> bool:
        return any(source.startswith(("random", "uuid")) for source in self.first)


@attrs.define
class ImportReads:
    """Answers and logs the reads of the libraries that one run imports."""

    secrets: Secrets
    journal: Journal
    recorded: RecordedImports = attrs.Factory(RecordedImports)
    # Puts in what stands for the recording's secrets in this run.
    with_keys: Callable[[Encoded], Encoded] = lambda encoded: encoded
    # Whether variables that are set keep the values that they have now.
    prefers_today: bool = False
    _counts: collections.Counter[tuple[str, str, str]] = attrs.Factory(collections.Counter)
    _first_values: dict[str, Any] = attrs.Factory(dict)
    _changed: set[str] = attrs.Factory(set)
    # By clock: how far the recording's was ahead of today's.
    _leads: dict[str, Any] = attrs.Factory(dict)
    _logged: set[int] = attrs.Factory(set)

    def _key(self, module: str, source: str, asker: str) -> _Key:
        self._counts[module, source, asker] += 1
        return module, source, asker, self._counts[module, source, asker] - 1

    def _value(self, event: ReadEvent) -> Any:
        return event.value and codec.decode(self.with_keys(event.value))

    def drawn(self, module: str, asker: str, source: str, today: Any) -> Any:
        """A reading of a clock, or a draw of entropy."""
        key, value = self._key(module, source, asker), today
        if event := self.recorded.by_key.get(key):
            value = self._value(event)
            if source.startswith("time."):
                self._leads[source] = value - today
        elif source in self._leads:
            # The clock goes on from there, or a loop that waits for it might never end.
            value += self._leads[source]
        self._log(key, value)
        return value

    def setting(self, module: str, source: str, today: Any, hidden: Any, *, is_own: bool) -> Any:
        """The value of a variable or the like. `hidden` is today's, as it may be logged.

        It is logged once, whoever else asks. If it changes, each read from then on is logged.
        """
        key, value = self._key(module, source, "import"), today
        event = self.recorded.by_key.get(key) or self.recorded.first.get(source)
        if event and not (is_own or (self.prefers_today and today)):
            then = self._value(event)
            if not (_OF_THE_MACHINE.fullmatch(source) and _is_elsewhere(then)):
                value, hidden = then, event.value and codec.decode(event.value)
        is_new = source not in self._first_values
        if self._first_values.setdefault(source, hidden) != hidden:
            self._changed.add(source)
        if is_new or source in self._changed:
            self._log(key, hidden)
        return value

    def _log(self, key: _Key, value: Any) -> None:
        module, source, *site = key
        logged = self.secrets.scrub(codec.encode(value, lenient=True))
        data = {"source": source, "site": site, "value": logged, "module": module, "inner": True}
        self.recorded.made.append(data)
        if self.journal.log("read", "main", data) >= 0:
            self._logged.add(id(data))

    def log_the_rest(self) -> None:
        """Logs the reads that came before this run's log began, as in a process that it was forked from."""
        for data in self.recorded.made[:]:
            if id(data) not in self._logged:
                self.journal.log("read", "main", data)


def _is_elsewhere(paths: object) -> bool:
    """Whether a variable's value names only places that this machine lacks."""
    return isinstance(paths, str) and paths != "" and not any(map(os.path.exists, paths.split(os.pathsep)))


@attrs.frozen
class Import:
    """The import of one module, while it lasts."""

    reads: ImportReads
    module: str
    # The generators that it has given a seed, by address. What those draw is no input.
    seeded: dict[int, object] = attrs.Factory(dict)

    def drawn(self, source: str, fetch: Callable[[], Any]) -> Any:
        if not (asker := _asker()):
            return fetch()
        with importing(None):
            return self.reads.drawn(self.module, asker, source, fetch())

    def setting(
        self,
        source: str,
        fetch: Callable[[], Any],
        hide: Callable[[Secrets, Any], Any] = lambda secrets, value: value,
        *,
        is_own: bool = False,
    ) -> Any:
        """`is_own` says that this process has set it, and so knows better than the log."""
        if not _asker():
            return fetch()
        with importing(None):
            today = fetch()
            return self.reads.setting(
                self.module, source, today, hide(self.reads.secrets, today), is_own=is_own
            )


def _asker() -> str | None:
    """Names the library's function that is reading, and the hook's caller. None if the read is redrive's."""
    frame: FrameType | None = sys._getframe(1)
    through = ""
    while frame:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if origin_of(code.co_filename) is not Origin.PLUMBING:
            return f"import {module}:{code.co_qualname}{through}"
        if not module.startswith("redrive."):
            through = through or f", through {module}:{code.co_qualname}"
        elif not _HOOKS.fullmatch(module):
            return None
        frame = frame.f_back
    return None


class _Thread(threading.local):
    """What this thread is importing."""

    # The innermost import, if its reads are logged.
    current: Import | None = None
    without_a_run: ImportReads | None = None


_thread = _Thread()


@contextlib.contextmanager
def ahead_of_runs(reads: ImportReads) -> Iterator[None]:
    """For a process that imports a recording's libraries, and then forks the runs that follow it."""
    _thread.without_a_run = reads
    try:
        yield
    finally:
        _thread.without_a_run = None


def without_a_run() -> ImportReads | None:
    return _thread.without_a_run


def current_import() -> Import | None:
    """The import that the calling code is part of, unless it runs as the agent."""
    return None if here.task else _thread.current


class AlsoAtImport(Replacement):
    """A `Replacement` whose handler also serves a library that is being imported."""

    __slots__ = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if here.task is None and _thread.current is None:
            return self._original(*args, **kwargs)
        return self._for_agent(self._original, *args, **kwargs)


@contextlib.contextmanager
def importing(current: Import | None) -> Iterator[None]:
    outer, _thread.current = _thread.current, current
    try:
        yield
    finally:
        _thread.current = outer
