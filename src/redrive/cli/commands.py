"""Every command's name, options and help."""

import sys
from typing import Any

import click

from redrive.cli import keeping_commands, proof_commands, reexecution_commands, viewer_commands
from redrive.cli.exiting import Commands
from redrive.cli.options import (
    as_recorded_option,
    check_option,
    chosen_store,
    id_option,
    json_option,
    open_with_its_hash_seed,
    pairs,
    run_argument,
    store_option,
    trust_option,
)

COMMANDS = [
    command
    for group in (reexecution_commands, keeping_commands, proof_commands, viewer_commands)
    for command in group.COMMANDS
]


@click.group(cls=Commands, commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="redrive")
@store_option
def redrive(store: str | None) -> None:
    """Record an AI agent, then replay it in exactly the recorded interleaving.

    RUN is a run's id, the start of one, "last", or the path of a .redrive bundle.
    """


@redrive.command()
@store_option
@id_option
def demo(store: str | None, id: str | None) -> None:
    """Record a racy agent and replay it. Needs no key."""
    from redrive.cli import demo

    sys.exit(demo.run(chosen_store(store), id))


@redrive.command(context_settings={"allow_interspersed_args": False})
@store_option
@id_option
@click.option(
    "--tag", "tags", metavar="K=V", multiple=True, callback=pairs, help="Tag the run. May be repeated."
)
@click.option("--open", metavar="TOOL", multiple=True, help="Re-drive the tools that match this glob.")
@click.option("--tool", "tools", metavar="MODULE:NAME", multiple=True, help="Treat this function as a tool.")
@click.option("--ambient", metavar="MODULE", multiple=True, help="Neither log nor compare what it does.")
@click.option("--chaos", is_flag=True, help="Pick at random who runs next, and whose answer comes next.")
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module, as in python -m.")
@click.option("--secret", "secrets", metavar="REGEX", multiple=True, help="More text to keep out of the log.")
@click.option(
    "--on-log-error",
    type=click.Choice(["continue", "refuse_writes"]),
    help="Whether a write may go ahead once the log has failed. [default: continue]",
)
@click.argument("script")
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def record(store: str | None, **options: Any) -> None:
    """Run SCRIPT as python would, and log it."""
    from redrive.cli import restart

    restart.with_hash_seed()
    from redrive.cli import recording

    recording.record(chosen_store(store), **options)


@redrive.command(context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True})
@store_option
@id_option
@json_option
@click.argument("script", metavar="SCRIPT [ARGS]...", nargs=-1, required=True, type=click.UNPROCESSED)
def doctor(store: str | None, id: str | None, script: tuple[str, ...], as_json: bool) -> None:
    """Record SCRIPT, replay it, and list what stands in the way.

    The agent really runs, once. Any of record's options may come before SCRIPT, after doctor's own.
    """
    from redrive.cli import doctor

    sys.exit(doctor.examine(chosen_store(store), id, script, as_json=as_json))


@redrive.command()
@run_argument
@store_option
@click.option("--strict", is_flag=True, help="After an edit, take changed output as a divergence too.")
@as_recorded_option
@trust_option
def replay(run: str, store: str | None, **options: bool) -> None:
    """Re-drive the agent from its log, touching nothing outside."""
    with open_with_its_hash_seed(run, store) as log:
        from redrive.cli import replaying

        sys.exit(replaying.replay(log, run, chosen_store(store), **options))


@redrive.command()
@run_argument
@store_option
@click.option("--ex", "commands", metavar="COMMAND", multiple=True, help="Run these commands, and exit.")
@click.option(
    "--spares", type=click.IntRange(0), default=3, metavar="N", help="Re-drives kept for going back. [3]"
)
@as_recorded_option
@trust_option
def debug(run: str, store: str | None, **options: Any) -> None:
    """Step forward and back through a run, with the agent's real state."""
    from redrive.cli.debugger import shell

    sys.exit(shell.run(run, chosen_store(store), **options))


@redrive.command()
@run_argument
@store_option
@click.option("--id", metavar="NAME", help="The id of the first finding.")
@click.option("--runs", type=click.IntRange(1), default=1000, metavar="N", help="Schedules to try. [1000]")
@click.option("--seed", type=int, metavar="S", help="Gives the same schedules again. [random]")
@click.option("--policy", type=click.Choice(["mixed", "random", "pct", "exhaustive"]), default="mixed")
@click.option("--bound", type=click.IntRange(0), default=3, metavar="N", help="Departures to exhaust. [3]")
@click.option("--first", is_flag=True, help="Stop at the first failure.")
@click.option("--jobs", "-j", type=click.IntRange(1), metavar="N", help="Processes. [one a processor]")
@click.option("--ray", metavar="ADDRESS", help="Run the schedules on this Ray cluster.")
@check_option
@click.option("--same-outcome", is_flag=True, help="Another result is a failure.")
@click.option("--strict", is_flag=True, help="The recording's own exception is a failure too.")
@click.option("--faults", is_flag=True, help="Also make calls time out or fail.")
@click.option("--preempt", is_flag=True, help="Also switch threads between your code's bytecodes.")
@click.option("--fakes", metavar="MODULE", help="Functions that answer what the recording cannot.")
@as_recorded_option
@trust_option
@json_option
def explore(run: str, store: str | None, **options: Any) -> None:
    """Look for races: re-drive a run's answers in other legal orders."""
    open_with_its_hash_seed(run, store).close()
    from redrive.cli import exploring

    sys.exit(exploring.explore(run, chosen_store(store), **options))


@redrive.command()
@run_argument
@click.argument("folder", metavar="DIR")
@store_option
def pin(run: str, folder: str, store: str | None) -> None:
    """Write a bundle, and a pytest test that fails until its bug is fixed."""
    from redrive.cli import pinning

    pinning.pin(run, chosen_store(store), folder)
