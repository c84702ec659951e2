"""The commands that hand a run to someone else."""

import json
import sys

import click

from redrive.cli.options import chosen_store, json_option, run_argument, store_option
from redrive.cli.terminal import echo, inert
from redrive.store.errors import DamagedRun, RedriveError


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


@click.command()
@click.argument("file")
@store_option
def keygen(file: str, store: str | None) -> None:
    """Make a signing key in FILE, and its public half in FILE.pub."""
    import os
    import shlex

    from redrive.store import keys

    made = keys.fingerprint(keys.generate(file))
    echo(inert(f"Wrote the key {made} to {file}, and its public half to {file}.pub."))
    echo(inert(f"To sign runs as they end: export {keys.VARIABLE}={shlex.quote(os.path.abspath(file))}"))
    echo(inert(f"To check one: redrive verify RUN --key {shlex.quote(f'{file}.pub')}"))


@click.command()
@run_argument
@store_option
@click.option("--key", metavar="FILE.pub", help="It must be complete, and signed with this key.")
@json_option
def verify(run: str, store: str | None, key: str | None, as_json: bool) -> None:
    """Say whether a run is signed, unsigned, incomplete, redacted or tampered."""
    import attrs

    from redrive._settings import settings
    from redrive.store import proof

    try:
        with settings(chosen_store(store)).store.open(run) as log:
            found = proof.verify(log, key)
    except DamagedRun as error:
        found = proof.tampered(error)
    if as_json:
        echo(json.dumps(attrs.asdict(found)))
    else:
        echo(inert(f"{found.verdict}: {found.text}"))
        if found.head:
            echo(f"Its head, after {found.events:,} events, is {found.head}.")
        if found.signer and key is None:
            echo("Anyone can make a key. To check whose this is, add --key FILE.pub.")
    sys.exit(0 if found.holds else 1)


COMMANDS = [export, keygen, verify]
