"""`redrive ship` and `import`, which move runs out of the store and into it."""

import collections
import sys

import click

from redrive.cli.options import id_option, opened_store, store_option
from redrive.cli.terminal import echo, echo_json, inert, say


@click.command()
@click.argument("url")
@store_option
@click.option("--json", "as_json", is_flag=True, help="One run a line.")
def ship(url: str, store: str | None, as_json: bool) -> None:
    from redrive._settings import settings
    from redrive.engine.events.wording import count
    from redrive.engine.secrets.logged.rescan import without_secrets
    from redrive.store.remote import shipping

    chosen = settings(store)
    totals = collections.Counter[str]()
    for each in shipping.ship(chosen.store, url, lambda log: without_secrets(log, chosen.secrets)):
        totals[each.status] += 1
        if as_json:
            echo_json(each)
        elif each.status == "shipped":
            echo(inert(f"Shipped run {each.run} to {each.url}{f'. {each.note}' if each.note else ''}"))
        elif each.note and each.status == "failed":
            say(each.note)
        elif each.note:
            echo(inert(f"Run {each.run} is already at {each.url}. {each.note}"))
    if not as_json:
        others = {"already_there": "already there", "active": "still being written", "failed": "failed"}
        rest = "".join(f", {totals[status]:,} {words}" for status, words in others.items() if totals[status])
        echo(f"{count(totals['shipped'], 'run')} shipped{rest}.")
    sys.exit(2 if totals["failed"] else 0)


@click.command("import")
@click.argument("file")
@store_option
@id_option
def import_(file: str, store: str | None, id: str | None) -> None:
    from redrive.engine.events import validation
    from redrive.store.remote.refs import located, open_anywhere

    with open_anywhere(file := located(file)) as log:
        validation.check(log)
    echo(f"Imported run {opened_store(store).import_bundle(file, id)}.")
