"""`redrive replay` and `debug`. The debugger's own commands are in `debugger/`."""

import os
import sys
from typing import Any

import click

from redrive.cli.options import (
    as_recorded_option,
    open_with_its_hash_seed,
    opened_store,
    restart_on_its_python,
    run_argument,
    store_option,
    trust_option,
)
from redrive.cli.terminal import say, say_late, standard_error_kept


@click.command()
@run_argument
@store_option
@click.option("--strict", is_flag=True, help="After an edit, take changed output as a divergence too.")
@as_recorded_option
@trust_option
# For the background check, which nobody has asked to take a risk.
@click.option("--only-guarded", is_flag=True, hidden=True)
def replay(run: str, store: str | None, only_guarded: bool, **flags: bool) -> None:
    with open_with_its_hash_seed(run, store) as log:
        from redrive._api.replay import replay_log, replay_options
        from redrive.adapters.install import install
        from redrive.engine.guard import client, notices
        from redrive.engine.processes import guarded

        install()
        guarded.enter(say=say_late)
        if only_guarded and not client.is_supervised:
            sys.exit(3)
        name = run if os.path.isfile(run) else log.id
        with standard_error_kept():
            verdict = replay_log(
                log, replay_options(name, store, (), owns_process=True, shows_yields=True, **flags)
            )
        say(str(verdict), prefix="" if verdict.failure else "redrive: ")
        notices.late = say_late
        sys.exit(int(verdict.failure is not None))


@click.command()
@run_argument
@store_option
@click.option("--ex", "commands", metavar="COMMAND", multiple=True, help="Run these commands, and exit.")
@click.option(
    "--spares", type=click.IntRange(0), default=3, metavar="N", help="Re-drives kept for going back. [3]"
)
@as_recorded_option
@trust_option
def debug(run: str, store: str | None, **options: Any) -> None:
    if "://" not in run:
        with opened_store(store).open(run) as log:
            restart_on_its_python(log)
    from redrive.cli.debugger import shell

    sys.exit(shell.run(run, store, **options))
