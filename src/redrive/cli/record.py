"""`redrive record`: runs a script, a module or a Python command as it would run anyway, and logs it."""

from __future__ import annotations

import os
import shlex
import sys
from typing import TYPE_CHECKING, NoReturn

import click

from redrive.cli.options import id_option, opened_store, recording_options, store_option
from redrive.cli.terminal import say

if TYPE_CHECKING:
    from redrive.engine.run.active_run import ActiveRun


@click.command(context_settings={"allow_interspersed_args": False})
@store_option
@id_option
@recording_options
@click.option("--chaos", is_flag=True, help="Pick at random who runs next, and whose answer comes next.")
@click.option("-m", "is_module", is_flag=True, help="COMMAND is a module, as in python -m.")
@click.argument("script", metavar="COMMAND")
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def record(
    store: str | None,
    script: str,
    args: tuple[str, ...],
    is_module: bool,
    chaos: bool,
    id: str | None,
    tags: dict[str, str],
    secrets: tuple[str, ...],
    on_log_error: str | None,
    **lists: tuple[str, ...],
) -> None:
    from redrive.cli import command_line, restart

    command = (
        command_line.Command([script, *args], is_module=True)
        if is_module
        else command_line.resolve(script, args, is_handed_over=restart.is_handed_over())
    )
    if command_line.is_one_uvicorn(command) and not chaos:
        from redrive.cli.serve import become_server

        given = {"store": store, "tags": tags, "secrets": secrets, "on_log_error": on_log_error, **lists}
        if id is not None:
            opened_store(store).check_free(id)
        become_server(command.words(), given, whole={"id": id})
    restart.under(command.python, command.flags)
    python = {"python": sys.executable} if restart.is_handed_over() else {}
    restart.with_hash_seed()
    if command.note:
        say(command.note)
    import atexit

    from redrive._api.record import adopt_if_installed, go_unrecorded
    from redrive._describe.closing_words import closing_words
    from redrive._hooks import hooks
    from redrive._settings import is_disabled, settings
    from redrive.adapters.install import install
    from redrive.adapters.stdlib.signals import commit_on_sigterm
    from redrive.cli import live_run
    from redrive.engine import recorder
    from redrive.engine.program.script import describe_module, describe_script, run_as_main, script_bytes
    from redrive.engine.run.capture_options import Capture
    from redrive.engine.run.diagnostics import keep_warnings_on_stderr
    from redrive.engine.tools import dispatch, named_tools

    argv, is_module = list(command.argv), command.is_module
    if is_disabled():
        _become_python(argv, is_module=is_module)
    chosen = settings(store, secrets, on_log_error)
    capture = Capture(**chosen.lists(**lists))
    options = recorder.Options(chosen.store, id, tags, chosen.secrets, chosen.refuse_writes, capture, chaos)
    entry = describe_module(argv[0], command.flags) if is_module else describe_script(argv[0])
    entry |= python | ({"flags": list(command.flags)} if command.flags else {})
    source = b"" if is_module else script_bytes(entry["path"])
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
        error = run.drive(lambda: run_as_main(run, entry, argv, run.sources.folder, source)).error
    if os.getpid() == pid and not run.unrecorded_for:
        for spec in named_tools.never_found(run.capture.tools):
            say(f"the tool {spec} was never defined or imported.")
        # Those in the settings are for all the project's agents, so need not match in each.
        for glob in dispatch.never_opened(run, lists["open"]):
            say(f"--open {shlex.quote(glob)} matched no tool that the agent called.")
        say(closing_words(run, store, "recorded"))
        if run.id:
            live_run.warn_of_late_effects(run.id)
    live_run.exit_as_python_would(error)


def _drop_traceback(run: ActiveRun) -> None:
    """Frees the traceback's variables before the modules, as Python does, so that their finalizers run."""
    if run.ending and run.ending.error:
        run.ending.error.__traceback__ = None


def _become_python(argv: list[str], *, is_module: bool) -> NoReturn:
    from redrive.cli.restart import python_flags

    os.execv(sys.executable, [sys.executable, *python_flags(), *(["-m"] if is_module else []), *argv])
