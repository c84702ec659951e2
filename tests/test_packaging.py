"""The package works where it is installed, with no checkout in sight."""

import os
import shutil
import subprocess
import sys

import pytest

from support.commands import ROOT

FOLDERS = ("adapters", "engine", "examples", "scheduler", "store")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_records_and_replays(source, tmp_path):
    uv = os.environ.get("UV") or shutil.which("uv")
    if uv is None:
        pytest.skip("needs uv: run the tests with ./dev pytest")

    def run(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    copy = tmp_path / "copy"
    for folder in (*FOLDERS, "src"):
        shutil.copytree(
            ROOT / folder,
            copy / folder,
            symlinks=True,
            ignore=shutil.ignore_patterns("*.egg-info", "__pycache__"),
        )
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, copy)
    if source == "wheel":
        run(uv, "build", cwd=copy)
        [package] = (copy / "dist").glob("*.whl")
    else:
        run("git", "init", cwd=copy)
        run("git", "add", ".", cwd=copy)
        run(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "commit",
            "-m",
            "Copy",
            cwd=copy,
        )
        package = f"git+{copy.as_uri()}"
    run(uv, "venv", "--python", sys.executable, "env")
    run(uv, "pip", "install", "--python", "env", package)
    shutil.rmtree(copy)

    redrive = tmp_path / "env/bin/redrive"
    assert "Replay 3" in run(redrive, "demo", "--id", "demo")
    run(redrive, "export", "demo", "-o", "demo.redrive")
    assert run(redrive, "replay", "demo.redrive") == run(redrive, "replay", "demo")
    assert list(tmp_path.glob("env/lib/*/site-packages/redrive/py.typed"))
