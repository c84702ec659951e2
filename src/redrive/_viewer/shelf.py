"""The runs that the server may show, and those that it has in memory."""

import collections
import threading
import time
from collections.abc import Iterable
from typing import Any

from redrive import _listing
from redrive._viewer.reading import Reading
from redrive.store.errors import RedriveError
from redrive.store.ids import objection
from redrive.store.log import Log
from redrive.store.runs import Store

_KEPT = 4


class Shelf:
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
        """A page asks for a fresh one as it opens, and then while the run goes on."""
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

    def runs(self, *, tags: list[str], text: str | None, only: str, age: int, limit: int, **more: Any) -> Any:
        """Newest first. `text` is looked for in what the runs hold, and is tried as an id."""
        found = _listing.find(
            self.store,
            tags={key: value for key, _, value in (tag.partition("=") for tag in tags)},
            since=time.time() - age if age else None,
            grep=text,
            failed=only == "failed",
            in_doubt=only == "in_doubt",
            limit=limit + 1,
            **more,
        )[::-1]
        named = [run for run in self._named(text) if run["id"] not in {each["id"] for each in found}]
        return {"runs": named + found[:limit], "more": len(found) > limit}

    def _named(self, text: str | None) -> list[dict[str, Any]]:
        if not text or objection(text):
            return []
        try:
            with self.store.open(text) as log:
                return [{"id": log.id, **_listing.summarize(log)}]
        except RedriveError:
            return []


def _version(log: Log) -> tuple[Any, ...]:
    return log.id, log.head, log.active, log.gap, log.signature
