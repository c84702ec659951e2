"""What the tests of real servers share: certificates, ports, and starting a server's process."""

import contextlib
import os
import shutil
import socket
import ssl
import subprocess
import time
from pathlib import Path

import pytest

from support.commands import ROOT

PASSWORD = "made-up-Pa55word-for-tests"


class Certificates:
    """A new authority and its certificate for this machine, as files that any user can read."""

    def __init__(self, folder):
        # Not at the top, since the matrix's small lanes load this module and lack it.
        import trustme

        authority = trustme.CA()
        issued = authority.issue_cert("localhost", "127.0.0.1")
        self.authority, self.certificate, self.key, self.both = (
            Path(folder) / f"{name}.pem" for name in ("authority", "certificate", "key", "both")
        )
        authority.cert_pem.write_to_path(self.authority)
        issued.cert_chain_pems[0].write_to_path(self.certificate)
        issued.private_key_pem.write_to_path(self.key)
        issued.private_key_and_cert_chain_pem.write_to_path(self.both)

    def for_server(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.both)
        return context


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def program(name):
    """The path of a server's program, also one that `.ci/run` installed. Skips the test if there is none."""
    path = os.pathsep.join([str(ROOT / ".tools/servers/bin"), os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=path) or pytest.skip(f"{name} is not installed")


@contextlib.contextmanager
def running(command, port, **options):
    """Runs a server for the length of the block, which begins once it listens on that port of loopback."""
    with subprocess.Popen(list(map(str, command)), **{"stdout": subprocess.DEVNULL, **options}) as process:
        try:
            while not is_open(port):
                assert process.poll() is None, f"{command[0]} ended with {process.returncode}"
                time.sleep(0.02)
            yield process
        finally:
            process.terminate()


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def everything_logged(project, run="last"):
    """A run's events as one text, to look for a credential in."""
    return ascii(project.events(run))


def faithful(project, recorded):
    """Checks that the last run was recorded with no warning, and that its replay prints the same."""
    assert "not fully replayable" not in recorded.stderr, recorded.stderr
    replayed = project.redrive("replay", "last")
    assert replayed.stdout == recorded.stdout
    assert "faithfully" in replayed.stderr and "Not in the recording" not in replayed.stderr, replayed.stderr
