"""`redrive rm`, `prune` and `erase`, which remove runs."""

from __future__ import annotations

import collections
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from redrive.cli.ls import tell_of_backlog
from redrive.cli.options import QUANTITY, distinct_pairs, json_option, moment, opened_store, store_option
from redrive.cli.terminal import echo, echo_json, inert, say

if TYPE_CHECKING:
    from redrive._catalog import erasing
    from redrive.store.retention import pruning
    from redrive.store.runs import Store

_NAMED = 10
_WHY_SPARED = {
    "needed": "start-ups that a server or a remaining run needs",
    "active": "still being written",
    "pinned": "pinned (redrive rm removes one)",
    "unshipped": "not shipped (--unshipped removes them too)",
}
_BYTES = {"": 1, "b": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmgt", 1)
    for ending, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
_dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")


def _size(context: click.Context, option: click.Parameter, given: str | None) -> int | None:
    if given is None:
        return None
    if (parts := re.fullmatch(QUANTITY, given.strip().lower())) and parts[2] in _BYTES:
        return int(float(parts[1]) * _BYTES[parts[2]])
    raise click.BadParameter(f"{given!r} is no size, such as 500MB, 20GB or 1.5GiB")


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@store_option
def rm(runs: tuple[str, ...], store: str | None) -> None:
    for run in runs:
        echo(f"Removed run {opened_store(store).remove(run)}.")


@click.command()
@store_option
@click.option(
    "--older-than", "before", metavar="T", callback=moment, help="Last written before: 30d, or a date."
)
@click.option("--max-size", metavar="SIZE", callback=_size, help="Until the runs take at most this: 20GB.")
@click.option("--min-free", metavar="SIZE", callback=_size, help="Until the disk has this much free.")
@click.option("--unshipped", is_flag=True, help="Also remove runs that were not shipped.")
@click.option(
    "--destination", "destinations", metavar="URL", multiple=True, help="As given to ship, if it has a login."
)
@_dry_run_option
@json_option
def prune(store: str | None, dry_run: bool, as_json: bool, **limits: Any) -> None:
    from redrive.store.retention import pruning

    if all(limits[name] is None for name in ("before", "max_size", "min_free")):
        raise click.UsageError("prune needs --older-than, --max-size or --min-free.")
    opened = opened_store(store)
    pruned = pruning.prune(opened, dry_run=dry_run, **limits)
    if as_json:
        echo_json(pruned, dry_run=dry_run)
    else:
        _report_pruned(opened, pruned, dry_run)
    sys.exit(2 if any(each.spared not in _WHY_SPARED for each in pruned.spared) else int(pruned.short_by > 0))


@click.command()
@store_option
@click.option(
    "--tag", "tags", metavar="K=V", multiple=True, required=True, callback=distinct_pairs, help="Whose runs."
)
@_dry_run_option
@json_option
def erase(store: str | None, tags: dict[str, str], dry_run: bool, as_json: bool) -> None:
    from redrive._catalog import erasing
    from redrive.engine.events.wording import count

    def report(erased: erasing.Erased) -> None:
        if as_json:
            echo_json(erased, dry_run=dry_run)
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

    erased = erasing.erase(
        opened_store(store), tags, dry_run=dry_run, on_backlog=tell_of_backlog, report=report
    )
    sys.exit(int(bool(erased.remaining or erased.unreadable)))


def _report_pruned(store: Store, pruned: pruning.Pruned, dry_run: bool) -> None:
    from redrive.engine.events.wording import count
    from redrive.store.remote import marks

    removed, spared = ("Would remove", "Would spare") if dry_run else ("Removed", "Spared")
    for each in pruned.removed:
        echo(f"{removed} run {each.run} ({_in_units(each.bytes)}{'' if each.shipped else ', not shipped'}).")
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
    freed = _in_units(sum(each.bytes for each in pruned.removed))
    left = f"The rest {'would ' * dry_run}take {_in_units(pruned.size)}, with {_in_units(pruned.free)} free."
    echo(f"{removed} {count(len(pruned.removed), 'run')}, {freed}. {left}")
    if pruned.short_by:
        echo(f"That misses the limit by {_in_units(pruned.short_by)}.")


def _some(ids: Sequence[str]) -> str:
    more = f", and {len(ids) - _NAMED:,} more (--json names all)" if len(ids) > _NAMED else ""
    return ", ".join(ids[:_NAMED]) + more


def _in_units(bytes: int) -> str:
    power = min((len(str(bytes)) - 1) // 3, 4)
    return f"{bytes / 1000**power:.1f} {' KMGT'[power]}B" if power else f"{bytes} bytes"
