"""Starts a server under the real command line, and replays its runs as another machine would."""

import contextlib
import json
import shutil
import signal
import subprocess
import time

import httpx

from redrive.store.bundle import export_bundle
from redrive.store.runs import Store
from support import servers
from support.commands import ROOT, Project

APPS = ROOT / "tests/hosting/apps"
HEADER = "redrive-run"


def copy_app(project, name):
    source = APPS / name
    if source.is_dir():
        shutil.copytree(source, project.folder, dirs_exist_ok=True)
    else:
        shutil.copy(source, project.folder)


class Hosted:
    """A running server. `said` is its standard output and error so far."""

    def __init__(self, process, port, output):
        self.process, self.url, self._output = process, f"http://127.0.0.1:{port}", output
        self.port = port

    @property
    def said(self):
        return self._output.read_text(encoding="utf-8", errors="replace")

    def client(self, **options):
        return httpx.Client(base_url=self.url, timeout=120, verify=False, **options)

    def wait_for(self, holds):
        deadline = time.monotonic() + 200
        while not holds():
            assert self.process.poll() is None and time.monotonic() < deadline, self.said
            time.sleep(0.02)


@contextlib.contextmanager
def hosted(project, command, env=None, *, stop=signal.SIGTERM, listens=True):
    """Runs `python -m COMMAND`, in which `{port}` stands for a free one."""
    port = servers.free_port()
    output = project.folder.parent / f"server-{port}.txt"
    words = command.format(port=port).split() if isinstance(command, str) else command
    with output.open("w") as file:
        process = project.start(
            "-P",
            "-m",
            *words,
            env=env,
            cold=True,
            stdout=file,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    server = Hosted(process, port, output)
    try:
        server.wait_for(lambda: not listens or servers.is_open(port))
        yield server
    finally:
        process.send_signal(stop)
        try:
            process.wait(60)
        finally:
            process.kill()


def listed(project, *filters):
    return list(map(json.loads, project.redrive("ls", "--json", *filters).stdout.splitlines()))


def elsewhere(project, runs):
    """A copy of the project's code in another folder, with a bundle of each run and no store."""
    other = Project(project.folder.with_name("elsewhere")).hurried(to_exit=False)
    skipped = shutil.ignore_patterns(".redrive", "*.sqlite3", "__pycache__")
    shutil.copytree(project.folder, other.folder, ignore=skipped, dirs_exist_ok=True)
    for run in runs:
        with Store(project.store).open(run) as log:
            export_bundle(log, other.folder / f"{run}.redrive")
    return other


def replayed(project, run, *options, **how):
    """The body that a faithful replay prints."""
    done = project.redrive("replay", run, *options, **how)
    assert "replayed faithfully" in done.stderr, done.stderr
    return done.stdout


def everything_in(project, run):
    """All that a run and its start-ups hold, as text."""
    with Store(project.store).open(run) as log:
        return "".join(servers.everything_logged(project, each) for each in [run, *log.startup_ids()])
