"""The model snapshots that stored runs depend on, and whether their providers still list them."""

from collections.abc import Iterator
from typing import Any

import attrs

from redrive.adapters.providers import catalogue
from redrive.store.errors import RedriveError


@attrs.define
class Snapshot:
    """One version of a model, with the name it was asked for by and the runs that used it."""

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


def used_by(runs: list[dict[str, Any]]) -> list[Snapshot]:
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


def alias_changes(runs: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yields each place where a name came to stand for another snapshot. `runs` are oldest first."""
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


def check_listed(snapshots: list[Snapshot]) -> Iterator[str]:
    """Sets each snapshot's `listed`, and yields why any provider could not be asked.

    A log could name any host, so only known providers and the configured base URL are asked.
    """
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
