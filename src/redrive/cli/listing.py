"""`redrive ls`."""

import datetime
import json
import os
from typing import Any

from redrive._listing import find, summarize
from redrive.cli.terminal import echo, print_table, say
from redrive.store.runs import Store

__all__ = ["list_runs", "summaries", "summarize"]

_COLUMNS = ("RUN", "STARTED", "OUTCOME", "CALLS", "TOKENS", "AGENT", "TAGS")


def summaries(store: Store) -> list[dict[str, Any]]:
    return find(store)


def list_runs(store: Store, *, tags: dict[str, str], failed: bool, in_doubt: bool, as_json: bool) -> None:
    runs = []
    for run in summaries(store):
        wanted = (not failed or run["outcome"] == "failed") and (not in_doubt or run.get("in_doubt"))
        if wanted and tags.items() <= run.get("tags", {}).items():
            runs.append(run)
    if as_json:
        for run in runs:
            echo(json.dumps(run))
    elif runs:
        print_table(_COLUMNS, list(map(_row, runs)))
    else:
        say(f"no {'such ' if tags or failed or in_doubt else ''}runs in {store.path}.")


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
