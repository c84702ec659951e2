"""`redrive verify` and `keygen`: signed runs."""

import os
import re
import shlex
import sys

import click

from redrive.cli.options import json_option, opened_store, run_argument, store_option
from redrive.cli.terminal import echo, echo_json, inert
from redrive.store.errors import DamagedRun


@click.command()
@run_argument
@store_option
@click.option("--key", metavar="FILE.pub", help="It must be complete, and signed with this key.")
@json_option
def verify(run: str, store: str | None, key: str | None, as_json: bool) -> None:
    from redrive.store import proof

    try:
        with opened_store(store).open(run) as log:
            found = proof.verify(log, key)
    except DamagedRun as error:
        found = proof.tampered(error)
    if as_json:
        echo_json(found)
    else:
        for sentence in re.split(
            r"(?<=\.) (?=It is a|Withheld:|Amended:|Its writer)", f"{found.verdict}: {found.text}"
        ):
            echo(inert(sentence))
        if found.head:
            echo(f"This log's head, after {found.events:,} events, is {found.head}.")
        if found.signer and key is None:
            echo("Anyone can make a key. To check whose this is, add --key FILE.pub.")
    sys.exit(0 if found.holds else 1)


@click.command()
@click.argument("file")
@store_option
def keygen(file: str, store: str | None) -> None:
    from redrive.store import keys

    made = keys.fingerprint(keys.generate(file))
    echo(inert(f"Wrote the key {made} to {file}, and its public half to {file}.pub."))
    echo(inert(f"To sign runs as they end: export {keys.VARIABLE}={shlex.quote(os.path.abspath(file))}"))
    echo(inert(f"To check one: redrive verify RUN --key {shlex.quote(f'{file}.pub')}"))
