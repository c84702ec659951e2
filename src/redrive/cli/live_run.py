"""What the command line does around an agent that runs live in its process: warnings, summary and exit."""

import logging
import os
import sys
import traceback
from typing import Any, NoReturn

from redrive.cli.terminal import say
from redrive.engine.guard.places import CHANGING_FLAGS
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.sources.replay.verdict_builder import quoted
from redrive.scheduler.origins import own_line

_PROCESS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.exec", "os.fork", "os.forkpty")
_FILE = ("open", "os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.truncate", "os.link", "os.symlink")
_EFFECTS = {
    **dict.fromkeys(_PROCESS, "starting a process"),
    **dict.fromkeys((*_FILE, "os.chmod", "os.chown", "os.utime", "sqlite3.connect"), "changing a file"),
    **dict.fromkeys(("socket.connect", "socket.sendto", "socket.sendmsg"), "a network connection"),
    **dict.fromkeys(("os.kill", "os.killpg"), "a signal"),
}


def keep_warnings_on_stderr() -> None:
    """Sends redrive's warnings to standard error, wherever the agent sends its own log."""
    logger = logging.getLogger("redrive")
    logger.addHandler(logging.StreamHandler(sys.stderr))
    logger.setLevel(logging.WARNING)
    logger.propagate = False


def closing_words(run: ActiveRun, store: str | None, did: str) -> str:
    """Says what was logged, and whether it is likely to replay. `did` is the verb."""
    if not run.id:
        return f"nothing was recorded: {run.journal.gap}"
    if run.journal.gap is not None:
        return f"{did} run {run.id} up to a gap, so it is not fully replayable: {run.journal.gap}"
    if run.caveats.flaws:
        return "\n  ".join([f"{did} run {run.id}, which is not fully replayable:", *run.caveats.flaws])
    command = f"redrive replay {quoted(run.id, store)}"
    if run.caveats.unlogged:
        return "\n  ".join(
            [f"{did} run {run.id}. A replay ({command}) cannot check all of it:", *run.caveats.unlogged]
        )
    return f"{did} run {run.id}, and saw no trouble. To check that it replays: {command}"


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
