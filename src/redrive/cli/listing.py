"""`redrive ls`."""

import datetime
import json
import os
from typing import Any

from redrive.cli import views
from redrive.cli.terminal import echo, print_table, say
from redrive.engine import shapes
from redrive.engine.history import exchanges, outcome_of, tags_of
from redrive.store.log import Log
from redrive.store.runs import Store

# Raise it when a summary changes, and every index is rebuilt.
_SUMMARY_VERSION = 3
_COLUMNS = ("RUN", "STARTED", "OUTCOME", "CALLS", "TOKENS", "AGENT", "TAGS")


def summarize(log: Log) -> dict[str, Any]:
    totals = dict.fromkeys(("calls", "in_doubt", "input_tokens", "output_tokens"), 0)
    outcome, models = outcome_of(log, log.last), dict[Any, dict[str, Any]]()
    for exchange in exchanges(shapes.checked(log)):
        totals["calls"] += 1
        totals["in_doubt"] += exchange.status == "in_doubt" and outcome != "running"
        call = exchange.call
        if call.data["type"] == "model":
            is_http = views.is_http(call)
            model = views.describe_model(call, views.reply_of(exchange) if is_http else views.Reply()) or {}
            for name in ("input_tokens", "output_tokens"):
                totals[name] += model.get(name) or 0
            if model.get("served_model") and call.data.get("label", "live") in ("live", "recorded"):
                key = model["provider"], model["requested_model"], model["served_model"]
                url = views.request_of(call).url if is_http else None
                use = dict(zip(("provider", "requested", "served"), key, strict=True))
                models.setdefault(key, use | {"url": url, "seq": call.seq, "calls": 0})["calls"] += 1
    return {
        "outcome": outcome,
        "started": log.start.time,
        "seconds": round(log.last.time - log.start.time, 6),
        "agent": views.agent_of(log.start),
        "events": len(log),
        **totals,
        "tokens": totals["input_tokens"] + totals["output_tokens"],
        "tags": tags_of(log.events()),
        "parent": log.start.data.get("parent", {}).get("run"),
        "models": list(models.values()),
    }


def summaries(store: Store) -> list[dict[str, Any]]:
    return [
        {"id": each.id, **(each.summary or {"outcome": "unreadable", "error": each.error})}
        for each in store.summaries(summarize, version=_SUMMARY_VERSION)
    ]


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
