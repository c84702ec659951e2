"""What a run prints and what its agent yields, logged as marks in the order in which it came."""

import _thread
import collections
from collections.abc import Callable
from typing import Any, Never, TypeVar

import attrs

from redrive.engine.run.source import Source
from redrive.engine.run.streams import LoggedStream, Streams
from redrive.engine.secrets.streams.cutting import TELLING
from redrive.engine.secrets.streams.scanner import Draft
from redrive.scheduler.task import Task
from redrive.store import codec
from redrive.store.events import Encoded, MarkType

_LONGEST_MARK = 1 << 16
# How many tasks' last words are kept in mind, and how many marks may wait to be compared.
_MOST_TASKS, _MOST_WAITING = 64, 1000
# The number of the start event, for a stream that belongs to no call.
_NO_CALL = 0
_Text = TypeVar("_Text", str, bytes)


@attrs.frozen
class Printer:
    """Who printed something, and to which stream."""

    stream: str
    task: str
    # For a body: its call, and how many writes the agent had made since its last admission.
    call: int | None = None
    after: int = 0
    # Whether it printed to a stream that the agent had put in the usual one's place.
    redirected: bool = False


class Output:
    """Gathers a run's output into lines, and keeps secrets out of it even if they come in pieces."""

    def __init__(self, source: Source[Never, Never], streams: Streams) -> None:
        self.lock = _thread.RLock()
        # How often the agent has written to standard output since its last admission.
        self.agent_writes = 0
        # Whether what the agent sends is searched across its pieces. It was not under older rules.
        self.joins_pieces = True
        # The calls that started a process which prints where the agent does.
        self.children: set[int] = set()
        # Each hears of what a served agent yields, as it is logged.
        self.on_yield: list[Callable[[Encoded], object]] = []
        self._source, self._streams = source, streams
        self._yields = LoggedStream(streams, "what the agent yielded", is_outgoing=True)
        self._writer: Printer | None = None
        self._gathered = bytearray()
        # By stream and task, the latest last. Others may print in the middle of a task's secret.
        self._texts: dict[tuple[str, str], LoggedStream] = {}
        # A run that will go on in the world has real secrets, and can compare only whole ones with its log.
        self._waiting: collections.deque[tuple[Printer, bytes, Draft | None]] = collections.deque()

    def agent_will_write(self, stream: str) -> None:
        """Comes before each of the agent's own writes, so that a replay first prints what bodies did."""
        if observer := self._source.observer:
            observer.about_to_print()
        self.agent_writes += stream == "stdout"

    def to_print(self, writer: Printer, text: _Text) -> _Text:
        """What to write for the agent's `text`: a replay prints objects' addresses as they were recorded."""
        observer = self._source.observer
        if not (observer and writer.stream == "stdout" and type(text) in (str, bytes)):
            return text
        plain = text if isinstance(text, str) else _decoded(text)
        if "0x" not in plain:
            return text
        if writer != self._writer:
            self.flush(whole=not self.joins_pieces)
        plain = observer.to_print(_decoded(bytes(self._gathered)), plain)
        return plain if isinstance(text, str) else plain.encode(errors="surrogateescape")

    def add(self, writer: Printer, data: bytes) -> None:
        with self.lock:
            if writer != self._writer:
                self.flush(whole=not self.joins_pieces)
                self._writer = writer
            self._gathered += data
            if data.endswith(b"\n") or len(self._gathered) > _LONGEST_MARK:
                self.flush()

    def flush(self, *, whole: bool = False) -> None:
        """Logs what has been gathered. With `whole`, later output is not taken to continue it."""
        if not (self._gathered or whole):
            return
        with self.lock:
            gathered, self._gathered = bytes(self._gathered), bytearray()
            if gathered and self._writer:
                try:
                    self._log(self._writer, gathered)
                except MemoryError as error:
                    self._streams.encoder.leave_out("what was printed", error)
            for text in list(self._texts.values()) if whole else ():
                text.end()
            self._tell_observer()

    def _log(self, writer: Printer, data: bytes) -> None:
        streams, text = self._streams, self._text_of(writer, data)
        [safe] = text.feed(self, [data], lambda texts: {"value": _decoded(texts[0])})
        safe = streams.secrets.scrub_text(safe)
        fields: dict[str, Any] = {
            "type": MarkType.OUTPUT,
            "stream": writer.stream,
            "value": codec.encode(_decoded(safe)),
        }
        if writer.call is not None:
            fields |= {"call": writer.call, "after": writer.after}
        if writer.call in self.children:
            fields["unbuffered"] = True
        if writer.redirected:
            fields["redirected"] = True
        streams.log("mark", writer.task, fields, self)
        if not (writer.stream == "stdout" and (observer := self._source.observer)):
            return
        if self._source.repairs is not None:
            self._waiting.append((writer, safe, text.draft))
        else:
            # A placeholder matches its secret, so a mere replay need not wait to see whether this is one.
            observer.printed(writer.task, _decoded(data if text.has_only_part else safe))

    def _text_of(self, writer: Printer, data: bytes) -> LoggedStream:
        texts, key = self._texts, (writer.stream, writer.task)
        text = texts.pop(key, None)
        if not (text and text.doubtful) and (other := self._continued_by(writer.stream, data)):
            # As when each token is printed by a callback, on any thread of a pool.
            if text:
                text.end()
            text = texts.pop(other)
        if len(texts) >= _MOST_TASKS and (
            idle := next((each for each in texts if not texts[each].doubtful), None)
        ):
            texts.pop(idle).end()
        texts[key] = text or LoggedStream(
            self._streams, "what was printed", is_outgoing=True, has_events=self.joins_pieces, is_text=True
        )
        return texts[key]

    def _continued_by(self, stream: str, data: bytes) -> tuple[str, str] | None:
        """Whose text ends in the start of a known secret that `data` has more of."""
        size_if_begun = self._streams.secrets.size_if_begun
        for key, text in reversed(self._texts.items()) if self._streams.holding else ():
            size = key[0] == stream and text.doubtful and size_if_begun(text.doubtful)
            if size and size_if_begun((text.doubtful + data[:TELLING])[: size - 1]):
                return key
        return None

    def _tell_observer(self) -> None:
        while self._waiting:
            writer, data, draft = self._waiting[0]
            if draft and draft.is_open and len(self._waiting) < _MOST_WAITING:
                return
            self._waiting.popleft()
            text = self._streams.secrets.scrub_text(draft.texts()[0]) if draft else data
            if text and (observer := self._source.observer):
                observer.printed(writer.task, _decoded(text))

    def yielded(self, task: Task, item: object) -> None:
        streams, whole = self._streams, list[Encoded]()

        def edit(encoded: Encoded) -> Encoded:
            whole.append(encoded)
            return self._yields.item(_NO_CALL, item, encoded)

        value = streams.encoder.handed_over(item, task, "that the agent yielded", edit=edit)[0]
        streams.log("mark", task.path, {"type": MarkType.YIELD, "value": value}, _NO_CALL)
        if self.on_yield and whole and self._yields.has_only_part:
            # A copy, which may learn the first half of a key as if it were all.
            value = streams.secrets.copy().scrub(whole[0])
        for listener in self.on_yield:
            listener(value)


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
