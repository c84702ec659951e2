"""Finds private keys in PEM, OpenSSH, PGP and PuTTY files, however they are quoted, indented or numbered.

Each line is a secret of its own, so a key that is read, sent or printed line by line is still found.
"""

from collections.abc import Iterable, Iterator

from redrive.engine.secrets.detection.fields import Credential
from redrive.engine.secrets.detection.values import looks_random
from redrive.engine.secrets.text import compiled

_MARKER = compiled(rb"(?:PRIVATE KEY(?: BLOCK)? ?-{4,5}|Private-Lines: \d+|Static key V1-----)")
_RUN = compiled(rb"\\+[nrt]|%0[AD]|__secret_\w+?__|((?:[A-Za-z0-9+/]++|\\/){2,}+=*|[A-Za-z0-9+/]{2,}=*)")
_END = compiled(rb"""(?:\W|\\[nr]){0,40}?(?:\d{1,6}\W{1,4})?(?:-{4,5} ?END|Private-MAC|=\w{4}\b)""")
# Bytes: before the first line, where headers may be; between two lines; and of the longest key.
_FIRST_GAP, _GAP, _LONGEST = 400, 120, 16384
SIGNS = {b"private key": b"(?: block)? ?----", b"private-lines": b":", b"static key v1": b"-"}


def in_text(data: bytes, starts: Iterable[int]) -> Iterator[Credential]:
    """The lines of the keys whose markers begin at the offsets `starts`."""
    read_to = 0
    for marker in filter(None, (_MARKER.match(data, at) for at in sorted(starts))):
        if b"END " not in data[max(marker.start() - 24, 0) : marker.start()]:
            lines = _lines(data, marker.end(), marker.end() + _LONGEST, _FIRST_GAP)
        else:
            # The end of a key, without its beginning.
            start = max(read_to, marker.start() - _LONGEST)
            lines = _lines(data, start, marker.start() + 1, _LONGEST)
            lines = lines if lines and _END.match(data, lines[-1].end) else []
        read_to = max([marker.end(), *(line.end for line in lines[-1:])])
        yield from lines


def _lines(data: bytes, start: int, end: int, gap: int) -> list[Credential]:
    """The last run of lines in that stretch, or with a small `gap`, the first."""
    lines: list[Credential] = []
    is_searching, last = gap == _LONGEST, start
    for match in _RUN.finditer(data, start, end):
        if match.start() - last > gap:
            if not is_searching:
                break
            lines, gap = [], _LONGEST
        if not (run := match[1]):
            # A line that was known already.
            last = match.end() if match[0].startswith(b"__") else last
            continue
        if run.startswith(b"X19z"):
            continue
        # A diff's "+" is no part of the line.
        at = match.start() + (run[:1] == b"+" and len(run) in (65, 71, 77))
        is_last = last > start and bool(_END.match(data, match.end(), end + 40)) and not run.isdigit()
        if (len(run) >= 16 and looks_random(run.replace(b"/", b"").replace(b"+", b""))) or is_last:
            lines.append(
                Credential(at, match.end(), "private_key", data[at : match.end()].replace(b"\\/", b"/"))
            )
            last, gap = match.end(), _GAP
            if is_last:
                break
        elif run in (b"END", b"MAC") and not is_searching:
            break
    return lines


def has_one(data: bytes) -> bool:
    return bool(_MARKER.search(data))


def is_open(text: bytes) -> bool:
    """Whether it ends inside a key."""
    return text.rfind(b"-----END") < (begin := text.rfind(b"-----BEGIN")) and bool(
        _MARKER.search(text, begin)
    )
