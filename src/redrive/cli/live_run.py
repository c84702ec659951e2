"""What the command line does around an agent that runs live in its process: warnings, summary and exit."""

import os
import sys
import traceback
from typing import Any, NoReturn

from redrive.cli.terminal import say
from redrive.engine.guard.places import CHANGING_FLAGS
from redrive.scheduler.origins import own_line

_PROCESS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.exec", "os.fork", "os.forkpty")
_FILE = ("open", "os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.truncate", "os.link", "os.symlink")
_EFFECTS = {
    **dict.fromkeys(_PROCESS, "starting a process"),
    **dict.fromkeys((*_FILE, "os.chmod", "os.chown", "os.utime", "sqlite3.connect"), "changing a file"),
    **dict.fromkeys(("socket.connect", "socket.sendto", "socket.sendmsg"), "a network connection"),
    **dict.fromkeys(("os.kill", "os.killpg"), "a signal"),
}


def warn_of_late_effects(run: str) -> None:
    """Warns of side effects that the user's finalizers have as Python exits, after the log is closed."""
    told, pid = set[str](), os.getpid()

    def audit(event: str, args: tuple[Any, ...]) -> None:
        what = _EFFECTS.get(event)
        if not what or what in told or (event == "open" and not args[2] & CHANGING_FLAGS):
            return
        # Exit handlers come before finalization, and those that are left are the world's.
        if os.getpid() != pid or not sys.is_finalizing():
            return
        if line := own_line(traceback.walk_stack(sys._getframe(1))):
            told.add(what)
            say(
                f"after the end of run {run}, {what} ({line}) was not recorded, and no replay repeats it; "
                "do it before the script ends, or in an atexit handler"
            )

    sys.addaudithook(audit)


def exit_as_python_would(error: BaseException | None) -> NoReturn:
    if isinstance(error, KeyboardInterrupt):
        raise error
    code = error.code if isinstance(error, SystemExit) else int(error is not None)
    sys.exit(code if isinstance(code, int | None) else 1)
