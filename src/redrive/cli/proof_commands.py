"""The commands that hand a run to someone else."""

import click

from redrive.cli.options import chosen_store, run_argument, store_option
from redrive.cli.terminal import echo
from redrive.store.errors import RedriveError


@click.command()
@run_argument
@store_option
@click.option(
    "-o", "--output", metavar="FILE", required=True, help="The bundle to write, ending in .redrive."
)
def export(run: str, store: str | None, output: str) -> None:
    """Write a run to one file, for another machine."""
    from redrive._settings import settings
    from redrive.engine import shapes
    from redrive.store.bundle import export_bundle

    if not output.endswith(".redrive"):
        raise RedriveError(f"{output} cannot be written: a bundle's name ends in .redrive.")
    with settings(chosen_store(store)).store.open(run) as log:
        shapes.check(log)
        export_bundle(log, output)
        echo(f"Exported run {log.id} to {output}.")


COMMANDS = [export]
