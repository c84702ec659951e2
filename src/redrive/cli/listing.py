"""`redrive ls`."""

import datetime
import json
import os
from typing import Any

from redrive.cli import views
from redrive.cli.terminal import echo, inert, say
from redrive.engine import shapes
from redrive.engine.history import exchanges, outcome_of, tags_of
from redrive.store.log import Log
from redrive.store.runs import Store

# Raise it when a summary changes, and every index is rebuilt.
_SUMMARY_VERSION = 2
_COLUMNS = ("RUN", "STARTED", "OUTCOME", "CALLS", "TOKENS", "AGENT", "TAGS")


def summarize(log: Log) -> dict[str, Any]:
    totals = dict.fromkeys(("calls", "in_doubt", "input_tokens", "output_tokens"), 0)
    outcome = outcome_of(log, log.last)
    for exchange in exchanges(shapes.checked(log)):
        totals["calls"] += 1
        totals["in_doubt"] += exchange.status == "in_doubt" and outcome != "running"
        if exchange.call.data["type"] == "model" and views.is_http(exchange.call):
            model = views.describe_model(exchange.call, views.reply_of(exchange)) or {}
            for name in ("input_tokens", "output_tokens"):
                totals[name] += model.get(name) or 0
    return {
        "outcome": outcome,
        "started": log.start.time,
        "seconds": round(log.last.time - log.start.time, 6),
        "agent": views.agent_of(log.start),
        "events": len(log),
        **totals,
        "tokens": totals["input_tokens"] + totals["output_tokens"],
        "tags": tags_of(log.events()),
    }


def list_runs(store: Store, *, tags: dict[str, str], failed: bool, in_doubt: bool, as_json: bool) -> None:
    runs = []
    for listing in store.summaries(summarize, version=_SUMMARY_VERSION):
        run = {"id": listing.id, **(listing.summary or {"outcome": "unreadable", "error": listing.error})}
        wanted = (not failed or run["outcome"] == "failed") and (not in_doubt or run.get("in_doubt"))
        if wanted and tags.items() <= run.get("tags", {}).items():
            runs.append(run)
    if as_json:
        for run in runs:
            echo(json.dumps(run))
    elif runs:
        _print_table([_COLUMNS, *map(_row, runs)])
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


def _print_table(rows: list[tuple[str, ...]]) -> None:
    cells = [[inert(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.rjust(width) if name in ("CALLS", "TOKENS") else cell.ljust(width)
            for cell, width, name in zip(row, widths, _COLUMNS, strict=True)
        )
        echo("  ".join(padded).rstrip())
