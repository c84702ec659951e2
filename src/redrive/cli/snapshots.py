"""`redrive models`."""

import json
from collections.abc import Iterator
from typing import Any

import attrs

from redrive._catalog.listing import find
from redrive._settings import settings
from redrive.adapters.providers import catalogue
from redrive.cli.terminal import echo, inert, print_table, say
from redrive.store.errors import RedriveError

_MOVED = "{alias} was {from} in run {last_run}, and {to} in run {run}, at event {seq}."


@attrs.define
class Snapshot:
    provider: str | None
    requested: str | None
    served: str | None
    # The name that was asked for is not that of what answered, so it can move.
    alias: bool
    calls: int = 0
    runs: list[str] = attrs.Factory(list)
    # None if the provider was not asked, or did not say.
    listed: bool | None = None
    url: str | None = None


def report(store: str | None, *, check: bool, as_json: bool) -> int:
    runs = sorted(find(settings(store).store), key=lambda run: run.get("started", 0))
    for run in runs:
        if "error" in run:
            say(f"left out: {run['error']}")
    found, changes = _snapshots(runs), list(_changes(runs))
    problems = list(_check(found)) if check else []
    if as_json:
        snapshots = list(map(attrs.asdict, found))
        echo(json.dumps({"snapshots": snapshots, "changes": changes, "problems": problems}))
    elif not found:
        say("no stored run has an answer from a model.")
    else:
        print_table(["PROVIDER", "ASKED FOR", "SNAPSHOT", "RUNS", "CALLS", "NOTE"], list(map(_row, found)))
        for each in changes:
            echo(inert(_MOVED.format_map(each)))
    for problem in problems:
        say(problem)
    return 1 if any(each.listed is False for each in found) else 2 if problems else 0


def _snapshots(runs: list[dict[str, Any]]) -> list[Snapshot]:
    snapshots: dict[tuple[Any, ...], Snapshot] = {}
    for run in runs:
        for use in run.get("models", ()):
            _, requested, served = key = use["provider"], use["requested"], use["served"]
            is_alias = requested not in (None, served) or str(requested).endswith("latest")
            snapshot = snapshots.setdefault(key, Snapshot(*key, is_alias))
            snapshot.calls += use["calls"]
            snapshot.runs.append(run["id"])
            snapshot.url = use["url"] or snapshot.url
    return list(snapshots.values())


def _changes(runs: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Where a name came to stand for another snapshot."""
    behind: dict[tuple[str, str], tuple[str, str]] = {}
    # A rerun has its parent's time, and so no place in the order.
    for run in (each for each in runs if not each.get("parent")):
        for use in run.get("models", ()):
            provider, alias, served = use["provider"], use["requested"], use["served"]
            before, last = behind.get((provider, alias), (served, ""))
            if before != served:
                moved = {"provider": provider, "alias": alias, "from": before, "to": served}
                yield moved | {"last_run": last, "run": run["id"], "seq": use["seq"]}
            behind[provider, alias] = served, run["id"]


def _row(snapshot: Snapshot) -> list[str]:
    notes = ["alias" * snapshot.alias, {True: "listed", False: "NO LONGER LISTED", None: ""}[snapshot.listed]]
    names = [name or "-" for name in (snapshot.provider, snapshot.requested, snapshot.served)]
    return [*names, f"{len(snapshot.runs):,}", f"{snapshot.calls:,}", ", ".join(filter(None, notes))]


def _check(snapshots: list[Snapshot]) -> Iterator[str]:
    lists: dict[tuple[str, str], set[str] | None] = {}
    for each in snapshots:
        if each.provider and each.url:
            place = each.provider, each.url
            if place not in lists:
                try:
                    lists[place] = catalogue.listed(*place)
                except RedriveError as error:
                    lists[place] = None
                    yield str(error)
            each.listed = None if (names := lists[place]) is None else each.served in names
