"""The commands that show a run."""

from typing import Any

import click

from redrive.cli.options import (
    as_recorded_option,
    chosen_store,
    opened_store,
    run_argument,
    store_option,
    trust_option,
)
from redrive.cli.terminal import echo


@click.command()
@run_argument
@store_option
@click.option("--task", metavar="PATH", help="Only this task and those it started.")
@click.option("--seq", type=click.IntRange(0), metavar="N", help="Only event N, whole.")
@click.option("--all", "everything", is_flag=True, help="Reads, chunks, timers and task starts too.")
@click.option("--full", is_flag=True, help="Fold nothing.")
@click.option("--json", "as_json", is_flag=True, help="Every event, whole, one a line.")
def show(run: str, store: str | None, **options: Any) -> None:
    """Print a run's timeline."""
    from redrive.cli import showing

    with opened_store(store).open(run) as log:
        showing.show(log, **options)


@click.command()
@click.argument("run", required=False)
@store_option
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="On 127.0.0.1. [any free]"
)
@click.option("--eval", "report", metavar="FILE", help="Show this report, from eval --json.")
@click.option("--key", metavar="FILE.pub", help="The key that runs must be signed with to verify.")
@click.option(
    "--allow-run", is_flag=True, help="Let the page run the agent's code: for its state, and forks."
)
@click.option("--fakes", metavar="MODULE", help="Functions that answer what a fork's recording cannot.")
@as_recorded_option
@trust_option
def ui(store: str | None, **options: Any) -> None:
    """Serve the viewer to this machine, and print its address."""
    from redrive._viewer import launch

    launch.serve(chosen_store(store), announce=echo, **options)


COMMANDS = [show, ui]
