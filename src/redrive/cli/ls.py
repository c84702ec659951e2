"""`redrive ls` and `models`, which list what the store holds."""

from __future__ import annotations

import datetime
import os
import sys
from typing import TYPE_CHECKING, Any

import click

from redrive.cli.options import distinct_pairs, json_option, moment, opened_store, store_option
from redrive.cli.terminal import echo, echo_json, inert, print_table, say

if TYPE_CHECKING:
    from redrive._catalog.snapshots import Snapshot

_COLUMNS = ("RUN", "STARTED", "OUTCOME", "CALLS", "TOKENS", "AGENT", "TAGS")
# So many take a few seconds.
_BACKLOG = 3000
_MOVED = "{alias} was {from} in run {last_run}, and {to} in run {run}, at event {seq}."


def _trace_id(context: click.Context, option: click.Parameter, given: str | None) -> str | None:
    """Parses a trace id, or takes it from a traceparent header."""
    return given.split("-")[1] if given and given.count("-") == 3 else given


@click.command()
@store_option
@click.option(
    "--tag", "tags", metavar="K=V", multiple=True, callback=distinct_pairs, help="Only runs with this tag."
)
@click.option("--since", metavar="T", callback=moment, help="Only runs started since: 2h, 7d or 2026-03-17.")
@click.option("--call", metavar="NAME", help="Only runs that called this tool or model.")
@click.option("--grep", metavar="TEXT", help="Only runs that hold this text. It reads them, so is slow.")
@click.option("--trace", metavar="ID", callback=_trace_id, help="Only runs in this OpenTelemetry trace.")
@click.option("--failed", is_flag=True, help="Only runs whose agent failed.")
@click.option("--in-doubt", is_flag=True, help="Only runs with a call that may or may not have taken effect.")
@click.option("--limit", "-n", type=click.IntRange(1), metavar="N", help="Only the newest N.")
@click.option("--json", "as_json", is_flag=True, help="One run a line.")
def ls(store: str | None, as_json: bool, limit: int | None, **filters: Any) -> None:
    import json

    from redrive._catalog.listing import find

    opened = opened_store(store)
    unreadable: list[str] = []
    runs = find(opened, limit=limit, on_backlog=tell_of_backlog, on_unreadable=unreadable.extend, **filters)
    if unreadable and any(filters.values()):
        say(f"no filter can find runs that cannot be read: {', '.join(unreadable)}. redrive ls says why.")
    if runs and as_json:
        echo("\n".join(map(json.dumps, runs)))
    elif runs:
        print_table(_COLUMNS, list(map(_row, runs)))
    elif not as_json:
        say(f"no {'such ' if any(filters.values()) else ''}runs in {opened.path}.")


@click.command()
@store_option
@click.option("--check", is_flag=True, help="Ask each provider which of them it still lists.")
@json_option
def models(store: str | None, check: bool, as_json: bool) -> None:
    from redrive._catalog import snapshots
    from redrive._catalog.listing import find

    runs = sorted(find(opened_store(store)), key=lambda run: run.get("started", 0))
    for run in runs:
        if "error" in run:
            say(f"left out: {run['error']}")
    found, changes = snapshots.used_by(runs), list(snapshots.alias_changes(runs))
    problems = list(snapshots.check_listed(found)) if check else []
    if as_json:
        echo_json({"snapshots": found, "changes": changes, "problems": problems})
    elif not found:
        say("no stored run has an answer from a model.")
    else:
        print_table(
            ["PROVIDER", "ASKED FOR", "SNAPSHOT", "RUNS", "CALLS", "NOTE"], list(map(_snapshot_row, found))
        )
        for each in changes:
            echo(inert(_MOVED.format_map(each)))
    for problem in problems:
        say(problem)
    sys.exit(1 if any(each.listed is False for each in found) else 2 if problems else 0)


def tell_of_backlog(runs: int) -> None:
    if runs >= _BACKLOG:
        say(f"reading {runs:,} runs into the index. Ctrl-C keeps what is done.")


def _row(run: dict[str, Any]) -> tuple[str, ...]:
    if "error" in run:
        return run["id"], "", "unreadable", "", "", "", run["error"]
    verdict = run["check"] and ("replays" if run["check"]["replays"] else "does not replay")
    return (
        run["id"],
        f"{datetime.datetime.fromtimestamp(run['started']):%Y-%m-%d %H:%M:%S}",
        ", ".join(filter(None, [run["outcome"], run["in_doubt"] and f"{run['in_doubt']} in doubt", verdict])),
        f"{run['calls']:,}",
        f"{run['tokens']:,}",
        run["agent"] if run["hosted"] else os.path.basename(run["agent"]),
        " ".join(f"{key}={value}" for key, value in run["tags"].items()),
    )


def _snapshot_row(snapshot: Snapshot) -> list[str]:
    notes = ["alias" * snapshot.alias, {True: "listed", False: "NO LONGER LISTED", None: ""}[snapshot.listed]]
    names = [name or "-" for name in (snapshot.provider, snapshot.requested, snapshot.served)]
    return [*names, f"{len(snapshot.runs):,}", f"{snapshot.calls:,}", ", ".join(filter(None, notes))]
