"""The commands that hand a run to someone else."""

import json
import os
import re
import shlex
import sys
from typing import Any

import click

from redrive.cli.options import chosen_store, json_option, opened_store, run_argument, store_option
from redrive.cli.terminal import echo, inert
from redrive.store.errors import DamagedRun


@click.command()
@run_argument
@store_option
@click.option(
    "-o", "--output", metavar="FILE", help="A .redrive bundle, an .html page, or OTLP spans as .json."
)
@click.option("--otlp", metavar="URL", help="Send the spans to this OTLP/HTTP receiver.")
@click.option(
    "--redact",
    metavar="WHAT",
    multiple=True,
    is_flag=False,
    flag_value="all",
    help="Withhold all, models, tools, world, input, output, tags, sources, or the tools that match a glob. "
    "May be repeated.",
)
@click.option(
    "--content/--no-content", default=None, help="Put messages, arguments and results in the spans."
)
def export(run: str, store: str | None, **options: Any) -> None:
    """Write a run to one file, or send it to a tracing backend."""
    from redrive._settings import settings
    from redrive.cli import exporting

    exporting.export(settings(chosen_store(store)), run, **options)


@click.command()
@run_argument
@store_option
@click.option("--secret", "patterns", metavar="REGEX", multiple=True, help="Also hide whatever matches.")
@click.option("--found", metavar="PLACE", multiple=True, help="Also hide the secret that a fork found there.")
def scrub(run: str, store: str | None, patterns: tuple[str, ...], found: tuple[str, ...]) -> None:
    """Take the secrets that today's rules find out of a stored run.

    The run gets a mark that says so, and a new head.
    """
    from redrive._settings import settings
    from redrive.cli import scrubbing

    scrubbing.scrub(settings(chosen_store(store), patterns), run, found)


@click.command()
@click.argument("file")
@store_option
def keygen(file: str, store: str | None) -> None:
    """Make a signing key in FILE, and its public half in FILE.pub."""
    from redrive.store.signing import keys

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

    from redrive.store.signing import proof

    try:
        with opened_store(store).open(run) as log:
            found = proof.verify(log, key)
    except DamagedRun as error:
        found = proof.tampered(error)
    if as_json:
        echo(json.dumps(attrs.asdict(found)))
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


COMMANDS = [export, keygen, scrub, verify]
