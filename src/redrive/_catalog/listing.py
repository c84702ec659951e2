"""Finds runs through the store's index. The engine is loaded only if a run has to be read."""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from redrive.store.log import Log
from redrive.store.runs import Store

# Raise it when a summary or its terms change, and every index is rebuilt.
_SUMMARY_VERSION = 8


def _summarize(log: Log) -> dict[str, Any]:
    """`summary.summarize`, imported late because it loads the engine."""
    from redrive._catalog import summary

    return summary.summarize(log)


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
    on_backlog: Callable[[int], object] = lambda runs: None,
    on_unreadable: Callable[[list[str]], object] = lambda ids: None,
) -> list[dict[str, Any]]:
    """The runs that pass every filter, oldest first. `limit` keeps the newest.

    `since` is in seconds since the epoch. `on_backlog` hears how many runs the index lacks.
    """
    wanted = {
        "tags": tags or {},
        "called": [] if call is None else [call],
        "trace": trace,
        "outcome": "failed" if failed else None,
        "in_doubt": in_doubt,
    }
    listings = store.summaries(
        _summarize,
        version=_SUMMARY_VERSION,
        terms=_terms,
        having=list(_terms(wanted)),
        since=since,
        limit=None if grep else limit,
        on_backlog=on_backlog,
        on_unreadable=on_unreadable,
    )
    runs = [
        {"id": id, **(summary or {"outcome": "unreadable", "error": error})}
        for id, summary, error in listings
    ]
    if not grep:
        return runs
    from redrive._catalog.text_search import holds

    found = (run for run in reversed(runs) if "error" not in run and holds(store, run["id"], grep))
    return list(itertools.islice(found, None if limit is None else min(limit, len(runs))))[::-1]


def _terms(summary: dict[str, Any]) -> Iterator[str]:
    """The index terms by which a run with this summary is found."""
    yield from (f"tag {json.dumps(pair)}" for pair in summary["tags"].items())
    yield from (f"call {name}" for name in summary["called"])
    for use in summary.get("models", ()):
        yield from (f"call {name}" for name in (use["requested"], use["served"]) if name)
    if summary["trace"] is not None:
        yield f"trace {summary['trace']}".lower()
    if summary["outcome"] == "failed":
        yield "failed"
    if summary["in_doubt"]:
        yield "in doubt"
