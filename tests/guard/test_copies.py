"""The throwaway copy behaves as a file system does, so that a native writer goes on as when recorded."""

import os
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from redrive.engine.processes import calling

NAMES = ["a", "b", "d", "d/a", "d/e", "d/e/a", "link", "link/a", "new", "new/a", "d/../b"]


def append(path):
    with open(path, "a") as file:
        file.write("more")


def patch(path):
    with open(path, "r+") as file:
        file.write("X")


def read(path):
    with open(path) as file:
        return file.read()


def look(path):
    found = os.lstat(path)
    return found.st_mode >> 12, found.st_mode & 0o777 and os.path.isfile(path) and found.st_size


def mode_of_file(path):
    if os.path.isfile(path):
        os.chmod(path, 0o640)
        return os.stat(path).st_mode


STEPS = [
    *(append, patch, read, look, mode_of_file, os.mkdir, os.rmdir, os.unlink, os.readlink, os.path.exists),
    lambda path: open(path, "w").close(),
    lambda path: open(path, "x").close(),
    lambda path: os.truncate(path, 2),
    lambda path: sorted(os.listdir(path)),
    lambda path: os.symlink("../b", path),
    lambda path: os.listxattr(path),
    shutil.rmtree,
]


def play(folder, seed):
    chance, told = random.Random(seed), []
    os.chdir(folder)
    for _ in range(60):
        path, other = chance.choices(NAMES, k=2)
        step = chance.choice([*STEPS, os.rename, os.rename])
        try:
            told.append((step.__name__, path, other, step(path, other) if step is os.rename else step(path)))
        except OSError as error:
            told.append((step.__name__, path, other, type(error).__name__))
    return told


def tree(folder):
    (folder / "d" / "e").mkdir(parents=True)
    for name in ("a", "b", "d/a"):
        (folder / name).write_text(name * 3)
    (folder / "link").symlink_to("d")
    return folder


def content(folder):
    return {
        path: (path.lstat().st_ctime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")
    }


@pytest.mark.parametrize("seed", range(40))
def test_any_steps_give_what_they_do_for_real_and_change_nothing(tmp_path, monkeypatch, seed):
    monkeypatch.chdir(tmp_path)
    real, guarded = tree(tmp_path / "real" / "in"), tree(tmp_path / "guarded" / "in")
    before = content(guarded.parent)
    assert calling.call(lambda: play(guarded, seed)) == play(real, seed)
    assert content(guarded.parent) == before


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_works_on_the_copy(tmp_path):
    def git(*words):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *words]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    def reset_and_commit():
        git("reset", "--hard")
        (tmp_path / "new").write_text("new")
        git("add", ".")
        git("commit", "-m", "second")
        return (tmp_path / "file").read_text(), git("log", "--format=%s"), git("status", "--short")

    (tmp_path / "file").write_text("committed")
    git("init"), git("add", "."), git("commit", "-m", "first")
    (tmp_path / "file").write_text("today's work")
    before = content(tmp_path)
    assert calling.call(reset_and_commit) == ("committed", "second\nfirst\n", "")
    assert content(tmp_path) == before


def test_a_temporary_folder_is_real_and_all_is_removed_with_what_a_kill_left(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (tmp_path / "redrive-guard-killed").mkdir()

    def write():
        (tmp_path / "file").write_text("x")
        script = Path(folder := tempfile.mkdtemp(dir=tmp_path), "script")
        script.write_text("#!/bin/sh\nls")
        script.chmod(0o700)
        return subprocess.check_output(["./script"], cwd=folder)

    assert calling.call(write) == b"script\n"
    assert os.listdir(tmp_path) == []
