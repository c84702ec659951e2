"""The journal of a run that is being resumed: it passes over whatever the log has already."""

import collections
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from redrive.engine.journal import Journal
from redrive.engine.secrets.scrubber import Secrets
from redrive.store.events import Event
from redrive.store.writer import LogWriter

# The field by which a source says that it took an event from the log.
LOGGED = "logged"


class Continued(Journal):
    def __init__(self, secrets: Secrets, is_past_log: Callable[[], bool]) -> None:
        super().__init__(secrets)
        self.last_admission = 0
        self._is_past_log = is_past_log
        self._logged: dict[Hashable, collections.deque[int]] = collections.defaultdict(collections.deque)

    def go_on(self, writer: LogWriter, events: Iterable[Event]) -> None:
        self._take(writer, is_new=False)
        self._id = writer.id
        for event in events:
            # A body's output is not made again.
            if event.kind in ("spawn", "exit", "choice", "mark") and "call" not in event.data:
                self._logged[_likeness(event.kind, event.task, event.data)].append(event.seq)

    def mark_resume(self, fields: dict[str, Any]) -> None:
        super().log("mark", "main", {"type": "resume", **fields})
        self.commit()

    def log(self, kind: str, task: str, data: dict[str, Any]) -> int:
        if LOGGED in data:
            return int(data[LOGGED])
        seqs = None if "call" in data else self._logged.get(_likeness(kind, task, data))
        # What was logged before the last admission and has not come again never will.
        while seqs and seqs[0] < self.last_admission:
            seqs.popleft()
        if seqs:
            return seqs.popleft()
        is_replayed_read = kind == "read" and not ("value" in data or "error" in data)
        return -1 if is_replayed_read or not self._is_past_log() else super().log(kind, task, data)


def _likeness(kind: str, task: str, data: Mapping[str, Any]) -> Hashable:
    return kind, task, data.get("type"), data.get("name"), data.get("stream")
