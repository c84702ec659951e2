import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


class Postgres:
    """A real server, which listens only on a socket in its own folder."""

    def __init__(self, programs, folder):
        self._programs, self._folder = programs, Path(folder)
        # It refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        self.url = f"postgresql://agent@/postgres?host={folder}"
        self._run("initdb", "--no-sync", "--auth=trust", "--username=agent", "--encoding=UTF8", "--no-locale")

    def _run(self, program, *args):
        command = [self._programs / program, "-D", self._folder / "data", *args]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)

    @contextlib.contextmanager
    def running(self):
        options = f"-c listen_addresses='' -c fsync=off -k {self._folder}"
        self._run("pg_ctl", "start", "-l", self._folder / "log", "-o", options)
        try:
            yield
        finally:
            self._run("pg_ctl", "stop", "-m", "fast")


@pytest.fixture(scope="session")
def postgres():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    if not found[0]:
        pytest.skip("PostgreSQL's server is not installed")
    # pytest's own folders are closed to other users, and too deep for a socket's path.
    with tempfile.TemporaryDirectory(prefix="redrive-pg-") as folder:
        yield Postgres(Path(found[0]).parent, folder)


@pytest.fixture
def files_in():
    def contents(folder):
        found = (path for path in folder.rglob("*") if path.is_file())
        kept = (path for path in found if {".redrive", "__pycache__"}.isdisjoint(path.parts))
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in kept}

    return contents
