"""Tells of what the user's finalizers do as Python exits, when the log has been closed."""

import os
import sys
import traceback
from typing import Any

from redrive.cli.terminal import say
from redrive.scheduler.stacks import own_line

_PROCESS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.exec", "os.fork", "os.forkpty")
_FILE = ("open", "os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.truncate", "os.link", "os.symlink")
_EFFECTS = {
    **dict.fromkeys(_PROCESS, "starting a process"),
    **dict.fromkeys((*_FILE, "os.chmod", "os.chown", "os.utime", "sqlite3.connect"), "changing a file"),
    **dict.fromkeys(("socket.connect", "socket.sendto", "socket.sendmsg"), "a network connection"),
    **dict.fromkeys(("os.kill", "os.killpg"), "a signal"),
}
_CHANGING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


def tell_of_late_effects(run: str) -> None:
    told, pid = set[str](), os.getpid()

    def audit(event: str, args: tuple[Any, ...]) -> None:
        what = _EFFECTS.get(event)
        if not what or what in told or (event == "open" and not args[2] & _CHANGING) or os.getpid() != pid:
            return
        # Exit handlers come before that, and those that are left are the world's.
        if sys.is_finalizing() and (line := own_line(traceback.walk_stack(sys._getframe(1)))):
            told.add(what)
            say(
                f"after the end of run {run}, {what} ({line}) was not recorded, and no replay repeats it; "
                "do it before the script ends, or in an atexit handler"
            )

    sys.addaudithook(audit)
