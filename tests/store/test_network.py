"""A store that two hosts share, simulated: no network file system is mounted.

Over NFS a lock on a folder stays on its host, so here the other host's writer takes none.
"""

import contextlib
import errno
import os
import shutil
from pathlib import Path

import pytest

from redrive.store.disk import locks
from redrive.store.errors import RedriveError
from redrive.store.remote import destinations

ON_ANOTHER_HOST = """
    import fcntl, stat
    flock = fcntl.flock
    fcntl.flock = lambda fd, how: None if stat.S_ISDIR(os.fstat(fd).st_mode) else flock(fd, how)
    live, staged = begin("live"), begin("staged")
    live.commit()
    # As a tool that searches the project would.
    open(store.path / "runs" / "live" / "lock").close()
    print("ready")
    input()
    staged.close()
    os.kill(os.getpid(), 9)
"""


def test_another_hosts_runs_are_left_alone_until_it_dies(store, child, finished):
    process = child(ON_ANOTHER_HOST)
    assert process.stdout.readline() == "ready\n"
    finished("sweeps")
    with store.open("live") as log:
        assert log.active
    with pytest.raises(RedriveError, match="still being written"):
        store.remove("live")
    with pytest.raises(RedriveError, match="being written by another process"):
        store.reopen("live", print)
    with pytest.raises(RedriveError, match="already being written"):
        store.create("staged", print)
    process.communicate("\n")
    store.reopen("live", print).close()
    store.remove("live")
    assert sorted(store.ids()) == ["staged", "sweeps"]


def test_a_run_from_before_the_lock_file_is_read_as_it_is_and_locked_when_resumed(store, finished):
    finished("run")
    (lock := store.path / "runs" / "run" / "lock").unlink()
    store.open("run").close()
    assert not lock.exists()
    with contextlib.closing(store.reopen("run", print)), pytest.raises(BlockingIOError):
        locks.FolderLock(store.path, lock, shared=True, wait=False)


def test_another_host_waits_for_the_stores_lock(store, finished):
    finished("run")
    with locks.store_lock(store.path), pytest.raises(BlockingIOError):
        locks.FolderLock(store.path / "runs", store.path / "lock", wait=False)


@pytest.fixture
def mounted(tmp_path, monkeypatch):
    def mount(kind, options):
        device = os.stat(tmp_path).st_dev
        other = "25 1 4095:1 / /other rw - nfs server:/other rw,nolock\n"
        own = f"36 25 {os.major(device)}:{os.minor(device)} / /mnt rw shared:1 - {kind} server:/ {options}\n"
        (tmp_path / "mountinfo").write_text(other + own)
        monkeypatch.setattr(locks, "_TABLE", tmp_path / "mountinfo")
        locks._of_device.cache_clear()

    yield mount
    locks._of_device.cache_clear()


def check_that_it_records_but_destroys_nothing(store, finished, why):
    (staged := store.path / "staging" / "other").mkdir(parents=True)
    finished("run")
    for destroy in (store.remove, lambda id: store.reopen(id, print)):
        with pytest.raises(RedriveError, match=f"another host may be writing it: .*{why}"):
            destroy("run")
    assert staged.exists()
    store.open("run").close()


@pytest.mark.parametrize(
    ("kind", "options", "why"),
    [
        ("nfs", "rw,vers=3,nolock,local_lock=all", "nfs mounted with nolock"),
        ("cifs", "rw,nobrl", "nobrl"),
        ("fuse.sshfs", "rw", "sshfs"),
    ],
)
def test_a_mount_that_keeps_its_locks_to_itself(store, finished, mounted, kind, options, why):
    mounted(kind, options)
    check_that_it_records_but_destroys_nothing(store, finished, why)


def test_a_mount_whose_locks_fail(store, finished, monkeypatch):
    def fail(fd, how):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(locks, "_lock_file", fail)
    check_that_it_records_but_destroys_nothing(store, finished, "No locks")


def test_a_run_is_removed_though_nfs_keeps_its_open_file(store, finished, mounted, monkeypatch):
    def rmtree(folder):
        if any(holds(lock, folder) for lock in locks._locks):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY))
        really(folder)

    def holds(lock, folder):
        return lock._file_fd >= 0 and os.path.samestat(os.fstat(lock._file_fd), os.stat(folder / "lock"))

    mounted("nfs4", "rw,vers=4.2,local_lock=none")
    finished("run")
    really = shutil.rmtree
    monkeypatch.setattr(shutil, "rmtree", rmtree)
    store.remove("run")
    assert store.ids() == os.listdir(store.path / "staging") == []


def test_a_bundle_that_another_host_ships_meanwhile_is_not_replaced(store, finished, tmp_path, monkeypatch):
    finished("run")
    (archive := tmp_path / "archive").mkdir()
    monkeypatch.setattr(os.path, "lexists", lambda path: not Path(path).write_text("theirs"))
    with store.open("run") as log:
        assert destinations.destination_at(str(archive)).put(log, "run.redrive", replacing=False) is None
    assert [file.read_text() for file in archive.iterdir()] == ["theirs"]
