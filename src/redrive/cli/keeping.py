"""`redrive ship`, `prune` and `erase`."""

import collections
import json
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from redrive._catalog import erasing
from redrive._settings import Settings
from redrive.cli.listing import tell_of_backlog
from redrive.cli.quantities import in_units
from redrive.cli.terminal import echo, inert, say
from redrive.engine.events.wording import count
from redrive.engine.secrets.logged.rescan import without_secrets
from redrive.store.disk import marks
from redrive.store.remote import shipping
from redrive.store.retention import pruning
from redrive.store.runs import Store

_NAMED = 10
_WHY_SPARED = {
    "active": "still being written",
    "pinned": "pinned (redrive rm removes one)",
    "unshipped": "not shipped (--unshipped removes them too)",
}


def ship(chosen: Settings, url: str, *, as_json: bool) -> int:
    totals = collections.Counter[str]()
    for each in shipping.ship(chosen.store, url, lambda log: without_secrets(log, chosen.secrets)):
        totals[each.status] += 1
        if as_json:
            echo(json.dumps(attrs.asdict(each)))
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
    return 2 if totals["failed"] else 0


def prune(store: Store, *, dry_run: bool, as_json: bool, **limits: Any) -> int:
    pruned = pruning.prune(store, dry_run=dry_run, **limits)
    if as_json:
        echo(json.dumps(attrs.asdict(pruned) | {"dry_run": dry_run}))
    else:
        _report_pruned(store, pruned, dry_run)
    return 2 if any(each.spared not in _WHY_SPARED for each in pruned.spared) else int(pruned.short_by > 0)


def _report_pruned(store: Store, pruned: pruning.Pruned, dry_run: bool) -> None:
    removed, spared = ("Would remove", "Would spare") if dry_run else ("Removed", "Spared")
    for each in pruned.removed:
        echo(f"{removed} run {each.run} ({in_units(each.bytes)}{'' if each.shipped else ', not shipped'}).")
    by_reason = collections.defaultdict[str, list[str]](list)
    for each in pruned.spared:
        by_reason[each.spared or ""].append(each.run)
    for reason, ids in by_reason.items():
        if reason in _WHY_SPARED:
            echo(f"{spared} {count(len(ids), 'run')}, {_WHY_SPARED[reason]}: {_some(ids)}")
        else:
            say(reason)
    lacks = list(dict.fromkeys(each.note for each in (*pruned.spared, *pruned.removed) if each.note))
    for lack in lacks[:_NAMED]:
        echo(inert(f"No copy to rely on: {lack}"))
    if len(lacks) > _NAMED:
        echo(f"{len(lacks) - _NAMED:,} more copies are wanting (--json names all).")
    if any(each.note for each in pruned.spared):
        echo("redrive ship sends such runs again. If its URL has a login, give prune that as --destination.")
    elif "unshipped" in by_reason and not marks.destinations(store.path):
        echo("This store has never been shipped. If it never will be, always prune it with --unshipped.")
    freed = in_units(sum(each.bytes for each in pruned.removed))
    left = f"The rest {'would ' * dry_run}take {in_units(pruned.size)}, with {in_units(pruned.free)} free."
    echo(f"{removed} {count(len(pruned.removed), 'run')}, {freed}. {left}")
    if pruned.short_by:
        echo(f"That misses the limit by {in_units(pruned.short_by)}.")


def _some(ids: Sequence[str]) -> str:
    more = f", and {len(ids) - _NAMED:,} more (--json names all)" if len(ids) > _NAMED else ""
    return ", ".join(ids[:_NAMED]) + more


def erase(store: Store, tags: Mapping[str, str], *, dry_run: bool, as_json: bool) -> int:
    def report(erased: erasing.Erased) -> None:
        if as_json:
            echo(json.dumps(attrs.asdict(erased) | {"dry_run": dry_run}))
            return
        removed = "Would erase" if dry_run else "Erased"
        for each in erased.removed:
            echo(
                inert(f"{removed} run {each.run}{f', made from {each.made_from}' if each.made_from else ''}.")
            )
        for why in erased.remaining.values():
            echo(inert(f"Not erased: {why}"))
        for why in erased.unreadable.values():
            echo(inert(f"Not erased, as its tags cannot be read (redrive rm removes it): {why}"))
        for copy in erased.copies:
            echo(inert(f"A copy is outside the store, for you to delete: {copy}"))
        for place in erased.look_in:
            echo(inert(f"Runs that were pruned long ago may have copies in {place}"))
        echo(f"{removed} {count(len(erased.removed), 'run')}.")

    erased = erasing.erase(store, tags, dry_run=dry_run, on_backlog=tell_of_backlog, report=report)
    return int(bool(erased.remaining or erased.unreadable))
