"""The commands that show a run."""

from typing import Any

import click

from redrive.cli.options import chosen_store, run_argument, store_option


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
    from redrive._settings import settings
    from redrive.cli import showing

    with settings(chosen_store(store)).store.open(run) as log:
        showing.show(log, **options)


COMMANDS = [show]
