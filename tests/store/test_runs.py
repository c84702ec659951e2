"""Naming, finding, listing and removing runs."""

import os
import shutil

import pytest

from redrive.store.errors import RedriveError
from redrive.store.runs import Listing, LogFailed, Store


def count(log):
    return {"events": len(log)}


def never(log):
    raise AssertionError(f"{log.id} was summarized again")


def test_looking_creates_nothing(store):
    assert store.summaries(count) == []
    for act in (store.open, store.remove):
        with pytest.raises(RedriveError, match="holds no runs"):
            act("last")
    assert not store.path.exists()


def test_files_are_private(store, finished):
    finished()
    store.summaries(count)
    for path in [store.path, *store.path.rglob("*")]:
        assert path.stat().st_mode & 0o777 == (0o700 if path.is_dir() else 0o600), path


def test_a_run_is_found_by_id_prefix_or_last(store, finished):
    for id in ("ab", "abc", "été 1"):
        finished(id)
    generated = finished(None)
    assert len(bytes.fromhex(generated)) == 4
    for ref, id in {"ab": "ab", "ét": "été 1", "last": generated}.items():
        with store.open(ref) as log:
            assert (log.id, log.active, log.imported, log.gap) == (id, False, False, None)
    with pytest.raises(RedriveError, match=r"ambiguous.*ab, abc"):
        store.open("a")
    for ref in ("zz", "", "..", "a\0/", "x" * 5000):
        with pytest.raises(RedriveError, match="no run"):
            store.open(ref)


@pytest.mark.parametrize(
    "id", ["", "last", "..", "a/b", "-a", "a ", "a\n", "a\0", "\udc80", "a.redrive", "é" * 101]
)
def test_unsafe_ids_are_refused(store, id):
    with pytest.raises(RedriveError, match="cannot be a run's id"):
        store.create(id, print)
    assert not store.path.exists()


def test_an_id_is_taken_from_the_moment_of_creation(store, begin):
    writer = begin("mine")
    with pytest.raises(RedriveError, match="already being written"):
        store.create("mine", print)
    writer.close()
    with pytest.raises(RedriveError, match="already exists") as caught:
        store.create("mine", print)
    assert not isinstance(caught.value, LogFailed)


def test_a_run_with_no_events_never_appears(store):
    store.create("idle", print).close()
    assert not list(store.path.rglob("idle"))


def test_a_store_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(LogFailed, match="cannot be written"):
        Store(tmp_path / "file" / "store").create(None, print)


def test_a_change_of_directory_does_not_move_the_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = Store("relative")
    monkeypatch.chdir("/")
    assert store.path == tmp_path / "relative"


def test_finished_runs_are_summarized_once_and_active_ones_each_time(store, finished, begin):
    finished("z")
    finished("a", commits=1)
    expected = [Listing("z", {"events": 14}), Listing("a", {"events": 3})]
    assert store.summaries(count) == store.summaries(never) == expected
    writer = begin("live")
    for events in (2, 3):
        writer.append("wake", "main", 2.0, {})
        writer.commit()
        assert store.summaries(count) == [*expected, Listing("live", {"events": events})]
    assert store.summaries(lambda log: {}, version=1)[0].summary == {}


@pytest.mark.parametrize("spoil", [lambda data: b"", lambda data: data.replace(b":14", b":15")])
def test_a_damaged_index_is_rebuilt(store, finished, spoil):
    finished()
    expected = store.summaries(count)
    index = store.path / "index"
    index.write_bytes(spoil(index.read_bytes()))
    assert store.summaries(count) == store.summaries(never) == expected


def test_a_damaged_run_is_listed_with_its_cause_and_can_be_removed(store, finished):
    finished("good")
    finished("bad")
    store.summaries(count)
    os.truncate(store.path / "runs" / "bad" / "data.mdb", 0)
    assert store.summaries(count)[1] == Listing("bad", error="Run bad is damaged: its data file is empty.")
    assert store.remove("last") == "bad"
    assert [listing.id for listing in store.summaries(never)] == ["good"]


def test_a_read_only_store_is_listed_and_read(store, finished, child):
    finished()
    paths = [store.path, *store.path.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    process = child("""
        import pathlib, redrive.store.index.summaries  # Python itself may be out of the next user's reach.
        os.chdir(store.path)
        store.path = pathlib.Path()
        if os.getuid() == 0:  # Permissions do not bind root.
            os.setuid(65534)
        print(store.summaries(lambda log: {"last": log.last.kind})[0].summary)
        try:
            begin("new")
        except LogFailed:
            print("refused")
    """)
    assert process.communicate()[0].splitlines() == ["{'last': 'end'}", "refused"]
    for path in paths:
        path.chmod(0o700)


def test_removing_leaves_nothing_behind(store, finished):
    finished("customer-17")
    finished("other")
    store.summaries(count)
    assert store.remove("cust") == "customer-17"
    for path in store.path.rglob("*"):
        assert "customer" not in path.name
        assert path.is_dir() or b"customer" not in path.read_bytes()
    assert store.summaries(never) == [Listing("other", {"events": 14})]


def test_a_run_being_written_is_not_removed(store, begin):
    writer = begin("live")
    writer.commit()
    with pytest.raises(RedriveError, match="still being written"):
        store.remove("live")
    writer.close()
    assert store.remove("live") == "live"


def test_a_store_deleted_under_its_writer_fails_the_log_and_spares_a_namesake(store, begin, finished):
    writer = begin("run")
    writer.commit()
    shutil.rmtree(store.path)
    finished("run")
    writer.append("wake", "main", 2.0, {})
    with pytest.raises(LogFailed, match="deleted"):
        writer.commit()
    writer.mark_gap("deleted")
    writer.close()
    with store.open("run") as log:
        assert (len(log), log.gap) == (14, None)
