"""`redrive record`."""

import atexit
import logging
import os
import re
import shlex
import shutil
import sys
import sysconfig
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from redrive._api.record import adopt_if_installed, go_unrecorded
from redrive._hooks import hooks
from redrive._settings import is_disabled, settings
from redrive.adapters.install import install
from redrive.adapters.stdlib.signals import commit_on_sigterm
from redrive.cli.restart import python_flags
from redrive.cli.terminal import say
from redrive.engine import recorder
from redrive.engine.program import script as scripts
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.capture_options import Capture
from redrive.engine.sources.replay.verdict_builder import quoted
from redrive.engine.tools import dispatch, named_tools
from redrive.scheduler.stacks import own_line
from redrive.store.errors import RedriveError

# MERGED: Hints for whoever gives `record` a shell command where a script belongs.

_PYTHON = re.compile(r"python[\d.]*")


def refuse_command(script: str, args: Sequence[str]) -> None:
    if _PYTHON.fullmatch(os.path.basename(script)) and (shutil.which(script) or not os.path.exists(script)):
        rest = shlex.join(args) if args and (args[0] == "-m" or not args[0].startswith("-")) else "SCRIPT"
        raise RedriveError(f"redrive takes the place of {script}, so leave that out: redrive record {rest}")
    folders = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    if os.path.exists(script) or not (file := shutil.which(script, path=folders)):
        return
    if _is_python_script(file):
        words = shlex.join([file, *args])
        raise RedriveError(f"{script} is a command, so give the path of its script: redrive record {words}")
    raise RedriveError(f"{script} is a command, and no Python script: give record a script, or -m MODULE.")


def _is_python_script(file: str) -> bool:
    """Where the interpreter's path is long or has spaces, pip names it on the second line."""
    if not os.access(file, os.R_OK):
        return False
    with open(file, "rb") as opened:
        return bool(re.match(rb"#!(.*\n'''exec')?.*python", opened.read(4096)))


# MERGED: Tells of what the user's finalizers do as Python exits, when the log has been closed.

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


def record(
    store: str | None,
    script: str,
    args: tuple[str, ...],
    *,
    is_module: bool,
    chaos: bool,
    id: str | None,
    tags: dict[str, str],
    secrets: tuple[str, ...],
    on_log_error: str | None,
    **lists: tuple[str, ...],
) -> NoReturn:
    argv = [script, *args]
    if not is_module:
        refuse_command(script, args)
    if is_disabled():
        _become_python(argv, is_module=is_module)
    chosen = settings(store, secrets, on_log_error)
    capture = Capture(**chosen.lists(**lists))
    options = recorder.Options(chosen.store, id, tags, chosen.secrets, chosen.refuse_writes, capture, chaos)
    entry = scripts.describe_module(script) if is_module else scripts.describe_script(script)
    source = b"" if is_module else scripts.script_bytes(entry["path"])
    adopt_if_installed(entry)
    keep_warnings_on_stderr()
    if misfit := install():
        go_unrecorded(misfit, refuse_writes=chosen.refuse_writes)
        _become_python(argv, is_module=is_module)
    pid = os.getpid()
    with hooks():
        run = recorder.begin_recording(entry, argv, options)
        atexit.register(_drop_traceback, run)
        commit_on_sigterm(run)
        error = run.drive(lambda: scripts.run_as_main(run, entry, argv, run.sources.folder, source)).error
    if os.getpid() == pid and not run.misfit:
        for spec in named_tools.never_found(run.capture.tools):
            say(f"the tool {spec} was never defined or imported.")
        # Those in the settings are for all the project's agents, so need not match in each.
        for glob in dispatch.never_opened(run, lists["open"]):
            say(f"--open {shlex.quote(glob)} matched no tool that the agent called.")
        say(closing_words(run, store, "recorded"))
        if run.id:
            tell_of_late_effects(run.id)
    exit_as_python_would(error)


def _drop_traceback(run: ActiveRun) -> None:
    """Python lets go of the variables in it before it does of the modules, and their finalizers run then."""
    if run.ending and run.ending.error:
        run.ending.error.__traceback__ = None


def _become_python(argv: list[str], *, is_module: bool) -> NoReturn:
    os.execv(sys.executable, [sys.executable, *python_flags(), *(["-m"] if is_module else []), *argv])


def keep_warnings_on_stderr() -> None:
    """Wherever the agent sends its own log."""
    logger = logging.getLogger("redrive")
    logger.addHandler(logging.StreamHandler(sys.stderr))
    logger.setLevel(logging.WARNING)
    logger.propagate = False


def closing_words(run: ActiveRun, store: str | None, did: str) -> str:
    if not run.id:
        return f"nothing was recorded: {run.journal.gap}"
    if run.journal.gap is not None:
        return f"{did} run {run.id} up to a gap, so it is not fully replayable: {run.journal.gap}"
    if run.flaws:
        return "\n  ".join([f"{did} run {run.id}, which is not fully replayable:", *run.flaws])
    command = f"redrive replay {quoted(run.id, store)}"
    if run.unlogged:
        return "\n  ".join(
            [f"{did} run {run.id}. A replay ({command}) cannot check all of it:", *run.unlogged]
        )
    return f"{did} run {run.id}, and saw no trouble. To check that it replays: {command}"


def exit_as_python_would(error: BaseException | None) -> NoReturn:
    if isinstance(error, KeyboardInterrupt):
        raise error
    code = error.code if isinstance(error, SystemExit) else int(error is not None)
    sys.exit(code if isinstance(code, int | None) else 1)
