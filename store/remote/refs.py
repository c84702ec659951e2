"""Opens a bundle by its path or its URL. One at a URL is downloaded once, by a process of its own."""

import contextlib
import os
import re
import shutil
import sys
import urllib.parse
from collections.abc import Iterator
from typing import IO, Any, TypeVar

from redrive.store.bundle import open_bundle
from redrive.store.errors import RedriveError
from redrive.store.log import Log
from redrive.store.remote.urls import Url

_HANDED_ON = "_REDRIVE_FETCHED"
_MAIN = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as it; it.main()"


class Remote(str):
    """A bundle's URL, which reads as a string without its credentials.

    The bundle is fetched once, into a file with no name.
    """

    _url: str
    _copy: IO[bytes] | None = None

    def __new__(cls, url: str) -> "Remote":
        self = super().__new__(cls, Url.parse(url).shown)
        self._url = url
        return self

    def __del__(self) -> None:
        if self._copy:
            self._copy.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """Its credentials stay in this process, and the copy goes by `hand_on`."""
        return Remote, (str(self),)

    def open(self) -> Log:
        return open_bundle(self, copy=self._descriptor())

    def hand_on(self) -> None:
        """Passes the copy to the program that this process is about to exec, to save a second fetch."""
        os.set_inheritable(self._descriptor(), True)
        os.environ[_HANDED_ON] = str(self._descriptor())

    @contextlib.contextmanager
    def handed_on(self) -> Iterator[None]:
        """`hand_on`, for a block that may or may not exec another program."""
        self.hand_on()
        yield
        self.take_back()

    def take_back(self) -> None:
        """Takes the copy that was handed on, by this program or the one before."""
        if descriptor := os.environ.pop(_HANDED_ON, None):
            os.set_inheritable(int(descriptor), False)
            self._copy = self._copy or open(int(descriptor), "rb")  # noqa: SIM115

    def _descriptor(self) -> int:
        if self._copy is None:
            import subprocess
            import tempfile

            copy = tempfile.TemporaryFile()  # noqa: SIM115
            # In a process of its own: a replay must not begin with fsspec's threads and imports.
            command = [sys.executable, "-P", "-c", _MAIN, *filter(None, map(str, sys.path))]
            done = subprocess.run(command, input=os.fsencode(self._url), stdout=copy, stderr=subprocess.PIPE)
            if done.returncode:
                copy.close()
                said = os.fsdecode(done.stderr).splitlines() or [f"Bundle {self} could not be fetched."]
                raise RedriveError(said[-1])
            self._copy = copy
        return self._copy.fileno()


def main() -> None:
    """The download's own process: it reads the URL from stdin, and writes the bundle to stdout."""
    url = Url.parse(os.fsdecode(sys.stdin.buffer.read()))
    try:
        with url.failing_as(f"Bundle {url.shown} cannot be read"):
            files, path = url.file_system()
            with files.open(path, "rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer, 8 << 20)
            sys.stdout.buffer.flush()
    except RedriveError as error:
        print("\n" + " ".join(str(error).splitlines()), file=sys.stderr, flush=True)
        # At once, so that no library's parting words come after the cause.
        os._exit(1)


_Ref = TypeVar("_Ref", bound=str | os.PathLike[str])


def is_url(ref: object) -> bool:
    return isinstance(ref, str) and "://" in ref


def local_path(ref: str) -> str | None:
    """What it names on this machine, if it is a path or a file URL."""
    if not is_url(ref):
        return ref
    if not ref.lower().startswith("file://"):
        return None
    return urllib.parse.unquote(re.sub("^localhost/", "/", ref[len("file://") :]), errors="surrogateescape")


def located(ref: _Ref) -> _Ref | str:
    """A file URL becomes a path, and any other a `Remote`, which is safe to print."""
    if not isinstance(ref, str) or not is_url(ref):
        return ref
    if (path := local_path(ref)) is not None:
        return os.path.abspath(path)
    return ref if isinstance(ref, Remote) else Remote(ref)


def open_anywhere(ref: str | os.PathLike[str]) -> Log:
    place = located(ref)
    return place.open() if isinstance(place, Remote) else open_bundle(place)
