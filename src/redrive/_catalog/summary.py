"""Computes a run's summary, which the index keeps and `ls --json` prints."""

from collections.abc import Iterator
from typing import Any

from redrive._describe import views
from redrive.engine.events import validation
from redrive.engine.events.call_index import Exchange, exchanges
from redrive.engine.logs.history import outcome_of, tags_of
from redrive.store.disk import checked
from redrive.store.events import AmendedMark, Event, FunctionEntry, StartEvent, TagMark
from redrive.store.log import Log


def summarize(log: Log) -> dict[str, Any]:
    taggings: list[StartEvent | TagMark] = []
    originals: list[str] = []
    last: Event = log.start

    def events() -> Iterator[Event]:
        nonlocal last
        for last in validation.checked(log):
            if isinstance(last, (StartEvent, TagMark)):
                taggings.append(last)
            elif isinstance(last, AmendedMark) and last.original is not None:
                originals.append(last.original)
            yield last

    totals = dict.fromkeys(("calls", "in_doubt", "input_tokens", "output_tokens"), 0)
    models, called = dict[Any, dict[str, Any]](), set[str]()
    for exchange in exchanges(events()):
        totals["calls"] += 1
        totals["in_doubt"] += exchange.status == "in_doubt"
        called.add(exchange.call.name)
        if exchange.call.type == "model" and not exchange.call.cached:
            _count_model(exchange, totals, models)
    outcome, tags, start = outcome_of(log, last), tags_of(taggings), log.start
    ever = dict.fromkeys(pair for event in taggings for pair in event.tags.items())
    if outcome == "running":
        totals["in_doubt"] = 0
    return {
        "outcome": outcome,
        "started": log.start.time,
        "seconds": round(last.time - log.start.time, 6),
        "agent": views.agent_of(log.start),
        "events": len(log),
        **totals,
        "tokens": totals["input_tokens"] + totals["output_tokens"],
        "tags": tags,
        "earlier_tags": [[key, value] for key, value in ever if tags[key] != value],
        "parent": start.parent and start.parent.run,
        "made_from": dict.fromkeys(originals, log.id)
        | {each.head: each.run for each in (start.parent, start.redacted) if each},
        "hosted": start.entry.hosted.stage
        if isinstance(start.entry, FunctionEntry) and start.entry.hosted
        else None,
        "startups": log.startup_ids(),
        "check": checked.read(log.folder) if log.folder else None,
        "trace": views.trace_id(log),
        "called": sorted(called),
        "models": list(models.values()),
    }


def _count_model(exchange: Exchange, totals: dict[str, int], models: dict[Any, dict[str, Any]]) -> None:
    call, is_http = exchange.call, views.is_http(exchange.call)
    model = views.model_of(exchange) or {}
    for name in ("input_tokens", "output_tokens"):
        totals[name] += model.get(name) or 0
    if model.get("served_model") and call.label in ("live", "recorded"):
        key = model["provider"], model["requested_model"], model["served_model"]
        url = views.request_of(call).url if is_http else None
        use = dict(zip(("provider", "requested", "served"), key, strict=True))
        models.setdefault(key, use | {"url": url, "seq": call.seq, "calls": 0})["calls"] += 1
