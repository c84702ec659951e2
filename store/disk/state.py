"""A stored run's `state` file, which has what is known besides its events: its age, its length, any gap.

The file has a fixed size and is rewritten in place, so that a gap can be marked on a full disk.
"""

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import attrs
from attrs.validators import instance_of, optional

from redrive.store.disk.pages import DATA
from redrive.store.errors import RedriveError
from redrive.store.files import sync
from redrive.store.format.chain import FORMAT, Damaged, check_format

STATE = "state"
GAP = "gap"
_SIZE = 1024
_DIGEST = 64
_MAX_GAP = 800


def _shortened(gap: Any) -> Any:
    """A gap's reason, cut to 800 characters of JSON. The same in every store, since a signature covers it."""
    while isinstance(gap, str) and len(json.dumps(gap)) > _MAX_GAP:
        gap = gap[:_MAX_GAP][:-4] + "..."
    return gap


@attrs.frozen
class State:
    """The contents of a `state` file."""

    made: int = attrs.field(validator=instance_of(int))  # Nanoseconds since the epoch.
    imported: bool = attrs.field(default=False, validator=instance_of(bool))
    # Of the stream and of the data file when the run was closed. Less of either means that a tail was lost.
    length: int = attrs.field(default=0, validator=instance_of(int))
    size: int = attrs.field(default=0, validator=instance_of(int))
    gap: str | None = attrs.field(default=None, converter=_shortened, validator=optional(instance_of(str)))


def write_state(folder: Path, state: State) -> None:
    body = f"redrive run {FORMAT}\n{json.dumps(attrs.asdict(state))}\n"
    padded = body.encode().ljust(_SIZE - _DIGEST)
    fd = os.open(folder / STATE, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        if os.pwrite(fd, padded + hashlib.sha256(padded).hexdigest().encode(), 0) < _SIZE:
            raise OSError("its state file was written in part")
        sync(fd)
    finally:
        os.close(fd)


def write_gap(folder: Path, state: State) -> None:
    try:
        write_state(folder, state)
    except OSError:
        # A copy-on-write file system needs room even to overwrite. An empty file needs the least.
        (folder / GAP).touch(0o600)


def clear_gap(folder: Path, state: State) -> None:
    """Undoes `write_gap`. `state` is as it was before that."""
    write_state(folder, state)
    if state.gap is None:
        (folder / GAP).unlink(missing_ok=True)


def read_state(folder: Path) -> State:
    path = folder / STATE
    data = _read(path)
    # A read may overlap the writer's rewrite.
    while not _intact(data) and (again := _read(path)) != data:
        data = again
    if not data:
        raise Damaged("its state file is empty")
    check_format(data.partition(b"\n")[0], "run", f"Run {folder.name}")
    if not _intact(data):
        raise Damaged("its state file fails its checksum")
    try:
        fields = json.loads(data.split(b"\n")[1])
        state = State(**{name: fields[name] for name in attrs.fields_dict(State)})
    except (ValueError, TypeError, KeyError) as error:
        raise Damaged("its state file is malformed") from error
    if state.gap is None and (folder / GAP).exists():
        return attrs.evolve(state, gap="the log could not be written, nor could the reason")
    return state


def _read(path: Path) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(_SIZE + 1)


def _intact(data: bytes) -> bool:
    return hashlib.sha256(data[:-_DIGEST]).hexdigest().encode() == data[-_DIGEST:]


def made(folder: Path) -> int:
    """When a run was made or imported, in nanoseconds since the epoch.

    A damaged run has an age too, or `last` and `prune` would skip it.
    """
    try:
        return read_state(folder).made
    except (Damaged, RedriveError, OSError):
        return _modified(folder)


def last_written(folder: Path) -> int:
    return max(made(folder), _modified(folder / DATA))


def _modified(path: Path) -> int:
    with contextlib.suppress(OSError):
        return path.stat().st_mtime_ns
    return 0
