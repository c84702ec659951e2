"""Finding runs by what they hold."""

from collections.abc import Mapping
from typing import Any

from redrive.cli import views
from redrive.engine import shapes
from redrive.engine.history import exchanges, outcome_of, tags_of
from redrive.store.events import Encoded
from redrive.store.log import Log
from redrive.store.runs import Store

# Raise it when a summary changes, and every index is rebuilt.
_SUMMARY_VERSION = 4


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
        "trace": log.start.data.get("trace", {}).get("trace_id"),
        "called": sorted({each.data["name"] for each in log.events() if each.kind == "call"}),
        "models": list(models.values()),
    }


def find(
    store: Store,
    *,
    tags: Mapping[str, str] | None = None,
    since: float | None = None,
    call: str | None = None,
    grep: str | None = None,
    trace: str | None = None,
    failed: bool = False,
    in_doubt: bool = False,
    limit: int | None = None,
) -> list[dict[str, Any]]:
    """The runs that pass every filter, oldest first. `since` is in seconds; `limit` keeps the newest."""
    runs = [
        {"id": each.id, **(each.summary or {"outcome": "unreadable", "error": each.error})}
        for each in store.summaries(summarize, version=_SUMMARY_VERSION)
    ]
    found = [
        run
        for run in runs
        if (tags or {}).items() <= run.get("tags", {}).items()
        and (since is None or run.get("started", 0) >= since)
        and (call is None or call in run.get("called", ()))
        and trace in (None, run.get("trace"))
        and (not failed or run["outcome"] == "failed")
        and (not in_doubt or run.get("in_doubt"))
        and (grep is None or ("error" not in run and _holds(store, run["id"], grep)))
    ]
    return found if limit is None else found[max(len(found) - limit, 0) :]


def _holds(store: Store, id: str, text: str) -> bool:
    with store.open(id) as log:
        values = (value for event in log.events() for value in event.data.values())
        return any(text.encode() in bytes(value) for value in values if isinstance(value, Encoded))
