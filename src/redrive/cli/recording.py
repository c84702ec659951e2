"""`redrive record`."""

import atexit
import logging
import os
import shlex
import sys
from typing import NoReturn

from redrive._api import hooks
from redrive._recording import adopt_if_installed, go_unrecorded
from redrive._settings import is_disabled, settings
from redrive.adapters.install import install
from redrive.adapters.stdlib.signals import commit_on_sigterm
from redrive.cli.late_effects import tell_of_late_effects
from redrive.cli.restart import python_flags
from redrive.cli.script_hints import refuse_command
from redrive.cli.terminal import say
from redrive.engine import dispatch, named_tools, recorder
from redrive.engine import script as scripts
from redrive.engine.capture import Capture
from redrive.engine.run import ActiveRun
from redrive.engine.sources.judge import quoted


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
