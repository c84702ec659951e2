"""A process that answers requests, on whichever machine an executor has chosen. Also its `python -m` end."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from multiprocessing.connection import Connection, Pipe
from typing import Any

import attrs

from redrive.store.errors import RedriveError


@attrs.frozen(eq=False)
class Service:
    """It is a new interpreter, so that it can have a run's hash seed and no other thread."""

    # Is pickled, and called there. Its context gives the function that answers.
    open: Callable[[], AbstractContextManager[Callable[[Any], Any]]]
    # The project's. A cluster's machines get a copy.
    folder: str
    environment: Mapping[str, str]
    # Requests that have the same one share a process. With none, each gets its own.
    name: str | None = None


class Died(RedriveError):
    """A service's process ended without an answer."""


class _Process:
    def __init__(self, service: Service, folder: str | None) -> None:
        self._pipe, theirs = Pipe()
        self._said = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                cwd=folder,
                env={**os.environ, **service.environment},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._said,
            )
        self._first = [service.open]

    def ask(self, request: Any) -> Any:
        try:
            for message in (*self._first, request):
                self._pipe.send(message)
            self._first, answer = [], self._pipe.recv()
        except (EOFError, OSError):
            code = self._process.wait()
            self._said.seek(0)
            last = self._said.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise Died(f"Its process ended with exit code {code}: {last}".removesuffix(": ")) from None
        if isinstance(answer, RedriveError):
            raise answer
        return answer

    def close(self) -> None:
        self._pipe.close()
        self._process.wait()
        self._said.close()


class _Kept(threading.local):
    name: str | None = None
    process: _Process | None = None


_kept = _Kept()


def serve(service: Service, request: Any, *, is_in_copy: bool = False) -> Any:
    folder = None if is_in_copy else service.folder
    if service.name is None:
        with contextlib.closing(_Process(service, folder)) as process:
            return process.ask(request)
    if _kept.name != service.name or _kept.process is None:
        if _kept.process:
            _kept.process.close()
        _kept.name, _kept.process = service.name, _Process(service, folder)
    return _kept.process.ask(request)


def _answer_until_closed(pipe: Connection) -> None:
    try:
        with pipe.recv()() as answer:
            while True:
                pipe.send(answer(pipe.recv()))
    except RedriveError as error:
        pipe.send(RedriveError(str(error)))


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[1]), False)
    with contextlib.suppress(EOFError, ConnectionError):
        _answer_until_closed(Connection(int(sys.argv[1])))
    # The agent's own threads and exit handlers are not ours to wait for.
    os._exit(0)
