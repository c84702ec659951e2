"""Works out from a log's calls and reads which files the agent changed, and which bytes it read."""

import os
import re
from collections.abc import Iterable, Iterator

import attrs

from redrive.store import codec
from redrive.store.events import CallEvent, Encoded, Event, ReadEvent

READ = re.compile(
    r"(open|file|rest of file|whole of file|secrets in|position in|seek \S+ from \d in) (.+)", re.DOTALL
)
CONTENT = re.compile(r"(?:file|rest of file|whole of file|code of) (.+)", re.DOTALL)
# How the sources of the reads that give a file's bytes begin.
BYTES = ("file ", "rest of file ", "whole of file ")
REMOVING = ("remove", "unlink", "rmtree", "rename", "replace", "move")
_WITH_TARGET = ("rename", "replace", "move", "copyfile", "copy", "copy2", "copytree", "link", "symlink")


def target_of(call: str, args: Encoded) -> str | None:
    """Where a call of this name copies or moves its file to."""
    if call.partition(" ")[0] in _WITH_TARGET:
        match codec.to_json(args):
            case {"dst": str(target)} | {"args": [str(target), *_]}:
                return os.path.normpath(target)
    return None


def changed_by(call: CallEvent) -> Iterator[str]:
    """The files that a call of the type `file` may change. A target may be a folder."""
    verb, _, file = call.name.partition(" ")
    if target := target_of(call.name, call.args):
        yield from (target, os.path.join(target, os.path.basename(file)))
    if not target or verb in REMOVING:
        yield file


@attrs.define
class Stretch:
    """Consecutive bytes that the agent read from one file."""

    file: str
    offset: int
    # Whether no earlier opening of the file may still be in use, whose reads would look the same.
    is_alone: bool
    blocks: list[bytes] = attrs.Factory(list)
    reaches_end: bool = False


def stretches(events: Iterable[Event]) -> Iterator[Stretch]:
    """The runs of consecutive bytes that these events read, from any file."""
    latest: dict[str, Stretch] = {}
    for event in events:
        if not isinstance(event, ReadEvent) or event.value is None:
            continue
        if not (found := READ.fullmatch(event.source)) or found[1] == "position in":
            continue
        (what, file), value = found.groups(), codec.decode(event.value)
        last = latest.get(file)
        if what == "whole of file" and type(value) is bytes:
            if last:
                last.reaches_end = True
            yield Stretch(file, 0, True, [value], reaches_end=True)
        elif type(value) is int:
            is_alone = last is None or (last.reaches_end if what == "open" else last.is_alone)
            latest[file] = Stretch(file, value, is_alone)
            if last and last.blocks:
                yield last
        elif last and type(value) is bytes and not last.reaches_end and (last.is_alone or not last.blocks):
            last.blocks.append(value)
            last.reaches_end = what == "rest of file" or not value
    yield from (each for each in latest.values() if each.blocks)
