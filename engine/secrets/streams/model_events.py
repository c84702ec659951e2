"""Finds secrets in text that is spread over JSON events, as a model's streamed reply is.

No provider's format is known here. The strings that stand at the same place in one event after another, the
*deltas*, are joined and searched as one text.
"""

import functools
import json
import operator
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs

from redrive.engine.secrets.known_secrets import to_bytes
from redrive.engine.secrets.streams.cutting import TELLING
from redrive.engine.secrets.streams.running_text import Findings, Part, RunningText

# An event with more strings is a document, not a delta.
MOST_STRINGS = 64
_MOST_PLACES = 256
# Bytes. A shorter string may well come twice at the start of a secret.
_SHORTEST_LABEL = 4
_NO_TEXT = re.compile(
    r"(?:^|_)(?:id|uuid|type|kind|role|model|object|status|name|title|email|url|path|at|date|time|timestamp"
    r"|obfuscation|signature|fingerprint)$|[a-z](?:Id|At|Type|Name)$"
)
_EVENT = re.compile(rb'\n(?:data: ?|(?=\{ ?"))([^\r\n]*)')
_SERVER_SENT = re.compile(rb"\ndata: ?([^\r\n]*)")
# Lines of JSON are rows of data, and slow to parse, once so many more differ in shape than do not.
_MOST_IRREGULAR = 256
_STARTS = (b"data:", b'{"', b'{ "')
# Bytes: of a line that can be an event, and of an unfinished one that is looked into.
_LONGEST_LINE, _LONGEST_START = 1 << 16, 4096
# Each stands in for an escape that would upset the splitting. JSON has no control characters.
_ESCAPES = (b"\\\\", b"\1\1"), (b'\\"', b"\2\2")
_NUMBER = re.compile(rb"\s*:\s*(\d+)")
_PUNCTUATION = re.compile(rb"[][{},]")
# The place of data that is no JSON.
PLAIN = "data"

Row = tuple[int, list[bytes]]
Places = dict[int, Hashable]


@functools.lru_cache(1024)
def may_be_text(field: object) -> bool:
    """False for a name that says what a row or an event is. To join those would only take time."""
    return not (isinstance(field, str) and _NO_TEXT.search(field))


class Deltas:
    """One running text for each place in a stream's events."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._texts: dict[Hashable, RunningText] = {}
        # By place: the latest string, and whether it has had any other.
        self._latest: dict[Hashable, tuple[bytes, bool]] = {}

    def is_label(self, place: Hashable, string: bytes) -> bool:
        """Whether it only repeats the last one, as an id or a type does, and need not be added."""
        latest, has_varied = self._latest.get(place, (None, False))
        if string != latest:
            return False
        if not (text := self._texts[place]).held:
            return True
        if has_varied:
            is_label = len(string) >= max(2 * _SHORTEST_LABEL, len(text.doubtful))
        else:
            is_label = len(string) >= _SHORTEST_LABEL
        if is_label:
            text.separate()
        return is_label

    def add(self, place: Hashable, strings: Sequence[bytes]) -> dict[int, Part]:
        if (text := self._texts.get(place)) is None:
            self._make_room()
            text = self._texts[place] = RunningText(self._findings)
        latest, has_varied = self._latest.get(place, (strings[0], False))
        self._latest[place] = strings[-1], has_varied or strings.count(latest) < len(strings)
        return {index: part for index, part in text.add_items(strings).items() if not self._is_plain(part)}

    def holding(self) -> list[RunningText]:
        return [text for text in self._texts.values() if text.doubtful]

    def end(self) -> None:
        for text in self._texts.values():
            # Most are ids and the like, which are complete however the stream ended.
            text.end(is_whole=True)

    def _is_plain(self, part: Part) -> bool:
        """Whether it can be scrubbed with the rest of its event, where its field's name counts too."""
        return (
            not (part.is_open or part.is_cut) and self._findings.secrets.scrub_text(part.raw) == part.text()
        )

    def _make_room(self) -> None:
        if len(self._texts) >= _MOST_PLACES:
            for place in list(self._texts)[: _MOST_PLACES // 2]:
                self._texts.pop(place).end(is_whole=True)
                del self._latest[place]


class Delta(NamedTuple):
    """A string in the stream that has part of a secret, or may turn out to."""

    start: int
    stop: int
    part: Part
    # The name of its field, or its position. None if it is no string of JSON.
    key: str | int | None

    def was_shown(self) -> None:
        """Notes that its start was logged before its line had ended."""
        self.part.is_exposed |= bool(self.part.edits)
        self.part.may_be_exposed = True

    def text(self, *, as_slices: bool = False) -> bytes:
        text = self.part.text(as_slices=as_slices)
        if self.key is None:
            return text
        try:
            return json.dumps(text.decode(), ensure_ascii=False)[1:-1].encode()
        except UnicodeDecodeError:
            return json.dumps(as_text(text))[1:-1].encode()


@attrs.frozen
class _Layout:
    """What events in a row have in common. Most differ only in a string or two, and are not parsed."""

    size: int
    fixed: Callable[[list[bytes]], object]
    values: object
    varying: Places


class EventLines:
    """Finds the deltas in server-sent events and in lines of JSON.

    A line is split at its quotes, which leaves the strings at the odd indexes and keeps every offset.
    """

    def __init__(self, findings: Findings) -> None:
        self._secrets, self._deltas = findings.secrets, Deltas(findings)
        # The unfinished line, or None if that is no event.
        self.line: bytes | None = b""
        self._size = self._irregular = 0
        self._layout: _Layout | None = None
        self._last: tuple[list[bytes], Places, set[int]] = [], {}, set()

    def add(self, data: bytes) -> list[Delta]:
        """The deltas of the lines that `data` completes."""
        line, start, self._size = self.line, self._size, self._size + len(data)
        ended, newline, rest = data.rpartition(b"\n")
        if not newline:
            self.line = None if line is None else _if_event(line + data)
            return []
        self.line = _if_event(rest)
        if line is None:
            return self._read(ended, start)
        return self._read(b"\n%b%b" % (line, ended), start - len(line) - 1)

    def skip(self, size: int) -> None:
        self._size, self.line = self._size + size, b""

    def end(self) -> list[Delta]:
        line, self.line = self.line, b""
        # A lone line of JSON is a document.
        found = self._read(b"\n" + line, self._size - len(line) - 1) if line and self._last[0] else []
        self._deltas.end()
        return found

    def is_in_a_secret(self) -> bool:
        return any(text.gives_much_away() for text in self._deltas.holding())

    def may_end_in_a_secret(self) -> bool:
        """Whether the unfinished line may have much of one, of which other lines have the rest."""
        if not self.line:
            return False
        holding, secrets = self._deltas.holding(), self._secrets
        if not all(text.gives_nothing_away() for text in holding):
            return True
        if len(self.line) > _LONGEST_START or not (self._last[0] or self.line.startswith(b"data:")):
            return False
        strings = set(_split(self.line)[1::2]).difference(self._last[0])
        for string in filter(None, strings):
            for held in (b"", *(text.doubtful for text in holding)):
                if len(text := held + string) >= TELLING and (
                    secrets.safe_length(b"", text) <= len(text) - TELLING
                    or (held and secrets.size_if_begun(text[:TELLING]))
                ):
                    return True
        return False

    def _read(self, text: bytes, start: int) -> list[Delta]:
        found: list[Delta] = []
        rows: list[Row] = []
        for match in (_EVENT if self._irregular < _MOST_IRREGULAR else _SERVER_SENT).finditer(text):
            line, layout = match[1], self._layout
            split = _split(line) if len(line) <= _LONGEST_LINE else [b""]
            if layout and len(split) == layout.size and layout.fixed(split) == layout.values:
                rows.append((start + match.start(1), split))
                self._irregular -= 0 < self._irregular < _MOST_IRREGULAR
                continue
            self._irregular += 1
            if self._irregular > _MOST_IRREGULAR and match.start(1) == match.start() + 1:
                continue
            if layout and rows:
                found += self._add(rows, layout.varying)
                rows = []
            found += self._parse(start + match.start(1), line, split)
        if self._layout and rows:
            found += self._add(rows, self._layout.varying)
        return found

    def _parse(self, start: int, line: bytes, split: list[bytes]) -> Iterator[Delta]:
        self._layout = None
        if len(split) < 3 or split[0][:1] not in b"{[" or not len(split) % 2:
            self._last = [line], {}, set()
            if len(line) <= _LONGEST_LINE and (part := self._deltas.add(PLAIN, [line]).get(0)):
                yield Delta(start, start + len(line), part, None)
            return
        places, numbers = _places(split) if len(split) <= 8 * MOST_STRINGS else ({}, set())
        if len(places) > MOST_STRINGS:
            places = {}
        varying = {
            at: place for at, place in places.items() if not self._deltas.is_label(place, _decoded(split[at]))
        }
        yield from self._add([(start, split)], varying)
        last, last_places, loose = self._last
        if places and places == last_places and len(last) == len(split):
            # Counters, padding and ids.
            loose |= {at for at, each in enumerate(split) if each != last[at]} - numbers - places.keys()
            fixed = operator.itemgetter(*(set(range(len(split))) - loose - varying.keys() or [0]))
            self._layout = _Layout(len(split), fixed, fixed(split), varying)
        else:
            loose = set()
        self._last = split, places, loose

    def _add(self, rows: list[Row], places: Places) -> Iterator[Delta]:
        for at, place in places.items():
            strings = [_decoded(split[at]) for _, split in rows]
            for index, part in self._deltas.add(place, strings).items():
                start, split = rows[index]
                start += sum(map(len, split[:at])) + at
                yield Delta(start, start + len(split[at]), part, _key(split, at))


def as_text(data: bytes) -> str:
    try:
        return data.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return data.decode(errors="ignore")


def _if_event(line: bytes) -> bytes | None:
    is_begun = line.startswith(_STARTS) or any(start.startswith(line) for start in _STARTS)
    return line if is_begun and len(line) <= _LONGEST_LINE else None


def _split(line: bytes) -> list[bytes]:
    if 92 in line:
        for escape, stand_in in _ESCAPES:
            line = line.replace(escape, stand_in)
    return line.split(b'"')


def _decoded(string: bytes) -> bytes:
    if not (92 in string or 1 in string or 2 in string):
        return string
    for escape, stand_in in _ESCAPES:
        string = string.replace(stand_in, escape)
    try:
        return to_bytes(json.loads(b'"%b"' % string, strict=False))
    except ValueError:
        return string


def _key(split: list[bytes], at: int) -> str | int:
    return as_text(split[at - 2]) if at > 1 and split[at - 1].strip() == b":" else at


def _places(split: list[bytes]) -> tuple[Places, set[int]]:
    """The place of each string that is a value, and where the numbers stand that are part of a place.

    A place is a path. Parallel answers and tool calls take turns at one path, so it also has each
    field such as `index` or `output_index` of the objects on the way.
    """
    # For each open object or array: the key or position that is being read, and its index fields.
    stack: list[list[Any]] = []
    found, numbers = {}, set()
    for at in range(0, len(split) - 1, 2):
        for mark in _PUNCTUATION.findall(split[at]):
            if mark in b"[{":
                stack.append([0 if mark == b"[" else b"", []])
            elif stack and mark != b",":
                stack.pop()
            elif stack and isinstance(position := stack[-1][0], int):
                stack[-1][0] = position + 1
        string, following = split[at + 1 : at + 3]
        if not (stack and following.lstrip().startswith(b":")):
            if may_be_text(_key(split, at + 1)):
                found[at + 1] = list(map(tuple, stack))
            continue
        stack[-1][0] = string
        if string[-5:].lower() == b"index" and (number := _NUMBER.match(following)):
            stack[-1][1].append(number[1])
            numbers.add(at + 2)
    return {at: tuple((step, *indexes) for step, indexes in path) for at, path in found.items()}, numbers
