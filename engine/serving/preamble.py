"""What the runs of one server all begin with: its start-up runs, its secrets, and its process's state."""

import contextlib
import os
import sys
from collections.abc import Sequence
from typing import Any

import attrs

from redrive.engine import recorder
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.project import KeptSources
from redrive.engine.secrets.detection.values import SHORTEST, looks_random
from redrive.engine.secrets.logged.event_text import show_event
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.variables.state import environment
from redrive.scheduler.origins import adopted, loaded_files
from redrive.store.disk.folders import RUNS
from redrive.store.disk.locks import FolderLock
from redrive.store.errors import RedriveError
from redrive.store.events import MarkType
from redrive.store.log import Log
from redrive.store.runs import Store

_VARIABLE = "environment "
# How a start event names a start-up: by its id, its seed and its head.
Named = list[str]


@attrs.frozen
class Preamble:
    """The part of a served run's beginning that is the same for many. It is slow to find."""

    secrets: Secrets
    # Those whose text is in the start event or in a start-up.
    modules: frozenset[str]
    start: dict[str, Any]


@attrs.define
class _Startup:
    """A start-up run that has ended."""

    run: ActiveRun
    store: Store
    # Whether every later run follows it, and so may leave out what it has.
    is_for_all: bool
    # Kept open, so that it can be put back if the store is deleted.
    log: Log | None = None
    lock: FolderLock | None = None
    # All the text in it.
    text: bytes = b""

    @property
    def named(self) -> Named:
        return [self.run.id, self.run.seed, self.log.head if self.log else ""]

    def hold(self) -> None:
        with contextlib.suppress(RedriveError, OSError):
            self.lock, self.log = self.store.hold_startup(self.run.id), self.store.open(self.run.id)
            texts: list[bytes] = []
            for event in self.log.events():
                show_event(event, texts.append)
            self.text = b"\0".join(texts)


class Process:
    """What the runs of one process, or of one app in it, have in common."""

    def __init__(self, patterns: Sequence[str]) -> None:
        # Files of the project that no run is to keep.
        self.left_out: frozenset[str] = frozenset()
        self._secrets = Secrets(patterns)
        self._startups: list[_Startup] = []
        self._kept: frozenset[str] = frozenset()
        # Those that agents have read. One run may read a variable, and leave the value for the next.
        self._variables: frozenset[str] = frozenset()
        self._cached: tuple[object, Preamble] | None = None

    def preamble(self) -> Preamble:
        # pytest names each test in that one.
        variables = {**vars(os.environ)["_data"], b"PYTEST_CURRENT_TEST": None}
        key = os.getcwd(), len(sys.modules), adopted(), variables, self._variables, self.left_out
        if not ((cached := self._cached) and cached[0] == key):
            cached = self._cached = key, self._find()
        return cached[1]

    def _find(self) -> Preamble:
        secrets, files = self._secrets.copy(), self._files()
        secrets.learn_environment(environment())
        secrets.learn_dotenv()
        sources = KeptSources(secrets)
        sources.go_on_from(sources.folder, self._kept)
        start = recorder.describe_process(secrets, sources, files, have_run=True, variables=self._variables)
        if named := [each.named for each in self._startups if each.is_for_all]:
            start |= {"startups": named, "packages": {}}
        return Preamble(secrets, self._kept.union(files), start)

    def attend(self, run: ActiveRun) -> None:
        """Has a run log, as it ends, the project's modules that others have imported since it began."""
        modules = len(sys.modules)

        def catch_up(run: ActiveRun) -> None:
            if len(sys.modules) != modules and (kept := run.sources.add(self._files())):
                variables = self.preamble().start["environment"]
                run.mark(run.scheduler.main.task, MarkType.SOURCE, sources=kept, environment=variables)

        run.before_end.append(catch_up)

    def _files(self) -> dict[str, str]:
        return {name: file for name, file in loaded_files().items() if file not in self.left_out}

    def add_startup(self, run: ActiveRun, store: Store, *, is_for_all: bool) -> Named:
        """Keeps a run whose log is closed, for later runs to follow."""
        self._startups.append(startup := _Startup(run, store, is_for_all))
        startup.hold()
        self._secrets, self._cached = run.secrets.copy(), None
        if is_for_all:
            self._kept = run.sources.modules
        # Its tasks live on by design.
        run.remains.id = ""
        return startup.named

    def learn_from(self, run: ActiveRun, received: Sequence[bytes] = ()) -> None:
        """Called off the loop as a run ends. `received` is what its client sent."""
        names = {
            source.removeprefix(_VARIABLE) for source in list(run.settings) if source.startswith(_VARIABLE)
        }
        if not names <= self._variables:
            self._variables |= names
        for startup in self._startups:
            if startup.log and not os.path.isdir(f"{startup.store.path}/{RUNS}/{startup.run.id}"):
                with contextlib.suppress(RedriveError):
                    startup.store.take_startups([startup.log], is_own=True)
                    startup.hold()
            if run.secrets.late.learned:
                self._take_out_secrets(startup, run.secrets, received)

    def _take_out_secrets(self, startup: _Startup, secrets: Secrets, received: Sequence[bytes]) -> None:
        """A key that a start-up read may be recognised only when a request uses it."""
        for name in {name for spelling, name in secrets.late.learned if spelling in startup.text}:
            value = secrets.register.values.get(name, b"")
            # Or a cookie that repeats a word of the source would spoil the start-up for every run.
            if value and (looks_random(value, SHORTEST) or not any(value in each for each in received)):
                for own in (startup.run.secrets, self._secrets):
                    own.learn_as(name, secrets)
                startup.run.journal.catch_up()
                startup.hold()
                self._cached = None
