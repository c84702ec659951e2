"""A new interpreter that answers pickled requests, on this machine or on whichever an executor has chosen."""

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
from redrive.store.system import python_command


@attrs.frozen(eq=False)
class Service:
    """What to run in a new interpreter, which can have a run's hash seed and has no other thread."""

    # Is pickled, and called in the new process. Its context gives the function that answers a request.
    open: Callable[[], AbstractContextManager[Callable[[Any], Any]]]
    # The project's folder. A cluster's machines get a copy.
    folder: str
    environment: Mapping[str, str]
    # Requests with the same name share a process. With none, each gets its own.
    name: str | None = None


class Died(RedriveError):
    """A service's process ended without an answer."""


class ServiceProcess:
    """A running service, and the pipe to it."""

    def __init__(self, service: Service, folder: str | None, *, shares_stderr: bool = False) -> None:
        """Unless it `shares_stderr` with this process, its last line there becomes part of `Died`."""
        self._pipe, theirs = Pipe()
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                python_command(main, theirs.fileno()),
                cwd=folder,
                env={**os.environ, **service.environment},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=None if shares_stderr else self._stderr,
            )
        self._first = [service.open]

    def ask(self, request: Any) -> Any:
        """Returns the service's answer, or raises it if it is a `RedriveError`."""
        try:
            for message in (*self._first, request):
                self._pipe.send(message)
            self._first, answer = [], self._pipe.recv()
        except (EOFError, OSError):
            code = self._process.wait()
            self._stderr.seek(0)
            last = self._stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise Died(f"Its process ended with exit code {code}: {last}".removesuffix(": ")) from None
        if isinstance(answer, RedriveError):
            raise answer
        return answer

    def close(self, seconds: float | None = None) -> None:
        """Ends the service's input, and kills it if it is still there after `seconds`."""
        self._pipe.close()
        try:
            self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._stderr.close()


class _Kept(threading.local):
    """The named service that an executor's thread keeps running between requests."""

    name: str | None = None
    process: ServiceProcess | None = None


_kept = _Kept()


def serve(service: Service, request: Any, *, is_in_copy: bool = False) -> Any:
    """Has `service` answer one request. `is_in_copy` says that this process runs in the project's copy."""
    folder = None if is_in_copy else service.folder
    if service.name is None:
        with contextlib.closing(ServiceProcess(service, folder)) as process:
            return process.ask(request)
    if _kept.name != service.name or _kept.process is None:
        if _kept.process:
            _kept.process.close()
        _kept.name, _kept.process = service.name, ServiceProcess(service, folder)
    return _kept.process.ask(request)


def _answer_until_closed(pipe: Connection) -> None:
    try:
        with pipe.recv()() as answer:
            while True:
                pipe.send(answer(pipe.recv()))
    except RedriveError as error:
        pipe.send(RedriveError(str(error)))


def main() -> None:
    os.set_inheritable(int(sys.argv[1]), False)
    with contextlib.suppress(EOFError, ConnectionError):
        _answer_until_closed(Connection(int(sys.argv[1])))
    # The agent's own threads and exit handlers are not ours to wait for.
    os._exit(0)
