"""Bundles: a run as one file, to take to another machine.

The start-up runs that it follows come after its own blocks, each as a bundle. A bundle's chain, its checksum,
any signature and every event are checked before any of it is used.
"""

import contextlib
import hashlib
import io
import itertools
import json
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from redrive.store.disk.folders import sync_folder
from redrive.store.errors import RedriveError
from redrive.store.files import write_synced
from redrive.store.format.chain import FORMAT, MIB, Damaged, check_format
from redrive.store.ids import objection
from redrive.store.keys import from_json
from redrive.store.log import Log, reading

_MAX_HEADER = 64 << 10
_DIGEST = 32


class NameTaken(Exception):
    """A file that was not to be replaced is there."""


def export_bundle(log: Log, path: str | os.PathLike[str], *, replacing: bool = True) -> None:
    write_whole(path, bundle_bytes(log), f"Bundle {os.fspath(path)}", replacing=replacing)


def bundle_bytes(log: Log, *, is_inner: bool = False) -> Iterator[bytes]:
    digest, startups = hashlib.sha256(), [] if is_inner else log.startups
    inner = (bundle_bytes(each, is_inner=True) for each in startups)
    for data in itertools.chain([_header(log, startups)], (link.stored() for link in log.chain()), *inner):
        digest.update(data)
        yield data
    yield digest.digest()


def write_whole(
    path: str | os.PathLike[str], pieces: Iterable[bytes], name: str, *, replacing: bool = True
) -> None:
    """Writes a file atomically: afterwards `path` holds either what it held before or every piece."""
    target = Path(path)
    partial = target.parent / f".{os.urandom(6).hex()}.partial"
    try:
        write_synced(partial, os.O_EXCL, pieces)
        if target.exists() and not target.is_file():
            raise OSError("it is not a regular file")
        if replacing or not _linked(partial, target):
            partial.replace(target)
        with contextlib.suppress(PermissionError):
            sync_folder(target.parent)
    except OSError as error:
        raise RedriveError(f"{name} cannot be written: {error.strerror or error}.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _linked(partial: Path, target: Path) -> bool:
    """Takes a name only if it is free, as only a hard link can. False on a file system without them."""
    try:
        os.link(partial, target)
    except FileExistsError:
        raise NameTaken from None
    except OSError:
        return False
    return True


def _header(log: Log, startups: Sequence[Log]) -> bytes:
    about: dict[str, object] = {"id": log.id, "head": log.head, "length": log.length, "gap": log.gap}
    if log.signature:
        # Whatever a store has called it since.
        about |= {"id": log.signature.id, "signature": log.signature.as_json()}
    if startups:
        about["startups"] = [len(_header(each, ())) + each.length + _DIGEST for each in startups]
    return f"redrive bundle {FORMAT}\n{json.dumps(about)}\n".encode()


def open_bundle(path: str | os.PathLike[str], *, copy: int | None = None) -> Log:
    """Opens and checks a bundle. `copy` is the descriptor of a file to read in its place."""
    name = f"Bundle {os.fspath(path)}"
    with reading(name), contextlib.ExitStack() as on_error:
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(os.stat(path if copy is None else copy).st_mode):
            raise OSError("it is not a regular file")
        file = on_error.enter_context(io.FileIO(path if copy is None else os.dup(copy)))
        log = _open_part(file, 0, os.fstat(file.fileno()).st_size, name)
        on_error.pop_all()
        return log


def _open_part(file: io.FileIO, begin: int, end: int, name: str) -> Log:
    fd = file.fileno()
    header, about, sizes = _read_header(fd, begin, name)
    start = begin + len(header)
    log = Log(
        file,
        lambda offset: os.pread(fd, 64 << 10, start + offset),
        name=name,
        imported=True,
        active=False,
        **about,
    )
    bounds = list(itertools.accumulate(sizes, initial=start + log.length))
    # After the chain, which can say where the damage is.
    _check_digest(fd, begin, bounds[-1], end)
    if begin and sizes:
        raise Damaged("its header is malformed")
    log.startups = [_open_part(file, *part, name) for part in itertools.pairwise(bounds)]
    if not {each.id for each in log.startups} <= set(log.startup_ids()):
        raise Damaged("it holds a run that is none of its start-ups")
    if log.signature and header != _header(log, log.startups):
        raise Damaged("its header is not the one that was signed")
    # Anyone can make the hashes of a bundle agree, so every event is checked before any is used.
    _ = log.last
    return log


def _read_header(fd: int, begin: int, name: str) -> tuple[bytes, dict[str, Any], list[int]]:
    """Gives the header, the log's fields in it, and the size of each start-up's bundle."""
    data = os.pread(fd, _MAX_HEADER, begin)
    if not data:
        raise RedriveError(f"{name} cannot be read: it is empty.")
    first, _, rest = data.partition(b"\n")
    if not (first.startswith(b"redrive") or b'"head": "' in data):
        raise RedriveError(f"{name} cannot be read: it does not begin like a redrive bundle.")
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
    sizes = about.get("startups", [])
    if type(sizes) is not list or not all(type(size) is int and size > 0 for size in sizes):
        raise Damaged("its header is malformed")
    signature = from_json(about["signature"], name) if "signature" in about else None
    fields = {"id": id, "head": head, "length": length, "gap": gap, "signature": signature}
    return data[: len(first) + len(second) + 2], fields, sizes


def _check_digest(fd: int, begin: int, digest_at: int, end: int) -> None:
    if end != digest_at + _DIGEST:
        raise Damaged("it is cut short" if end < digest_at + _DIGEST else "it is longer than its header says")
    digest = hashlib.sha256()
    for offset in range(begin, digest_at, MIB):
        digest.update(os.pread(fd, min(MIB, digest_at - offset), offset))
    if digest.digest() != os.pread(fd, _DIGEST, digest_at):
        raise Damaged("it fails its checksum")
