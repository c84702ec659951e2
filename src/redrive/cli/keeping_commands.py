"""The commands that look after a store."""

from typing import Any

import click

from redrive.cli.options import chosen_store, id_option, pairs, store_option
from redrive.cli.terminal import echo


@click.command()
@store_option
@click.option("--tag", "tags", metavar="K=V", multiple=True, callback=pairs, help="Only runs with this tag.")
@click.option("--failed", is_flag=True, help="Only runs whose agent failed.")
@click.option("--in-doubt", is_flag=True, help="Only runs with a write that has no result.")
@click.option("--json", "as_json", is_flag=True, help="One run a line.")
def ls(store: str | None, **options: Any) -> None:
    """List runs, with their outcome, calls and tokens."""
    from redrive._settings import settings
    from redrive.cli import listing

    listing.list_runs(settings(chosen_store(store)).store, **options)


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@store_option
def rm(runs: tuple[str, ...], store: str | None) -> None:
    """Remove runs."""
    from redrive._settings import settings

    for run in runs:
        echo(f"Removed run {settings(chosen_store(store)).store.remove(run)}.")


@click.command("import")
@click.argument("file")
@store_option
@id_option
def import_(file: str, store: str | None, id: str | None) -> None:
    """Bring a bundle into the store."""
    from redrive._settings import settings
    from redrive.engine import shapes
    from redrive.store.bundle import open_bundle

    with open_bundle(file) as log:
        shapes.check(log)
    echo(f"Imported run {settings(chosen_store(store)).store.import_bundle(file, id)}.")


COMMANDS = [ls, rm, import_]
