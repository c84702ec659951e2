"""Gathers what a run prints into marks, in the order it reached the screen."""

from __future__ import annotations

import _thread
import collections
from typing import TYPE_CHECKING, Any

import attrs

from redrive.engine.secrets.streams.cutting import TELLING
from redrive.engine.secrets.streams.joined import Draft
from redrive.engine.secrets.streams.logged_stream import LoggedStream
from redrive.store import codec

if TYPE_CHECKING:
    from redrive.engine.run.active_run import LoggedWorld

_LONGEST_MARK = 1 << 16
# How many tasks' last words are kept in mind, and how many marks may wait to be compared.
_MOST_TASKS, _MOST_WAITING = 64, 1000


@attrs.frozen
class Printer:
    stream: str
    task: str
    # For a body: its call, and how many writes the agent had made since its last admission.
    call: int | None = None
    after: int = 0
    # Whether it printed to a stream that the agent had put in the usual one's place.
    redirected: bool = False


class Output:
    def __init__(self, run: LoggedWorld) -> None:
        self.lock = _thread.RLock()
        self.agent_writes = 0
        self._run = run
        self._writer: Printer | None = None
        self._gathered = bytearray()
        # By stream and task, the latest last. Others may print in the middle of a task's secret.
        self._texts: dict[tuple[str, str], LoggedStream] = {}
        # A run that will go on in the world has real secrets, and can compare only whole ones with its log.
        self._waiting: collections.deque[tuple[Printer, bytes, Draft | None]] = collections.deque()

    def agent_will_write(self, stream: str) -> None:
        """Comes before each of the agent's own writes, so that a replay first prints what bodies did."""
        self._run.source.about_to_print()
        self.agent_writes += stream == "stdout"

    def add(self, writer: Printer, data: bytes) -> None:
        with self.lock:
            if writer != self._writer:
                self.flush(whole=not self._run.joins_pieces)
                self._writer = writer
            self._gathered += data
            if data.endswith(b"\n") or len(self._gathered) > _LONGEST_MARK:
                self.flush()

    def flush(self, *, whole: bool = False) -> None:
        """With `whole`, nothing that is printed later goes on with it."""
        if not (self._gathered or whole):
            return
        with self.lock:
            gathered, self._gathered = bytes(self._gathered), bytearray()
            if gathered and self._writer:
                try:
                    self._log(self._writer, gathered)
                except MemoryError as error:
                    self._run.leave_out("what was printed", error)
            for text in list(self._texts.values()) if whole else ():
                text.end()
            self._pass_on()

    def _log(self, writer: Printer, data: bytes) -> None:
        run, text = self._run, self._text_of(writer, data)
        [safe] = text.feed(self, [data], lambda texts: {"value": _decoded(texts[0])})
        safe = run.secrets.scrub_text(safe)
        fields: dict[str, Any] = {
            "type": "output",
            "stream": writer.stream,
            "value": codec.encode(_decoded(safe)),
        }
        if writer.call is not None:
            fields |= {"call": writer.call, "after": writer.after}
        if writer.call in run.children:
            fields["unbuffered"] = True
        if writer.redirected:
            fields["redirected"] = True
        run.log_unsettled("mark", writer.task, fields, self)
        if run.on_going_live is not None and writer.stream == "stdout":
            self._waiting.append((writer, safe, text.draft))
        else:
            # A placeholder matches its secret, so a mere replay need not wait to see whether this is one.
            run.source.printed(writer, _decoded(data if text.has_only_part else safe))

    def _text_of(self, writer: Printer, data: bytes) -> LoggedStream:
        texts, key = self._texts, (writer.stream, writer.task)
        text = texts.pop(key, None)
        if not (text and text.doubtful) and (other := self._gone_on_with(writer.stream, data)):
            # As when each token is printed by a callback, on any thread of a pool.
            if text:
                text.end()
            text = texts.pop(other)
        if len(texts) >= _MOST_TASKS and (
            idle := next((each for each in texts if not texts[each].doubtful), None)
        ):
            texts.pop(idle).end()
        texts[key] = text or LoggedStream(
            self._run, "what was printed", is_outgoing=True, has_events=self._run.joins_pieces, is_text=True
        )
        return texts[key]

    def _gone_on_with(self, stream: str, data: bytes) -> tuple[str, str] | None:
        """Whose text ends in the start of a known secret that `data` has more of."""
        size_if_begun = self._run.secrets.size_if_begun
        for key, text in reversed(self._texts.items()) if self._run.streams else ():
            size = key[0] == stream and text.doubtful and size_if_begun(text.doubtful)
            if size and size_if_begun((text.doubtful + data[:TELLING])[: size - 1]):
                return key
        return None

    def _pass_on(self) -> None:
        while self._waiting:
            writer, data, draft = self._waiting[0]
            if draft and draft.is_open and len(self._waiting) < _MOST_WAITING:
                return
            self._waiting.popleft()
            if text := self._run.secrets.scrub_text(draft.texts()[0]) if draft else data:
                self._run.source.printed(writer, _decoded(text))


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
