"""A run as one file, to take to another machine."""

import contextlib
import hashlib
import io
import itertools
import json
import os
import stat
from pathlib import Path

from redrive.store.chain import FORMAT, MIB, Damaged, check_format
from redrive.store.errors import RedriveError
from redrive.store.folders import sync_folder
from redrive.store.ids import objection
from redrive.store.log import Log, reading

_MAX_HEADER = 64 << 10
_DIGEST = 32


def export_bundle(log: Log, path: str | os.PathLike[str]) -> None:
    """Write `log` to `path`, which holds either what it held before or the whole bundle."""
    target = Path(path)
    partial = target.parent / f".{os.urandom(6).hex()}.partial"
    about = {"id": log.id, "head": log.head, "length": log.length, "gap": log.gap}
    header = f"redrive bundle {FORMAT}\n{json.dumps(about)}\n".encode()
    digest = hashlib.sha256()
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            for data in itertools.chain([header], (link.stored() for link in log.chain())):
                digest.update(data)
                file.write(data)
            file.write(digest.digest())
            file.flush()
            os.fsync(file.fileno())
        if target.exists() and not target.is_file():
            raise OSError("it is not a regular file")
        partial.replace(target)
        with contextlib.suppress(PermissionError):
            sync_folder(target.parent)
    except OSError as error:
        raise RedriveError(f"Bundle {target} cannot be written: {error.strerror or error}.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def open_bundle(path: str | os.PathLike[str]) -> Log:
    name = f"Bundle {os.fspath(path)}"
    with reading(name), contextlib.ExitStack() as on_error:
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise OSError("it is not a regular file")
        file = on_error.enter_context(io.FileIO(path))
        fd = file.fileno()
        start, id, head, length, gap = _read_header(fd, name)
        _check_digest(fd, start + length)
        log = Log(
            file,
            lambda offset: os.pread(fd, 64 << 10, start + offset),
            name=name,
            id=id,
            head=head,
            length=length,
            gap=gap,
            imported=True,
            active=False,
        )
        # Anyone can make the hashes of a bundle agree, so every event is checked before any is used.
        _ = log.last
        on_error.pop_all()
        return log


def _read_header(fd: int, name: str) -> tuple[int, str, bytes, int, str | None]:
    data = os.pread(fd, _MAX_HEADER, 0)
    if not data:
        raise Damaged("it is empty")
    first, _, rest = data.partition(b"\n")
    check_format(first, "bundle", name)
    second, ended, _ = rest.partition(b"\n")
    if not ended:
        raise Damaged("it is cut short")
    try:
        about = json.loads(second)
        id, head, length, gap = about["id"], bytes.fromhex(about["head"]), about["length"], about["gap"]
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise Damaged("its header is malformed") from error
    if type(id) is not str or objection(id) or type(length) is not int or not isinstance(gap, str | None):
        raise Damaged("its header is malformed")
    return len(first) + len(second) + 2, id, head, length, gap


def _check_digest(fd: int, end: int) -> None:
    size = os.fstat(fd).st_size
    if size != end + _DIGEST:
        raise Damaged("it is cut short" if size < end + _DIGEST else "it is longer than its header says")
    digest = hashlib.sha256()
    for offset in range(0, end, MIB):
        digest.update(os.pread(fd, min(MIB, end - offset), offset))
    if digest.digest() != os.pread(fd, _DIGEST, end):
        raise Damaged("it fails its checksum")
