"""The runs that the viewer's server may show, and a cache of those that it has read."""

import collections
import itertools
import threading
import time
from collections.abc import Iterable
from typing import Any

from redrive._catalog import listing
from redrive._catalog.summary import summarize
from redrive._catalog.text_search import holds
from redrive._viewer.reading import Reading
from redrive.store.disk.folders import RUNS
from redrive.store.errors import RedriveError
from redrive.store.ids import objection
from redrive.store.log import Log
from redrive.store.runs import Store

_KEPT, _SEARCHED = 4, 5


class RunCache:
    """Opens and lists runs for the server, and keeps the last few in memory."""

    def __init__(self, store: Store, bundles: Iterable[str], key: str | None) -> None:
        """A page may name a run of the store, or one of `bundles`, but no other file."""
        self.store, self._bundles, self._key = store, set(bundles), key
        self._readings: collections.OrderedDict[str, Reading] = collections.OrderedDict()
        self._lock = threading.Lock()

    def open(self, ref: str) -> Log:
        if objection(ref) and ref not in (*self._bundles, "last"):
            raise RedriveError(f"There is no run {ref!r} here. To see a bundle: redrive ui FILE.redrive")
        return self.store.open(ref)

    def reading(self, ref: str, *, fresh: bool = False) -> Reading:
        """The run in memory. `fresh` looks for changes: a page asks so as it opens, and while the run goes
        on.
        """
        if not fresh and (known := self._readings.get(ref)):
            return known
        with self._lock:
            log, known = self.open(ref), self._readings.get(ref)
            if known and _version(known.log) == _version(log):
                log.close()
            else:
                # Another request may still be using the old one, so its file is left to the collector.
                known = self._readings[ref] = Reading(log, self._key)
            self._readings.move_to_end(ref)
            while len(self._readings) > _KEPT:
                self._readings.popitem(last=False)
            return known

    def runs(self, *, tags: list[str], text: str, only: str, age: int, limit: int, **more: Any) -> Any:
        """Lists runs, newest first. The index has no text, so `text` is looked for in only the newest few."""
        within = limit * _SEARCHED if text else limit
        listed = listing.find(
            self.store,
            tags={key: value for key, _, value in (tag.partition("=") for tag in tags)},
            since=time.time() - age if age else None,
            failed=only == "failed",
            in_doubt=only == "in_doubt",
            limit=within + 1,
            **more,
        )[::-1]
        matching = (run for run in listed[:within] if not text or self._holds(run, text))
        found = list(itertools.islice(matching, limit + 1))
        has_older = len(listed) > within
        if has_older and text not in {run["id"] for run in found}:
            found[:0] = self._named(text)
        searched = within if text and has_older and len(found) <= limit else None
        return {"runs": found[:limit], "more": has_older or len(found) > limit, "searched": searched}

    def _holds(self, run: dict[str, Any], text: str) -> bool:
        return text in run["id"] or (
            "error" not in run and (text in run["agent"] or holds(self.store, run["id"], text))
        )

    def _named(self, id: str) -> list[dict[str, Any]]:
        if objection(id) or not (self.store.path / RUNS / id).is_dir():
            return []
        with self.store.open(id) as log:
            return [{"id": id, **summarize(log)}]


def _version(log: Log) -> tuple[Any, ...]:
    return log.id, log.head, log.active, log.gap, log.signature
