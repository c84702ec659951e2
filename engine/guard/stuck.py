"""A fork has none of its host's threads, so a library with a pool of them, such as polars, waits for ever."""

import contextlib
import os
from pathlib import Path

from redrive.engine.guard import kernel
from redrive.store.errors import RedriveError

# Looks in a row at which the fork was doing nothing. A live call may wait, and is dearer to repeat.
_PATIENCE, _LIVE_PATIENCE = 3, 20
# The nanoseconds of work that count as nothing.
_NOTHING = 5_000_000


class Stuck(RedriveError):
    """Nothing in the fork can go on."""


class Watch:
    def __init__(self, process: int, *, is_live: bool) -> None:
        self._threads = Path(f"/proc/{process}/task")
        # A loop that waits can only be woken from within, unless it has live calls.
        names = ("futex", *([] if is_live else ["epoll_wait", "epoll_pwait", "epoll_pwait2"]))
        self._waiting = {str(kernel.numbers().get(name)) for name in names}
        self._process, self._is_live = str(process), is_live
        self._looks = self._worked = 0

    def look(self) -> None:
        # A thread may end meanwhile.
        with contextlib.suppress(OSError):
            threads = list(self._threads.iterdir()) if len(os.listdir("/proc/self/task")) > 1 else []
            worked = sum(int((each / "schedstat").read_text().split()[0]) for each in threads)
            is_idle = bool(threads) and all(map(self._waits, threads)) and worked - self._worked < _NOTHING
            self._looks, self._worked = self._looks + 1 if is_idle else 0, worked
        if self._looks >= (_LIVE_PATIENCE if self._is_live else _PATIENCE):
            raise Stuck(
                "The agent waits for a library's threads, which a fork of this process lacks. "
                "Use the command line, or pass in_process=True, with which native code can reach the world."
            )

    def _waits(self, thread: Path) -> bool:
        number, *args = (thread / "syscall").read_text().split()
        # redrive's own threads wait with a timeout, but the first is the agent's.
        will_wake = self._is_live and thread.name == self._process and args[3:4] != ["0x0"]
        return number in self._waiting and not will_wake
