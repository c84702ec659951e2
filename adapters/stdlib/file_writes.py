"""Tells when a write to a file cannot be cleared of secrets, or compared, without those that follow it."""

import collections
import contextlib
import weakref

from redrive.adapters.stdlib.file_copies import Copy
from redrive.engine.file_marks import Marks
from redrive.engine.secrets import packed
from redrive.engine.secrets.placeholders import LONGEST
from redrive.engine.secrets.scrubber import Secrets

# Bytes that a full buffer passes on.
_FULL_BUFFER = range(32 << 10, 64 << 10)
# Bytes: as many of a secret's start as innocent writes often end on, and what its name may take up.
_TRIFLE, _CONTEXT = 3, 256
# Of the files with secrets that the agent may be copying piece by piece.
being_read: weakref.WeakSet[Copy] = weakref.WeakSet()


class Writes:
    """Those to one open file. Is used as the world."""

    def __init__(self) -> None:
        self._count = 0
        # The end of what was written last, and the part of that which may begin a secret.
        self._last = self._held = b""
        # The calls and contents of the latest writes, as far back as that part may go.
        self._logged: collections.deque[tuple[int, bytes]] = collections.deque(maxlen=_TRIFLE)

    def is_part_of_more(self, marks: Marks, content: bytes) -> bool:
        self._count += 1
        step, held = f"write {self._count}", self._held
        numbers = marks.recorded(step)
        # A mere replay knows other secrets than its recording did, and logs nothing.
        if numbers is None and marks.run.keeps_sources and self._needs_more(marks.run.secrets, content):
            numbers = [len(held)]
        if numbers is None:
            self._last = (self._last + content[-_CONTEXT:])[-_CONTEXT:]
            return False
        marks.add(step, *numbers)
        self._held = self._last[len(self._last) - numbers[0] :]
        return True

    def note(self, call: int, content: bytes) -> None:
        """Of a write that is logged as it is."""
        if not self._held:
            self._logged.clear()
        elif content:
            self._logged.append((call, content))

    def amended(self, secrets: Secrets, following: bytes) -> dict[int, bytes]:
        """By call: each write that ended as a secret began, with its placeholder's start instead."""
        held, found = self._held, {}
        start = secrets.scrub_text(held + following)[: len(held)] if held and self._logged else held
        while start != held[: len(start)] and self._logged:
            call, content = self._logged.pop()
            size = min(len(content), len(start))
            found[call], start = content[:-size] + start[-size:], start[:-size]
        self._logged.clear()
        return found

    def take_held(self) -> bytes:
        """A secret's first letters, which went with an earlier write. They are logged again, to be found."""
        held, self._last, self._held = self._held, b"", b""
        return held

    def _needs_more(self, secrets: Secrets, content: bytes) -> bool:
        before, held = self._last.removesuffix(self._held), self._held
        with contextlib.suppress(MemoryError):
            if packed.begins(content[: packed.BEGINNING], is_start=not self._last):
                self._held = b""
                return not packed.is_whole(content)
            piece = held + content
            self._held = piece[secrets.safe_length(before, piece) :]
            return (
                len(self._held) > _TRIFLE
                or any(each.has(content[:_CONTEXT]) for each in list(being_read))
                or (bool(held) and not secrets.copy().scrub_text(piece[:LONGEST]).startswith(held))
                or (_is_cut_by_size(len(content)) and secrets.copy().scrub_text(content) != content)
            )
        return False


def _is_cut_by_size(size: int) -> bool:
    """Whether a full buffer or a loop that copies cut it from more, at a place that a placeholder moves."""
    return size in _FULL_BUFFER or (size > _FULL_BUFFER.start and size.bit_count() == 1)
