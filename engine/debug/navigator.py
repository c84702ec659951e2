"""Moves a session to a position or to the next hit, and keeps it usable when a re-drive fails on the way."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import attrs

from redrive.engine.debug import server
from redrive.engine.debug.positions import ExpressionError, Failed, Position, View
from redrive.engine.debug.replay_process import EndedEarly, Progress, ReplayPool, ReplayProcess
from redrive.engine.debug.search import Found, Search
from redrive.engine.program.replay_setup import ReplaySetup
from redrive.store.errors import RedriveError


class Navigator:
    """The session's position, and the re-drive that is paused there."""

    def __init__(self, job: server.Job, setup: ReplaySetup, spares: int) -> None:
        self.setup, self.position = setup, Position()
        self.progress: Progress = lambda reached, goal: None
        # Why the agent gets no further than some event.
        self.barrier: Failed | None = None
        self.warnings: list[str] = []
        self.task_at: Callable[[int], str] = lambda seq: "main"
        self._job, self._spares = job, spares
        self._current: ReplayProcess | None = None
        self._pool = self._start(warm=True)

    def _start(self, *, warm: bool) -> ReplayPool:
        self._edits = self._times_of_sources()
        modules = server.imported_at_the_top(self.setup) if warm else None
        return ReplayPool(server.start(self._job, self.setup), self._spares, modules)

    def _times_of_sources(self) -> dict[str, int]:
        times = {}
        for source in () if self._job.options.as_recorded else self.setup.recording.sources.values():
            with contextlib.suppress(OSError):
                times[source["path"]] = os.stat(os.path.join(self.setup.folder, source["path"])).st_mtime_ns
        return times

    def follow_edits(self) -> None:
        """Starts afresh after an edit, or a step forward would run the old code and one back the new."""
        if edited := {path for path, _ in self._times_of_sources().items() ^ self._edits.items()}:
            self.close()
            self.setup, self.barrier = ReplaySetup(self.setup.recording.log, self._job.options), None
            self._pool = self._start(warm=True)
            self.warnings.append(f"Edited just now, and used from here on: {', '.join(sorted(edited))}")

    def go(self, target: Position) -> View:
        """Goes to `target`, or as far as the agent gets. After Ctrl-C the position is what it was."""
        while True:
            if self.barrier and self.barrier.seq < target.seq:
                target = Position(self.barrier.seq)
            try:
                return self._go(self._pool, target)
            except EndedEarly as ended:
                may_be_preloading = self._pool.is_warm and ended.failed.seq >= 0
                if not (may_be_preloading and self._try_cold(ended, target)):
                    self._set_barrier(ended.failed, target)
                    target = Position(min(target.seq, ended.failed.seq))

    def _set_barrier(self, failed: Failed, target: Position) -> None:
        if failed.seq < 0 or target == Position():
            raise RedriveError(failed.report)
        # A re-drive that failed at its very target cannot stand there.
        is_short = failed.seq < target.seq or target.tick
        self.barrier = failed if is_short else attrs.evolve(failed, seq=target.seq - 1)

    def _try_cold(self, ended: EndedEarly, target: Position) -> bool:
        """Tries again with no library imported ahead, and keeps to that if the agent gets further.

        A library may act on what the agent did before importing it, such as setting a variable.
        """
        cold = self._start(warm=False)
        try:
            redrive = cold.take(target)
            try:
                redrive.go(target)
                self._view(cold, redrive, target)
                cold.keep(redrive)
            except EndedEarly as again:
                if again.failed.seq <= ended.failed.seq:
                    return False
            self._pool, cold = cold, self._pool
            return True
        finally:
            cold.close()

    def _go(self, pool: ReplayPool, target: Position) -> View:
        self._leave()
        redrive = pool.take(target)
        with self._closing_on_error(redrive):
            redrive.go(target)
            view = self._view(pool, redrive, target)
        # The line is gone if pdb was used to change the agent's way there.
        self._current, self.position = redrive, view.position if target.tick else target
        redrive.goal = self.position
        return view

    def _view(self, pool: ReplayPool, redrive: ReplayProcess, target: Position) -> View:
        redrive.send("view", self.task_at(target.seq), target.is_after_line)
        view: View = pool.wait(redrive, target.seq, self.progress, prepares=pool is self._pool)
        return view

    def fall_back(self, position: Position) -> None:
        """Returns to where an abandoned move began. A re-drive goes there only when one is needed."""
        if position != self.position:
            self._leave()
            self.position = position

    def _leave(self) -> None:
        if self._current:
            self._current.send("forget")
            self._pool.keep(self._current)
            self._current = None

    def search(self, search: Search) -> Found:
        """Raises `EndedEarly` if the agent fails before the search has its answer."""
        begins = [search.start, *filter(None, (watch.since for watch in search.watches))]
        redrive = self._pool.take(min(begins))
        with contextlib.closing(redrive):
            redrive.send("search", search)
            found: Found = self._pool.wait(redrive, search.until.seq, self.progress, prepares=False)
        return found

    def ask(self, *request: Any) -> Any:
        redrive = self._standing()
        try:
            redrive.send(*request)
            answer = redrive.receive()
        except KeyboardInterrupt:
            with self._closing_on_error(redrive):
                redrive.send("forget")
                redrive.receive()
            raise
        except EndedEarly as ended:
            self._current = None
            raise RedriveError(ended.failed.report) from None
        if isinstance(answer, ExpressionError):
            raise answer
        return answer

    def step_by_line(self, task: str, level: int, talk: Callable[[str], str]) -> tuple[str, Position]:
        """Runs pdb, and returns its last output and position. `talk` shows output and reads a line."""
        redrive, self._current = self._standing(), None
        began = Position(redrive.reached, self.position.tick)
        with contextlib.closing(redrive):
            redrive.send("pdb", task, level)
            try:
                while isinstance(said := redrive.receive(), str):
                    redrive.fork.send(talk(said))
            except EndedEarly as ended:
                return f"{ended.failed.report}\n", max(self.position, Position(ended.failed.seq))
        words, now = said
        return words, self.position if now == began else now

    def _standing(self) -> ReplayProcess:
        if self._current is None:
            self.go(self.position)
        assert self._current
        return self._current

    @contextlib.contextmanager
    def _closing_on_error(self, redrive: ReplayProcess) -> Iterator[None]:
        try:
            yield
        except BaseException:
            redrive.close()
            self._current = None
            raise

    def close(self) -> None:
        self._leave()
        self._pool.close()
