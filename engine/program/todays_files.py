"""Compares the files that a recording read with today's copies, and finds the keys in those."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from redrive.engine.child_inputs.changes import CHANGED_NOTE
from redrive.engine.events import file_events
from redrive.engine.events.file_events import Stretch
from redrive.engine.logs.recording import Recording
from redrive.engine.secrets import comparing
from redrive.engine.secrets.placeholders import LONGEST, PLACEHOLDER
from redrive.engine.secrets.scrubber import Secrets

_PLACEHOLDER = re.compile(PLACEHOLDER.pattern.encode())
# Seconds by which the kernel's clock for files may lag.
_FILE_CLOCK_LAG = 0.01
_NUMBERED = re.compile(rb"__secret_(\w+?_\d+)__")


def notes(recording: Recording, folder: str, ref: str) -> Iterator[str]:
    """Names the project's files that differ from what the run read, unless they are gone or it wrote them."""
    written, changed = recording.written_files, set()
    for stretch in file_events.stretches(recording.up_to_last_file_read()):
        path = os.path.join(folder, file := stretch.file)
        if _is_in_project(file) and file not in written and file not in changed and os.path.isfile(path):
            # A file that cannot be read says as little as one that is gone.
            with contextlib.suppress(OSError):
                if not (_is_held(recording, stretch, path) or _is_by_a_tool(recording, path)):
                    changed.add(file)
    if changed:
        files = ", ".join(sorted(changed))
        yield f"{CHANGED_NOTE}{files}. To use today's: redrive rerun {ref} --models recorded"


def _is_in_project(file: str) -> bool:
    return not os.path.isabs(file) and ".." not in file.split("/")


def _is_by_a_tool(recording: Recording, path: str) -> bool:
    """Whether a tool or a process may have written it. That is not logged, so only the time can tell."""
    last = recording.last_write
    return last is not None and recording.start.time - _FILE_CLOCK_LAG <= os.path.getmtime(path) <= last.time


def _is_held(recording: Recording, stretch: Stretch, path: str) -> bool:
    """Whether the file still holds `stretch`. A placeholder matches any text, so a new key is no change."""
    logged = b"".join(stretch.blocks)
    first, *rest = _PLACEHOLDER.split(recorded := _with_placeholders_showing(recording, logged))
    with open(path, "rb") as file:
        file.seek(stretch.offset)
        today = file.read(max(len(logged), len(recorded)) + LONGEST * len(rest) + 1)
    today = today if recorded is logged else comparing.opened(today)
    if not today.startswith(first):
        return False
    at = len(first)
    for part in rest:
        if (found := today.find(part, at)) < 0:
            return False
        at = found + len(part)
    return not stretch.reaches_end or (today.endswith(rest[-1]) if rest else at == len(today))


def _with_placeholders_showing(recording: Recording, logged: bytes) -> bytes:
    """`logged`, unpacked and decoded if that is where its secrets were."""
    opened = comparing.opened(logged) if recording.fingerprints else logged
    return opened if opened != logged and _PLACEHOLDER.search(opened) else logged


def learn_keys(recording: Recording, folder: str, secrets: Secrets, *, trusted: bool) -> None:
    """Learns the keys in today's copy of each file logged with a placeholder, so that it can be refilled."""
    for stretch in file_events.stretches(recording.up_to_last_file_read()):
        logged, path = b"".join(stretch.blocks), Path(folder, stretch.file)
        recorded = _with_placeholders_showing(recording, logged)
        if _PLACEHOLDER.search(recorded) and (trusted or _is_in_project(stretch.file)):
            # Then its keys stay unknown, and a call that needs one is refused.
            with contextlib.suppress(OSError):
                today = path.read_bytes() if path.is_file() else b""
                trial = _learn_by_name(secrets.copy(), stretch.file, today)
                # Keys of one name are numbered as they are met: after an edit, one could get another's place.
                if trial == logged or not _has_numbered(recorded):
                    _learn_by_name(secrets, stretch.file, today)
                elif recording.fingerprints:
                    secrets.scrub_text(today)


def _learn_by_name(secrets: Secrets, file: str, data: bytes) -> bytes:
    with secrets.register.by_name():
        secrets.learn_file(file, data)
        return secrets.scrub_text(data)


def _has_numbered(recorded: bytes) -> bool:
    """Whether a placeholder was given a number, as against a variable that is itself called KEY_2."""
    names = _PLACEHOLDER.sub(b"", recorded)
    return any(label not in names for label in _NUMBERED.findall(recorded))
