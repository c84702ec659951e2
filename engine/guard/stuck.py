"""A fork has none of its host's threads, so a library with a pool of them, such as polars, waits for ever."""

import contextlib
import os
import sys
from pathlib import Path

from redrive.engine.guard import kernel
from redrive.store.errors import RedriveError

# Looks in a row at which the fork was doing nothing, and the nanoseconds of work that count as nothing.
_PATIENCE, _NOTHING = 3, 5_000_000


class Stuck(RedriveError):
    """Nothing in the fork can go on."""


class Watch:
    def __init__(self, process: int, *, is_live: bool) -> None:
        self._threads = Path(f"/proc/{process}/task")
        # A loop that waits can only be woken from within, unless it has live calls.
        names = ("futex", *([] if is_live else ["epoll_wait", "epoll_pwait", "epoll_pwait2"]))
        self._waiting = {str(kernel.numbers().get(name)) for name in names}
        self._looks = self._worked = 0

    def look(self) -> None:
        has_native_threads = len(os.listdir("/proc/self/task")) > len(sys._current_frames())
        # A thread may end meanwhile.
        with contextlib.suppress(OSError):
            threads = list(self._threads.iterdir()) if has_native_threads else []
            calls = {(each / "syscall").read_text().split()[0] for each in threads}
            worked = sum(int((each / "schedstat").read_text().split()[0]) for each in threads)
            is_idle = bool(calls) and calls <= self._waiting and worked - self._worked < _NOTHING
            self._looks, self._worked = self._looks + 1 if is_idle else 0, worked
        if self._looks >= _PATIENCE:
            raise Stuck(
                "The agent uses a native library's threads, which a fork of this process lacks. "
                "Use the command line, or pass in_process=True, with which native code can reach the world."
            )
