import shutil
from pathlib import Path

import pytest

import redrive
from support.commands import Project

AGENTS = Path(__file__).with_name("agents")


class Debugged(Project):
    def record(self, id, text=None, *args, **options):
        if text:
            self.write(f"{id}.py", text)
        return self.redrive("record", "--id", id, f"{id}.py", *args, **options)

    def session(self, run, **options):
        return redrive.debug(run, store=self.store, **{"spares": 0, **options})

    def debug(self, run, *commands, flags=(), **options):
        given = [word for command in commands for word in ("--ex", command)]
        done = self.redrive("debug", run, "--spares", 0, *flags, *given, **options)
        assert "Traceback (most recent call last):\n" not in done.stdout + done.stderr
        return done.stdout


@pytest.fixture
def project(tmp_path):
    return Debugged(tmp_path / "my projé").hurried()


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """The same agent on each runtime, recorded as on_trio, on_asyncio and on_threads."""
    project = Debugged(tmp_path_factory.mktemp("shop")).hurried(to_exit=False)
    shutil.copytree(AGENTS, project.folder, dirs_exist_ok=True)
    for runtime in ("trio", "asyncio", "threads"):
        project.record(f"on_{runtime}")
    (project.folder / "ledger.txt").unlink()
    yield project
    assert not (project.folder / "ledger.txt").exists()
