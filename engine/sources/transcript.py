"""Printed output on replay: the bodies' is printed again, and the agent's is compared."""

import collections
import sys
from collections.abc import Callable, Iterable

import attrs

from redrive.engine.credentials import alike
from redrive.store import codec
from redrive.store.events import Event


@attrs.frozen
class Mismatch:
    event: Event | None
    recorded: str | None
    now: str | None


class _Lines:
    def __init__(self) -> None:
        self.whole: collections.deque[tuple[str, Event | None]] = collections.deque()
        self._begun: list[str] = []
        self._event: Event | None = None

    def add(self, text: str, event: Event | None = None) -> None:
        *ended, rest = text.split("\n")
        for piece in ended:
            self.whole.append(("".join([*self._begun, piece, "\n"]), event))
            self._begun.clear()
        if rest:
            self._begun.append(rest)
            self._event = event

    def finish(self) -> None:
        if self._begun:
            self.whole.append(("".join(self._begun), self._event))
            self._begun.clear()


class Transcript:
    """Standard error is not compared: warnings and tracebacks differ between honest runs."""

    def __init__(self, before_echo: Callable[[], None]) -> None:
        self._before_echo = before_echo
        self._echoes: collections.deque[Event] = collections.deque()
        self._recorded, self._now = _Lines(), _Lines()
        self._comparing = True

    def expect(self, marks: Iterable[Event]) -> None:
        for mark in marks:
            if "call" in mark.data:
                self._echoes.append(mark)
            elif self._comparing and mark.data["stream"] == "stdout":
                self._recorded.add(codec.decode(mark.data["value"]), mark)

    def echo(self, is_due: Callable[[Event], bool]) -> None:
        while self._echoes and is_due(self._echoes[0]):
            self._before_echo()
            data = self._echoes.popleft().data
            text, stream = (
                codec.decode(data["value"]),
                sys.stdout if data["stream"] == "stdout" else sys.stderr,
            )
            try:
                stream.write(text)
            except UnicodeEncodeError:
                stream.flush()
                stream.buffer.write(text.encode(errors="surrogateescape"))

    def printed(self, text: str) -> Mismatch | None:
        if not self._comparing:
            return None
        self._now.add(text)
        return self._compare()

    def finish(self, *, log_is_cut: bool) -> Mismatch | None:
        if not self._comparing or log_is_cut:
            return None
        self._recorded.finish()
        self._now.finish()
        recorded, now = self._recorded.whole, self._now.whole
        if (mismatch := self._compare()) or not (recorded or now):
            return mismatch
        return Mismatch(recorded[0][1], recorded[0][0], None) if recorded else Mismatch(None, None, now[0][0])

    def _compare(self) -> Mismatch | None:
        recorded, now = self._recorded.whole, self._now.whole
        while recorded and now:
            (was, event), (line, _) = recorded.popleft(), now.popleft()
            if not alike(was, line):
                self._comparing = False
                return Mismatch(event, was, line)
        return None
