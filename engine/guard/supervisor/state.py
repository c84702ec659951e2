"""What the supervisor remembers: each re-drive's files and notices, and who may reach the world."""

import collections
import contextlib
import enum
import itertools
import json
import os

from redrive.engine.guard.client import (
    HAS_NOTICES,
    IS_UNCHANGED,
    LIBRARIES_ARE_UNCHANGED,
    MAILBOX_SIZE,
    Kind,
    Request,
)
from redrive.engine.guard.seccomp import Act
from redrive.engine.guard.supervisor import threads
from redrive.engine.guard.supervisor.shadow import Shadow, upwards

_MOST_NOTICES = 10_000


class Drive:
    """The supervisor's state for one re-drive. An exploration has one for each schedule."""

    def __init__(self, process: int, mailbox: int, shadow: Shadow, project: str) -> None:
        self.process, self.shadow, self.project = process, shadow, project
        self.untaken: dict[tuple[Kind, str], None] = {}
        # Temporary files and folders, which are nobody's but their maker's.
        self.own: set[str] = set()
        # Those of the folders that are real, so that a process can work in one or run a program from it.
        self.private: set[str] = set()
        # Files that were opened to write as they were, with their times then.
        self.opened: dict[str, int] = {}
        self.mailbox = mailbox
        shadow.on_first_change = self._flag_change
        shadow.on_library_change = lambda: self._write(LIBRARIES_ARE_UNCHANGED, b"\0")

    def is_own(self, path: str) -> bool:
        return not self.own.isdisjoint(upwards(path))

    def is_private(self, path: str) -> bool:
        return not self.private.isdisjoint(upwards(path))

    def make_private_folder(self, path: str) -> None:
        os.mkdir(path, 0o700)
        self.shadow.home.remove_later(path)
        self.own.add(path)
        self.private.add(path)

    def times_of_copies(self) -> dict[str, int]:
        times = {}
        for path in self.shadow.taken:
            with contextlib.suppress(OSError):
                if not self.is_own(path) and os.path.isfile(place := self.shadow.place_of(path)):
                    times[path] = os.stat(place).st_mtime_ns
        return times

    def tell(self, kind: Kind, what: str) -> None:
        """Leaves a notice. It may be left again in another phase of the run, where it counts for more."""
        if len(self.untaken) < _MOST_NOTICES or kind in (Kind.REFUSED, Kind.LOST):
            was_flagged, self.untaken[kind, what] = bool(self.untaken), None
            if not was_flagged:
                self._flag()

    def look_at_opened(self) -> None:
        for path, changed_at in list(self.opened.items()):
            with contextlib.suppress(OSError):
                if os.stat(self.shadow.place_of(path)).st_mtime_ns != changed_at:
                    del self.opened[path]
                    self.tell(Kind.DIVERTED, path)

    def take(self) -> bytes:
        """Removes and returns as many notices as fit the mailbox."""
        self.look_at_opened()
        notices, count = list(self.untaken), len(self.untaken)
        while len(taken := json.dumps(notices[:count]).encode()) > MAILBOX_SIZE:
            count //= 2
        self.untaken = dict.fromkeys(notices[count:])
        self._flag()
        return taken

    def set_flags(self) -> None:
        self._write(
            HAS_NOTICES, bytes([bool(self.untaken), not self.shadow.taken, not self.shadow.has_a_library])
        )

    def _flag(self) -> None:
        self._write(HAS_NOTICES, bytes([bool(self.untaken)]))

    def _flag_change(self) -> None:
        self._write(IS_UNCHANGED, b"\0")

    def _write(self, at: int, flags: bytes) -> None:
        # A child may outlive the process.
        with contextlib.suppress(OSError):
            threads.write(self.process, self.mailbox + at, flags)


class Permission(enum.Enum):
    """Whether a system call may reach the world, and why."""

    NONE = "it is the agent's, or nobody's"
    GIVEN = "it is a live call's"
    GUESSED = "it is a library's thread, and a live function is running"


class Permits:
    """Tracks which threads and children may reach the world, in a guarded process that makes live calls."""

    def __init__(self, process: int) -> None:
        self._process = process
        self._threads: collections.Counter[int] = collections.Counter()
        self._once: set[int] = set()
        self._agents: set[int] = set()
        # Threads that are looking up a host.
        self.looking_up: set[int] = set()
        # The live functions that are running, by whether they are writes.
        self._bodies: collections.Counter[bool] = collections.Counter()
        # Processes that those have started, which may outlive them.
        self.started: set[int] = set()

    @property
    def is_writing(self) -> bool:
        return self._bodies[True] > 0

    def hear(self, request: Request, thread: int, is_write: bool) -> None:
        self._once.discard(thread)
        self.looking_up.discard(thread)
        match request:
            case Request.PERMIT_ONCE:
                self._once.add(thread)
            case Request.LOOK_UP:
                self.looking_up.add(thread)
            case Request.AGENTS_TURN:
                self._agents.add(thread)
                del self._threads[thread]
            case Request.BEGIN_BODY | Request.END_BODY:
                self._bodies[is_write] += 1 if request is Request.BEGIN_BODY else -1
            case _:
                step = 1 if request is Request.PERMIT else -1
                self._threads[thread] = max(self._threads[thread] + step, 0)

    def permission_for(self, thread: int, act: Act, *, is_change: bool) -> Permission:
        if self._threads[thread] or thread in self._once:
            if is_change:
                self._once.discard(thread)
            return Permission.GIVEN
        if thread in self._agents or not (self._bodies.total() or self.started):
            return Permission.NONE
        if family := list(itertools.takewhile(self._process.__ne__, threads.ancestry(thread))):
            return Permission.GIVEN if self._is_a_live_calls(family) else Permission.NONE
        if act in (Act.CONNECT, Act.BIND):
            return Permission.GIVEN if self._bodies.total() else Permission.NONE
        return Permission.GUESSED if self.is_writing else Permission.NONE

    def _is_a_live_calls(self, family: list[int]) -> bool:
        """A child is first heard of as it starts its program, while the thread that made it still waits."""
        if not self.started.isdisjoint(family):
            return True
        if self._process not in threads.ancestry(family[0]):
            # Its parent has ended, as with `sh -c "job &"`.
            return bool(self.started)
        maker = self._maker_of(family[-1])
        is_live = bool(self._threads[maker]) or maker in self._once or maker not in self._agents
        if is_live := is_live and self._bodies.total() > 0:
            self._once.discard(maker)
            self.started.add(family[-1])
        return is_live

    def _maker_of(self, child: int) -> int:
        """0 if the kernel does not say."""
        for thread in map(int, os.listdir(f"/proc/{self._process}/task")):
            with contextlib.suppress(OSError):
                if child in threads.children_of(thread):
                    return thread
        return 0
