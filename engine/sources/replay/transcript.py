"""Printed output on replay: the bodies' is printed again, and the agent's is compared."""

import collections
import itertools
import sys
from collections.abc import Callable
from typing import Any

import attrs

from redrive.engine.run.divergence import contrast, shortened
from redrive.engine.run.sites import Site, nearest_site
from redrive.engine.sources.replay import addresses
from redrive.scheduler.origins import Origin
from redrive.store import codec
from redrive.store.events import Event, OutputMark

# Lines kept after the first difference, to tell an added line from a changed one.
_LOOKAHEAD = 100


@attrs.frozen
class _Line:
    """A line or a piece of one, with its mark if it was recorded, or else the site that printed it."""

    text: str
    event: Event | None = None
    site: Site | None = None


class _Lines:
    """Text that comes in pieces, cut into lines."""

    def __init__(self) -> None:
        self.whole: collections.deque[_Line] = collections.deque()
        self._begun: list[str] = []
        self._last = _Line("")

    def add(self, piece: _Line) -> None:
        self._last = piece
        *ended, rest = piece.text.split("\n")
        for end in ended:
            self._begun += end, "\n"
            self.finish()
        if rest:
            self._begun.append(rest)

    def text(self, lines: int) -> str:
        """The first so many lines, of which the last may be unfinished."""
        each = itertools.chain((line.text for line in self.whole), ["".join(self._begun)])
        return "".join(itertools.islice(each, lines))

    def finish(self) -> None:
        if self._begun:
            self.whole.append(_Line("".join(self._begun), self._last.event, self._last.site))
            self._begun.clear()


class Mismatch:
    """The two outputs from their first difference on. They grow while the replay goes on."""

    def __init__(self, recorded: collections.deque[_Line], now: collections.deque[_Line], verb: str) -> None:
        self._recorded, self._now, self.verb = recorded, now, verb
        self.event = recorded[0].event if recorded else None
        self.site = now[0].site if now else None

    def __str__(self) -> str:
        recorded, now = ([line.text for line in lines] for lines in (self._recorded, self._now))
        was_kept = not recorded or recorded[0] in now
        is_old = not now or now[0] in recorded
        if was_kept and not is_old:
            return f"a new line, {shortened(now[0])}"
        if is_old and not was_kept:
            return f"a line is missing, {shortened(recorded[0])}"
        return contrast(recorded[0], now[0])


class Transcript:
    """Compares the agent's output with the recorded, line by line, and prints again what bodies printed.

    Standard error is not compared: warnings and tracebacks differ between honest runs.
    """

    def __init__(
        self, before_echo: Callable[[], None], same: Callable[[str, str], bool], verb: str = "printed"
    ) -> None:
        self._before_echo, self._same, self._verb = before_echo, same, verb
        # What bodies printed, and has yet to be printed again.
        self.echoes: collections.deque[OutputMark] = collections.deque()
        self._recorded, self._now = _Lines(), _Lines()
        self._differs = False
        self._lines_ahead = 0
        self._streams = {"stdout": sys.stdout, "stderr": sys.stderr}

    def expect(self, mark: OutputMark) -> None:
        if mark.call is not None:
            self.echoes.append(mark)
        elif mark.stream == "stdout":
            self.expect_text(codec.decode(mark.value), mark)

    def lacks(self, text: str) -> bool:
        """Whether more must be expected before `text` can be compared."""
        return not self._differs and self._lines_ahead < text.count("\n")

    def expect_text(self, text: str, mark: Event) -> None:
        self._lines_ahead += text.count("\n")
        if self._wants(self._recorded):
            self._recorded.add(_Line(text, mark))

    def echo(self, is_due: Callable[[OutputMark], bool]) -> None:
        while self.echoes and is_due(self.echoes[0]):
            self._before_echo()
            mark = self.echoes.popleft()
            text = codec.decode(mark.value)
            name = "stdout" if mark.stream == "stdout" else "stderr"
            stream = getattr(sys, name) if mark.redirected else self._stream(name)
            if mark.unbuffered and (raw := getattr(getattr(stream, "buffer", None), "raw", None)):
                unwritten = text.encode(errors="surrogateescape")
                while unwritten:
                    unwritten = unwritten[raw.write(unwritten) or 0 :]
                continue
            try:
                stream.write(text)
            except UnicodeEncodeError:
                stream.flush()
                stream.buffer.write(text.encode(errors="surrogateescape"))

    def _stream(self, name: str) -> Any:
        """What reached the screen must not go to where the agent has redirected its own output."""
        first, now = self._streams[name], getattr(sys, name)
        buffer = getattr(first, "buffer", first)
        return now if buffer is None or buffer is getattr(now, "buffer", None) else first

    def with_recorded_addresses(self, begun: str, text: str) -> str:
        """`text` is about to be printed, after `begun`, of which `printed` has yet to hear."""
        if self._differs:
            return text
        before = self._now.text(len(self._now.whole) + 1) + begun
        now = before + text
        return addresses.as_recorded(self._recorded.text(now.count("\n") + 1), now, len(before))

    def printed(self, text: str) -> Mismatch | None:
        """Gives the first difference, once."""
        self._lines_ahead -= text.count("\n")
        if self._wants(self._now):
            site = nearest_site(project_first=True)
            self._now.add(_Line(text, site=site if site.origin is Origin.PROJECT else None))
        return self._compare(ended=False)

    def finish(self, *, log_is_cut: bool) -> Mismatch | None:
        if log_is_cut and not self._recorded.whole:
            return None
        self._recorded.finish()
        self._now.finish()
        return self._compare(ended=True)

    def _wants(self, lines: _Lines) -> bool:
        return not self._differs or len(lines.whole) < _LOOKAHEAD

    def _compare(self, *, ended: bool) -> Mismatch | None:
        if self._differs:
            return None
        recorded, now = self._recorded.whole, self._now.whole
        while recorded:
            if now and self._same(recorded[0].text, now[0].text):
                now.popleft()
            # An agent may skip an empty piece, which had part of a secret when it was recorded.
            elif not ((now or ended) and recorded[0].event and recorded[0].event.emptied):
                break
            recorded.popleft()
        self._differs = bool((recorded or now) if ended else (recorded and now))
        return Mismatch(recorded, now, self._verb) if self._differs else None
