"""The places that runs are shipped to: a folder, or an object store."""

import contextlib
import os
import posixpath
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Protocol

from redrive.store.bundle import NameTaken, export_bundle
from redrive.store.disk.locks import FolderLock
from redrive.store.errors import DamagedRun, RedriveError
from redrive.store.log import Log
from redrive.store.remote.marks import Receipt
from redrive.store.remote.refs import local_path
from redrive.store.remote.urls import Url

_ABANDONED_AFTER = 3600


class Unreachable(RedriveError):
    """The destination failed, and would for the next run too."""


class Missing(RedriveError):
    """The destination has no such file."""


class Destination(Protocol):
    """A place that holds bundles by name. `shown` is its path, or its URL without credentials."""

    shown: str

    def sizes(self) -> dict[str, int]:
        """The sizes of the files that are there, by name."""

    def put(self, log: Log, name: str, *, replacing: bool) -> Receipt | None:
        """Stores a run's bundle. None if the name was taken and it is not `replacing`."""

    def fetched(self, name: str) -> contextlib.AbstractContextManager[str]:
        """The path of that file, or of a copy."""

    def opened(self, name: str) -> contextlib.AbstractContextManager[IO[bytes]]:
        """That file, to read once. It changes nothing there, and raises `Missing` or `Unreachable`."""


def destination_at(url: str) -> Destination:
    if (path := local_path(url)) == "":
        raise RedriveError("ship needs a folder, or a URL such as s3://bucket/path.")
    return _ObjectStore(Url.parse(url)) if path is None else _Folder(path)


class _Folder:
    """A local folder. Not through fsspec, which would neither sync a file nor put it in place whole."""

    def __init__(self, path: str) -> None:
        self.shown = os.path.realpath(os.path.expanduser(path))
        self._path = Path(self.shown)

    def sizes(self) -> dict[str, int]:
        with self._failing():
            self._path.mkdir(0o700, parents=True, exist_ok=True)
            sizes = {}
            for file in self._path.iterdir():
                with contextlib.suppress(FileNotFoundError):
                    status = file.stat()
                    sizes[file.name] = status.st_size
                    # Left by a process that was killed. Another machine may be writing a recent one.
                    if file.match(f".{'[0-9a-f]' * 12}.partial") and (
                        status.st_mtime < time.time() - _ABANDONED_AFTER
                    ):
                        file.unlink()
            return sizes

    def put(self, log: Log, name: str, *, replacing: bool) -> Receipt | None:
        with self._failing(), FolderLock(self._path):
            if not replacing and os.path.lexists(self._path / name):
                return None
            try:
                # The lock does not hold another host back.
                export_bundle(log, self._path / name, replacing=replacing)
            except NameTaken:
                return None
            return Receipt.of(self._path / name)

    def fetched(self, name: str) -> contextlib.AbstractContextManager[str]:
        return contextlib.nullcontext(str(self._path / name))

    @contextlib.contextmanager
    def opened(self, name: str) -> Iterator[IO[bytes]]:
        try:
            # Opening a pipe would wait for ever.
            if not (self._path / name).is_file():
                raise Missing(name)
            with open(self._path / name, "rb") as file:
                yield file
        except OSError as error:
            raise Unreachable(f"{self.shown}/{name} cannot be read: {error.strerror or error}.") from None

    @contextlib.contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unreachable(f"{self.shown} cannot be written: {error.strerror or error}.") from None
        except DamagedRun:
            raise
        except RedriveError as error:
            raise Unreachable(str(error)) from None


class _ObjectStore:
    """A destination that is reached through fsspec, such as an S3 bucket."""

    def __init__(self, url: Url) -> None:
        self.shown, self._url = url.shown, url
        with url.failing_as(f"{self.shown} cannot be reached", Unreachable):
            self._files, self._path = url.file_system()

    def sizes(self) -> dict[str, int]:
        with self._failing():
            try:
                found = self._files.ls(self._path, detail=True)
            except FileNotFoundError:
                found = []
                # An object store has no folders to make, and a mistyped bucket is not to be created.
                if not self._files.async_impl:
                    self._files.makedirs(self._path, exist_ok=True)
        return {posixpath.basename(each["name"]): each["size"] for each in found}

    def put(self, log: Log, name: str, *, replacing: bool) -> Receipt | None:
        with tempfile.TemporaryDirectory() as scratch:
            export_bundle(log, bundle := os.path.join(scratch, "bundle"))
            with self._failing():
                try:
                    mode = "overwrite" if replacing else "create"
                    self._files.put_file(bundle, posixpath.join(self._path, name), mode=mode)
                except FileExistsError:
                    return None
            return Receipt.of(bundle)

    @contextlib.contextmanager
    def fetched(self, name: str) -> Iterator[str]:
        with tempfile.TemporaryDirectory() as scratch:
            with self._failing():
                self._files.get_file(
                    posixpath.join(self._path, name), copy := os.path.join(scratch, "bundle")
                )
            yield copy

    @contextlib.contextmanager
    def opened(self, name: str) -> Iterator[IO[bytes]]:
        with self._url.failing_as(f"{self.shown} cannot be read", Unreachable):
            try:
                file = self._files.open(posixpath.join(self._path, name), "rb")
            except FileNotFoundError:
                pass
            else:
                with file:
                    yield file
                return
        raise Missing(name)

    def _failing(self) -> contextlib.AbstractContextManager[None]:
        return self._url.failing_as(f"Nothing more can be shipped to {self.shown}", Unreachable)
