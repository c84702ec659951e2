"""The store: a folder of runs, in which they are created, opened, listed, imported and removed."""

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from redrive.store.disk import changes, folders, startup_marks
from redrive.store.disk.folders import RUNS, NewFolder, OldFolder, Taken
from redrive.store.disk.locks import FolderLock
from redrive.store.disk.state import made, read_state, write_state
from redrive.store.errors import RedriveError
from redrive.store.ids import LAST, SUFFIX, Listing, new_id, objection
from redrive.store.log import Log, open_run, reading
from redrive.store.remote.refs import located, open_anywhere
from redrive.store.writing.sink import WRITE_ERRORS, LogFailed, Sink, cause
from redrive.store.writing.writer import LogWriter

if TYPE_CHECKING:
    from redrive.store.retention.removal import Remove

__all__ = ["DEFAULT_FOLDER", "Listing", "Log", "LogFailed", "LogWriter", "Store"]

DEFAULT_FOLDER = ".redrive"
# Among so few runs, asking each when it was made is quicker than opening the index.
_FEW = 200


class Store:
    """A folder of runs. Nothing is created on disk until a run is."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        # Absolute, because the agent may change directory.
        self.path = Path(path).absolute()
        self._swept = False

    def create(
        self,
        id: str | None,
        on_failure: Callable[[Exception], None],
        *,
        is_fresh: bool = False,
        startups: Sequence[str] = (),
    ) -> LogWriter:
        """Begin a run, which appears with its first commit. `on_failure` hears of failed timed commits.

        `is_fresh` says that the id was drawn at random. `startups` are the ids of the runs that it follows.
        """
        with self._writing():
            folder = self._reserve(id, is_fresh, startups)
            return LogWriter(folder.id, Sink(folder), on_failure)

    def reopen(self, id: str, on_failure: Callable[[Exception], None]) -> LogWriter:
        """Become the one writer of a run that is there. Open it for reading only after this."""
        try:
            with reading(f"Run {id}"):
                folder = OldFolder(self.path, id)
                changes.note(self.path, id)
                return LogWriter(id, Sink(folder), on_failure)
        except WRITE_ERRORS as error:
            raise LogFailed(f"Run {id} cannot be written: {cause(error)}.") from error

    def check_free(self, id: str) -> None:
        """Raises unless `id` is valid and unused, for a caller that creates the run only after long work."""
        _check_id(id)
        if os.path.exists(self.path / RUNS / id):
            raise RedriveError(f"Another run is called {id} in {self.path}: choose another id.")

    def open(self, ref: str | os.PathLike[str]) -> Log:
        """Open a run by its id, a unique prefix, `last`, or the path or URL of a bundle."""
        if _is_path(ref):
            return open_anywhere(ref)
        return open_run(self.path / RUNS / self._resolve(os.fspath(ref)))

    def summaries(self, summarize: Callable[[Log], dict[str, Any]], **question: Any) -> list[Listing]:
        """Lists runs, oldest first, from cached summaries. `index.summaries.Question` has the keywords."""
        from redrive.store.index import summaries

        with reading(f"Store {self.path}"):
            if not self._names(1):
                return []
            return summaries.listings(self.path, summaries.Question(summarize, **question))

    def remove(self, ref: str | os.PathLike[str]) -> str:
        """Delete a run, readable or not, and return its id."""
        if _is_path(ref):
            shown = os.fspath(located(ref))
            raise RedriveError(f"{shown} is a path, not a run in {self.path}: give the run's id.")
        with self.removing() as remove:
            remove(id := self._resolve(os.fspath(ref)))
        return id

    def discard(self, id: str) -> None:
        """Deletes a run that this process has just closed, and that nobody can have copied yet."""
        folders.delete(self.path, id)

    def removing(self) -> contextlib.AbstractContextManager["Remove"]:
        """Gives a function that deletes a run by its whole id. The index is told of them all at the end."""
        from redrive.store.retention.removal import removing

        return removing(self.path)

    def import_bundle(
        self, path: str | os.PathLike[str], id: str | None = None, *, is_own: bool = False
    ) -> str:
        """Bring a bundle in, under its own id or `id`, and return that id. `is_own` if our worker made it."""
        with open_anywhere(path) as log:
            id = log.id if id is None else id
            with self._writing():
                startups = self.take_startups(log.startups, is_own=is_own)
                try:
                    self._copy(log, id, startups, is_own)
                except Taken:
                    self._import_again(log, id)
        return id

    def take_startups(self, startups: Iterable[Log], *, is_own: bool = False) -> list[str]:
        """Brings in those that the store lacks, for a run that is to follow them. Gives the ids of all."""
        ids: list[str] = []
        for log in startups:
            with self._writing(), contextlib.suppress(Taken):
                self._copy(log, log.id, [id for id in ids if id in log.startup_ids()], is_own)
            with self._writing(), contextlib.suppress(FileNotFoundError):
                self.hold_startup(log.id).release()
            ids.append(log.id)
        return ids

    def hold_startup(self, id: str) -> FolderLock:
        """Keeps a start-up from being removed until the lock is released, and then while a run follows it."""
        return startup_marks.hold(self.path / RUNS / id)

    def _copy(self, log: Log, id: str, startups: Sequence[str], is_own: bool) -> None:
        with contextlib.closing(Sink(self._reserve(id, startups=startups))) as sink:
            sink.copy(log.chain(), log.gap, imported=not is_own, signature=log.signature)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except WRITE_ERRORS as error:
            raise LogFailed(f"Store {self.path} cannot be written: {cause(error)}.") from error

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
                changes.note(self.path, id)

    def _reserve(self, id: str | None, is_fresh: bool = False, startups: Sequence[str] = ()) -> NewFolder:
        if id is not None:
            _check_id(id)
        if not self._swept:
            folders.sweep(self.path)
            self._swept = True
        while True:
            try:
                folder = NewFolder(self.path, id or new_id())
            except Taken:
                if id is not None:
                    raise
            else:
                if id is not None and not is_fresh:
                    # The index may still have a namesake that was deleted by hand.
                    changes.note(self.path, id)
                try:
                    startup_marks.mark_follower(folder.path, startups)
                except OSError:
                    folder.release()
                    raise
                return folder

    def ids(self) -> list[str]:
        return list(filter(self._has, self._names()))

    def _has(self, id: str) -> bool:
        return not objection(id) and os.path.isdir(f"{self.path}/{RUNS}/{id}")

    def _names(self, at_most: int | None = None) -> list[str]:
        with reading(f"Store {self.path}"), contextlib.suppress(FileNotFoundError):
            if at_most is None:
                return os.listdir(self.path / RUNS)
            with os.scandir(self.path / RUNS) as entries:
                return [entry.name for entry in itertools.islice(entries, at_most)]
        return []

    def _last(self) -> str | None:
        if len(names := self._names(_FEW + 1)) <= _FEW:
            return max(
                filter(self._has, names), key=lambda id: (made(self.path / RUNS / id), id), default=None
            )
        from redrive.store.index import sync

        with reading(f"Store {self.path}"):
            return sync.last(self.path)

    def _resolve(self, ref: str) -> str:
        if self._has(ref):
            return ref
        if ref == LAST and (id := self._last()):
            return id
        if ref == LAST or not (names := self._names()):
            raise RedriveError(f"There is no run {ref!r}: {self.path} holds no runs.")
        matches = sorted(id for id in names if ref and id.startswith(ref) and self._has(id))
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
