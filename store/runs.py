"""A folder of runs."""

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs

from redrive.store import folders, index
from redrive.store.bundle import open_bundle
from redrive.store.errors import RedriveError
from redrive.store.folders import RUNS, NewFolder, OldFolder, Taken
from redrive.store.ids import LAST, SUFFIX, objection
from redrive.store.index import Listing
from redrive.store.log import Log, open_run, reading
from redrive.store.sink import WRITE_ERRORS, LogFailed, Sink, cause
from redrive.store.state import read_state, write_state
from redrive.store.writer import LogWriter

__all__ = ["Listing", "Log", "LogFailed", "LogWriter", "Store"]


class Store:
    """Nothing is created on disk until a run is."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        # Absolute, because the agent may change directory.
        self.path = Path(path).absolute()
        self._swept = False

    def create(self, id: str | None, on_failure: Callable[[Exception], None]) -> LogWriter:
        """Begin a run, which appears with its first commit. `on_failure` hears of failed timed commits."""
        try:
            folder = self._reserve(id)
            return LogWriter(folder.id, Sink(folder), on_failure)
        except WRITE_ERRORS as error:
            raise LogFailed(f"Store {self.path} cannot be written: {cause(error)}.") from error

    def reopen(self, id: str, on_failure: Callable[[Exception], None]) -> LogWriter:
        """Become the one writer of a run that is there. Open it for reading only after this."""
        try:
            with reading(f"Run {id}"):
                return LogWriter(id, Sink(OldFolder(self.path, id)), on_failure)
        except WRITE_ERRORS as error:
            raise LogFailed(f"Run {id} cannot be written: {cause(error)}.") from error

    def check_free(self, id: str) -> None:
        """For whoever will only create the run after long work."""
        _check_id(id)
        if os.path.exists(self.path / RUNS / id):
            raise RedriveError(f"Another run is called {id} in {self.path}: choose another id.")

    def open(self, ref: str | os.PathLike[str]) -> Log:
        """Open a run by its id, a unique prefix, `last`, or the path of a bundle."""
        if _is_path(ref):
            return open_bundle(ref)
        return open_run(self.path / RUNS / self._resolve(os.fspath(ref)))

    def summaries(self, summarize: Callable[[Log], dict[str, Any]], *, version: int = 0) -> list[Listing]:
        """Every run, oldest first. Summaries are cached as JSON: raise `version` when they change."""
        return index.listings(self.path, self._ids(), summarize, version)

    def remove(self, ref: str | os.PathLike[str]) -> str:
        """Delete a run, readable or not, and return its id."""
        if _is_path(ref):
            raise RedriveError(f"{os.fspath(ref)} is a path, not a run in {self.path}: give the run's id.")
        id = self._resolve(os.fspath(ref))
        try:
            folders.delete(self.path, id)
            index.forget(self.path, id)
        except OSError as error:
            raise RedriveError(f"Run {id} cannot be removed: {cause(error)}.") from error
        return id

    def import_bundle(
        self, path: str | os.PathLike[str], id: str | None = None, *, is_own: bool = False
    ) -> str:
        """Bring a bundle in, under its own id or `id`, and return that id. `is_own` if our worker made it."""
        with open_bundle(path) as log:
            id = log.id if id is None else id
            try:
                try:
                    with contextlib.closing(Sink(self._reserve(id))) as sink:
                        sink.copy(log.chain(), log.gap, imported=not is_own, signature=log.signature)
                except Taken:
                    self._import_again(log, id)
            except WRITE_ERRORS as error:
                raise LogFailed(f"Store {self.path} cannot be written: {cause(error)}.") from error
        return id

    def _import_again(self, log: Log, id: str) -> None:
        folder = self.path / RUNS / id
        if not folder.exists():
            raise RedriveError(f"Run {id} is already being written in {self.path}: choose another id.")
        with open_run(folder) as present:
            if present.head != log.head:
                raise RedriveError(f"Another run is called {id} in {self.path}: choose another id.")
            if not present.active:
                # Whoever has just imported a run expects `last` to mean it.
                with reading(f"Run {id}"):
                    state = read_state(folder)
                write_state(folder, attrs.evolve(state, made=time.time_ns()))

    def _reserve(self, id: str | None) -> NewFolder:
        if id is not None:
            _check_id(id)
        if not self._swept:
            folders.sweep(self.path)
            self._swept = True
        while True:
            try:
                return NewFolder(self.path, id or os.urandom(4).hex())
            except Taken:
                if id is not None:
                    raise

    def _ids(self) -> list[str]:
        with reading(f"Store {self.path}"):
            try:
                with os.scandir(self.path / RUNS) as entries:
                    return [entry.name for entry in entries if entry.is_dir() and not objection(entry.name)]
            except FileNotFoundError:
                return []

    def _resolve(self, ref: str) -> str:
        if not objection(ref) and os.path.isdir(self.path / RUNS / ref):
            return ref
        ids = self._ids()
        if not ids:
            raise RedriveError(f"There is no run {ref!r}: {self.path} holds no runs.")
        if ref == LAST:
            return max(ids, key=lambda id: (index.made(self.path / RUNS / id), id))
        matches = sorted(id for id in ids if ref and id.startswith(ref))
        if not matches:
            raise RedriveError(f"There is no run {ref!r} in {self.path}.")
        if len(matches) > 1:
            shown = ", ".join(matches[:5]) + (", ..." if len(matches) > 5 else "")
            raise RedriveError(f"{ref!r} is ambiguous: {len(matches)} runs begin with it ({shown}).")
        return matches[0]


def _check_id(id: str) -> None:
    if reason := objection(id):
        raise RedriveError(f"{id!r} cannot be a run's id: {reason}.")


def _is_path(ref: str | os.PathLike[str]) -> bool:
    return not isinstance(ref, str) or (("/" in ref or ref.endswith(SUFFIX)) and "\0" not in ref)
