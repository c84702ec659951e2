"""What the supervisor keeps for one re-drive. An exploration has one for each schedule."""

import contextlib
import json
import os

from redrive.engine.guard import threads
from redrive.engine.guard.client import HAS_NOTICES, IS_UNCHANGED, LIBRARIES_ARE_UNCHANGED, MAILBOX_SIZE, Kind
from redrive.engine.guard.shadow import Shadow, upwards

_MOST_NOTICES = 10_000


class Drive:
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
        """The same may be told again in another phase of the run, where it counts for more."""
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
        """As many notices as fit the mailbox."""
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
