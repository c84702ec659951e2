"""Answers a schedule's uses of files: as recorded where a file is as it was then, else from the model."""

import sys
import traceback
from collections.abc import Callable
from typing import Any

from redrive.engine.events.file_events import target_of
from redrive.engine.explore.disk import LISTING, Disk, RecordedDisk, Unknown, look_in
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import Call
from redrive.engine.run.encoder import Encoder
from redrive.engine.run.reads import Read
from redrive.engine.sources.reorder.recorded_calls import RecordedCall
from redrive.store import codec
from redrive.store.events import ReadEvent


class ModelledFiles:
    """One schedule's files. What it has to guess goes into `assumed`."""

    def __init__(self, recorded: RecordedDisk, encoder: Encoder, assumed: dict[str, None]) -> None:
        self.disk = Disk(recorded.before)
        # The files that `logging` writes.
        self.logs: set[str] = set()
        self._recorded, self._encoder, self._assumed = recorded, encoder, assumed
        # Once the model has answered for a file, the recorded reads of it are out of step.
        self._modelled: set[str] = set()

    def answer_to_read(self, request: Read, event: ReadEvent | None) -> Answer | None:
        """None if `event` is to answer, or nothing can."""
        if not (self._recorded.names or self.disk.changed) or not (look := look_in(request.source)):
            return None
        (what, name), task = look, request.task.path
        is_listing = what in LISTING
        if not (is_listing or name in self._recorded.names or name in self.disk.changed):
            return None
        history = self.disk.history(task, what, name)
        if event and name not in self._modelled and self._recorded.met.get(event.seq, history) == history:
            return None
        recorded = codec.decode(event.value) if event and event.value is not None and is_listing else None
        return self._from_model(
            name, request.site, lambda: self.disk.answer_to_read(task, what, name, recorded)
        )

    def saw(self, request: Read, answer: Answer) -> None:
        if answer.error is None and (look := look_in(request.source)):
            self.disk.saw(request.task.path, *look, answer.value)

    def answer_to_write(self, call: Call, entry: RecordedCall | None) -> Answer | None:
        """None if the recording is to answer. `entry` is the recorded call that asked the same."""
        verb, _, name = call.name.partition(" ")
        if any(
            frame.f_globals.get("__name__") == "logging" for frame, _ in traceback.walk_stack(sys._getframe())
        ):
            self.logs.add(name)
        if entry and self._recorded.met.get(entry.call.seq) == self.disk.history(call.task.path, verb, name):
            return None
        args = codec.decode(call.args)
        return self._from_model(name, call.site, lambda: self.disk.answer_to_write(verb, name, args))

    def changed(self, call: Call) -> None:
        verb, _, name = call.name.partition(" ")
        self.disk.change(call.task.path, verb, name, codec.decode(call.args), target_of(call.name, call.args))

    def _from_model(self, name: str, site: object, ask: Callable[[], Any]) -> Answer | None:
        try:
            if name in self._recorded.shared:
                raise Unknown
            value = ask()
        except Unknown:
            self._assumed[
                f"{name} holds what it did when recorded, though written in another order ({site})"
            ] = None
            return None
        self._modelled.add(name)
        while self.disk.guessed:
            self._assumed[f"{self.disk.guessed.pop()} did not exist before the run ({site})"] = None
        return (
            self._encoder.raised(value) if isinstance(value, OSError) else self._encoder.returned(value, name)
        )
