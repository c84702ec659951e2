"""What a service needs to re-drive a run on another machine: its bundle's bytes and its variables."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from redrive.engine.logs.recording import Recording
from redrive.engine.processes.interpreters import is_seed
from redrive.engine.variables.state import name_in
from redrive.store import codec
from redrive.store.bundle import export_bundle
from redrive.store.log import Log

# These say where this machine keeps things, which is not where another does.
_MACHINES = ("PATH", "HOME", "PWD", "TMPDIR", "TEMP", "TMP", "VIRTUAL_ENV", "PYTHON", "SSL_CERT", "REDRIVE_")


def packed(log: Log) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        export_bundle(log, file := Path(folder, "run.redrive"))
        return file.read_bytes()


@contextlib.contextmanager
def unpacked(bundle: bytes) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "run.redrive")).write_bytes(bundle)
        yield file


def environment_for(recording: Recording) -> dict[str, str]:
    """The run's hash seed, and today's values of the variables that it read, keys included."""
    start = recording.start
    read = [name for name in map(name_in, recording.settings) if name]
    names = [*read, *codec.decode(start.environment)]
    todays = {
        name: os.environ[name] for name in names if name in os.environ and not name.startswith(_MACHINES)
    }
    return todays | ({"PYTHONHASHSEED": seed} if is_seed(seed := start.hash_seed or "") else {})
