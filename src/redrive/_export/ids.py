"""The ids of a run's trace and spans. They are made from the run, so each export gives the same."""

import hashlib

from redrive.store.log import Log


def trace_id(log: Log) -> str:
    return str(log.start.data.get("trace", {}).get("trace_id") or _digest(log, "trace")[:32])


def span_id(log: Log, seq: int) -> str:
    return _digest(log, seq)[:16]


def _digest(log: Log, what: object) -> str:
    return hashlib.sha256(f"{log.id} {log.start.time!r} {what}".encode()).hexdigest()
