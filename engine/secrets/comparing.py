"""Compares a recorded text with a replay's, though the two processes need not have hidden the same secrets.

A placeholder matches itself, and the secret that it stood for. One that a later scan added (`export`, `ship`,
`scrub`) also matches any of an older run's own placeholders, which have no fingerprint.
"""

import contextlib
import json
import re
from collections.abc import Iterator

from redrive.engine.secrets import base64_text
from redrive.engine.secrets.detection import detector, fields
from redrive.engine.secrets.known_secrets import spell, to_bytes
from redrive.engine.secrets.packed import unpacking
from redrive.engine.secrets.placeholder_table import PlaceholderTable
from redrive.engine.secrets.placeholders import IN_BYTES, LONGEST, PATTERN_LABEL, START
from redrive.engine.secrets.text import compiled

_QUOTED = compiled(rb"""(\\*["'])([^\s"']{0,200}?__secret_\w+?__[^\s"']{0,200}?)\1""")
_STARTS = (START, *base64_text.spell(START))
# The lengths and the checksum of `aws-chunked`, which earlier releases logged.
_FRAMING = compiled(rb"(?:\A|\r\n)[0-9a-f]+\r\n(?:x-amz-checksum-\w+:\S+\r\n\r\n\Z)?")
# Characters in a checksum, at least.
_CHECKSUM = 8
# The most places at which the text in a placeholder's stead is tried for its end.
_MOST_ENDS = 300


def alike(register: PlaceholderTable, recorded: str | bytes, now: str | bytes) -> bool:
    if recorded == now:
        return True
    one, other = _as_bytes(recorded), _as_bytes(now)
    if _fits(register, one, other):
        return True
    # A shell, YAML and CSV put quotes around a secret with a sign in it, but not around its placeholder.
    if START in one and _fits(register, _QUOTED.sub(rb"\2", one), _QUOTED.sub(rb"\2", other)):
        return True
    if register.served and _fits(register, *_without_served(register, one, other)):
        return True
    if START in one and b"\r\n0\r\nx-amz-checksum-" in one:
        return _fits(register, _FRAMING.sub(b"", one), _FRAMING.sub(b"", other))
    both = opened(one), opened(other)
    has_hidden = both[0].count(START) > one.count(START) or both[1].count(START) > other.count(START)
    # Short data is not compressed at all, so its placeholder may be in plain sight.
    is_packed = START in both[0] + both[1] and unpacking.may_hold(one)
    return (has_hidden or is_packed) and _fits(register, *both)


def _without_served(register: PlaceholderTable, recorded: bytes, now: bytes) -> tuple[bytes, bytes]:
    """An agent may repeat a length or a checksum that was changed to fit a body with a placeholder."""
    for served, originals in list(register.served.items()):
        # An edit may well bring in a small number.
        if served in now and (register.is_unedited or len(served) >= _CHECKSUM):
            either = b"|".join(map(re.escape, [served, *originals]))
            pattern = re.compile(rb"(?<![A-Za-z0-9])(?:%b)(?![A-Za-z0-9])" % either)
            recorded, now = pattern.sub(served, recorded), pattern.sub(served, now)
    return recorded, now


def may_have_placeholder(data: bytes) -> bool:
    return any(map(data.__contains__, _STARTS)) or unpacking.may_hold(data)


def has_placeholder(data: bytes) -> bool:
    return START in data or START in opened(data)


def _as_bytes(text: str | bytes) -> bytes:
    try:
        return text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return to_bytes(text)


def opened(data: bytes, depth: int = 0) -> bytes:
    """`data` decoded and unpacked, since we encoded the log's copy and the agent encoded the replay's."""
    if depth > 4:
        return data
    if (parts := unpacking.contents(data)) is not None:
        data = b"\0".join(parts)
    odd = detector.odd_words(data, detector.long_words(data))
    return base64_text.rewrite(data, odd, lambda plain: opened(plain, depth + 1), encode=False)


def _fits(register: PlaceholderTable, recorded: bytes, now: bytes) -> bool:
    """Whether the two texts are equal once each placeholder is matched with its secret."""
    # Where each text has been read to, and its next placeholder.
    at, to = 0, 0
    was, made = IN_BYTES.search(recorded), IN_BYTES.search(now)
    while was or made:
        same = min(was.start() - at if was else len(recorded), made.start() - to if made else len(now))
        if recorded[at : at + same] != now[to : to + same]:
            return False
        at, to = at + same, to + same
        left, right = (
            (was if was and was.start() == at else None),
            (made if made and made.start() == to else None),
        )
        if left and right and _is_same(register, left[0], right[0]):
            at, to = left.end(), right.end()
        elif left and (end := _end_of_secret(register, left, now, to)):
            at, to = left.end(), end
        elif right and (end := _end_of_secret(register, right, recorded, at, is_todays=True)):
            at, to = end, right.end()
        else:
            return False
        was = was and (was if was.start() >= at else IN_BYTES.search(recorded, at))
        made = made and (made if made.start() >= to else IN_BYTES.search(now, to))
    return recorded[at:] == now[to:]


def _is_same(register: PlaceholderTable, recorded: bytes, now: bytes) -> bool:
    if recorded == now or register.may_be_twins(recorded, now):
        return True
    if (value := register.values.get(now)) is None:
        return False
    return _stood_for(register, recorded, [value])


def _stood_for(register: PlaceholderTable, name: bytes, readings: list[bytes]) -> bool:
    answers = {register.stood_for(name, each) for each in readings}
    if None in answers and not register.is_unedited:
        register.unchecked.add(name)
    return True in answers or (None in answers and register.is_unedited)


def _end_of_secret(
    register: PlaceholderTable, placeholder: re.Match[bytes], text: bytes, at: int, *, is_todays: bool = False
) -> int:
    """Where the secret ends that `text` has in the clear at `at`, or 0 if it has another or none."""
    name = placeholder[0]
    if is_todays and (value := register.values.get(name)):
        spelled = [len(each) for each in spell(value) if text.startswith(each, at)]
        # Only a run with no fingerprints may have had that name for another secret.
        if spelled or register.stood_for(name, value) is not None or not register.is_unedited:
            return at + max(spelled) if spelled else 0
    for end in _ends(placeholder, text, at):
        filler = text[at:end]
        if IN_BYTES.fullmatch(filler):
            continue
        # With nothing to check it by, it must at least be one word, or one line for a pattern's match.
        breaks = rb'[\n"]' if name.startswith(START + PATTERN_LABEL.encode()) else rb'[\s"]'
        if register.stood_for(name, filler) is None and re.search(breaks, filler):
            return 0
        # It may hold a shorter secret, which that process knew.
        whole = IN_BYTES.sub(lambda match: register.values.get(match[0], match[0]), filler)
        if _stood_for(register, name, _readings(whole)):
            return end
    return 0


def _ends(placeholder: re.Match[bytes], text: bytes, at: int) -> Iterator[int]:
    """The places after `at` where `text` goes on as the placeholder's own text does."""
    rest = placeholder.string[placeholder.end() : placeholder.end() + 64]
    if not rest:
        yield from [len(text)] * (at < len(text) <= at + LONGEST)
        return
    following = rest.partition(START)[0]
    # Unless the other text has a placeholder of its own there, all of that must follow.
    for sought in dict.fromkeys([following, following[:1]]):
        end = at
        for _ in range(_MOST_ENDS):
            if (end := text.find(sought, end + 1, at + LONGEST)) < 0:
                break
            if following.startswith(text[end : end + len(following)].partition(START)[0]):
                yield end


def _readings(text: bytes) -> list[bytes]:
    """What `text` would be if it was escaped for a URL or for JSON."""
    readings = [text]
    if b"%" in text or b"+" in text:
        readings += [fields.unquoted(text), fields.unquoted(text.replace(b"+", b" "))]
    for _ in range(2 if b"\\" in text else 0):
        with contextlib.suppress(ValueError):
            readings.append(text := json.loads(b'"%b"' % text, strict=False).encode())
    return readings
