"""Real SQL servers. Over TCP each admits the user `agent` only with a password, and only over TLS."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import servers
from support.servers import PASSWORD

# They refuse to run as root.
_USER = "nobody" if os.geteuid() == 0 else None


class _Server:
    """A server's folder, certificates and port."""

    def __init__(self, folder):
        self.folder, self.port = Path(folder), servers.free_port()
        self.certificates = servers.Certificates(folder)
        self.certificates.key.chmod(0o600)
        for path in (self.folder, self.certificates.key) if _USER else ():
            shutil.chown(path, _USER)

    def _run(self, *command):
        subprocess.run(command, user=_USER, cwd=self.folder, check=True, capture_output=True)


class Postgres(_Server):
    """`url` is for the socket in its folder, which needs no password."""

    def __init__(self, programs, folder):
        super().__init__(folder)
        self._programs, self._data = programs, self.folder / "data"
        self.url = f"postgresql://agent@/postgres?host={folder}&port={self.port}"
        (self.folder / "password").write_text(PASSWORD)
        options = (
            "--no-sync --auth=scram-sha-256 --pwfile=password --username=agent --encoding=UTF8 --no-locale"
        )
        self._run(programs / "initdb", "-D", self._data, *options.split())
        (self._data / "pg_hba.conf").write_text(
            "local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n"
        )

    def url_for(self, driver, port=None):
        tls = "ssl=require" if driver == "asyncpg" else "sslmode=require"
        return f"postgresql+{driver}://agent:{PASSWORD}@127.0.0.1:{port or self.port}/postgres?{tls}"

    @contextlib.contextmanager
    def running(self):
        tls = f"-l -c ssl_cert_file={self.certificates.certificate} -c ssl_key_file={self.certificates.key}"
        options = f"-h 127.0.0.1 -p {self.port} -c fsync=off -k {self.folder} {tls}"
        self._run(
            self._programs / "pg_ctl", "start", "-D", self._data, "-l", self.folder / "log", "-o", options
        )
        try:
            yield
        finally:
            self._run(self._programs / "pg_ctl", "stop", "-D", self._data, "-m", "fast")


class MariaDB(_Server):
    """Its database is `shop`."""

    def __init__(self, folder):
        super().__init__(folder)
        self._options = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=4M"]
        self._options += ["--innodb-flush-method=nosync", "--innodb-buffer-pool-size=16M"]
        (self.folder / "data").mkdir()
        if _USER:
            shutil.chown(self.folder / "data", _USER)
        self._run(servers.program("mariadb-install-db"), *self._options, "--skip-test-db")
        (self.folder / "start.sql").write_text(
            "create database if not exists shop;\n"
            f"grant all on *.* to agent@'127.0.0.1' identified by '{PASSWORD}' require ssl;\n"
        )

    def url_for(self, driver, port=None):
        tls = f"ssl_ca={self.certificates.authority}"
        return f"mysql+{driver}://agent:{PASSWORD}@127.0.0.1:{port or self.port}/shop?{tls}"

    def running(self):
        command = [servers.program("mariadbd"), *self._options, f"--init-file={self.folder}/start.sql"]
        command += ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/socket"]
        command += [f"--ssl-cert={self.certificates.certificate}", f"--ssl-key={self.certificates.key}"]
        return servers.running(
            [*command, "--skip-name-resolve"], self.port, user=_USER, stderr=subprocess.DEVNULL
        )


@contextlib.contextmanager
def new_postgres():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    if not found[0]:
        pytest.skip("PostgreSQL's server is not installed")
    # pytest's own folders are closed to other users, and too deep for a socket's path.
    with tempfile.TemporaryDirectory(prefix="redrive-pg-") as folder:
        yield Postgres(Path(found[0]).parent, folder)


@pytest.fixture(scope="session")
def postgres():
    with new_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with tempfile.TemporaryDirectory(prefix="redrive-maria-") as folder:
        yield MariaDB(folder)
