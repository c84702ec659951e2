"""`redrive ls`."""

import datetime
import json
import os
from typing import Any

from redrive._catalog.listing import find
from redrive.cli.terminal import echo, print_table, say
from redrive.store.runs import Store

_COLUMNS = ("RUN", "STARTED", "OUTCOME", "CALLS", "TOKENS", "AGENT", "TAGS")
# So many take a few seconds.
_BACKLOG = 3000


def list_runs(store: Store, *, as_json: bool, limit: int | None, **filters: Any) -> None:
    unreadable: list[str] = []
    runs = find(store, limit=limit, on_backlog=tell_of_backlog, on_unreadable=unreadable.extend, **filters)
    if unreadable and any(filters.values()):
        say(f"no filter can find runs that cannot be read: {', '.join(unreadable)}. redrive ls says why.")
    if runs and as_json:
        echo("\n".join(map(json.dumps, runs)))
    elif runs:
        print_table(_COLUMNS, list(map(_row, runs)))
    elif not as_json:
        say(f"no {'such ' if any(filters.values()) else ''}runs in {store.path}.")


def tell_of_backlog(runs: int) -> None:
    if runs >= _BACKLOG:
        say(f"reading {runs:,} runs into the index. Ctrl-C keeps what is done.")


def _row(run: dict[str, Any]) -> tuple[str, ...]:
    if "error" in run:
        return run["id"], "", "unreadable", "", "", "", run["error"]
    return (
        run["id"],
        f"{datetime.datetime.fromtimestamp(run['started']):%Y-%m-%d %H:%M:%S}",
        run["outcome"] + (f", {run['in_doubt']} in doubt" if run["in_doubt"] else ""),
        f"{run['calls']:,}",
        f"{run['tokens']:,}",
        os.path.basename(run["agent"]),
        " ".join(f"{key}={value}" for key, value in run["tags"].items()),
    )
