"""Writers that are killed, forked, read from outside, or out of room."""

import random
import time

import pytest

from redrive.store.errors import RedriveError

ENDLESS = """
    print("ready")
    for run in range(1_000_000):
        writer = begin(f"{name}-{run}")
        for seq in range(1, commits + 1):
            read(writer, random.Random(seq).randbytes(seq * 37 % 5000))
            writer.commit()
            os.write(1, f"{writer.id} {seq}\\n".encode())
        writer.close()
"""


def check(log):
    for event in log.events():
        if event.seq:
            assert event.data["value"] == random.Random(event.seq).randbytes(event.seq * 37 % 5000)


def test_kill_9_loses_no_committed_event(store, child):
    rng, committed = random.Random(4), {}
    for name in range(12):
        process = child(f"    name, commits = {name}, {rng.choice([1, 3, 1000])}" + ENDLESS)
        process.stdout.readline()
        time.sleep(rng.uniform(0, 0.04))
        process.kill()
        committed.update(line.split() for line in process.stdout)
        process.wait()
    listings = store.summaries(lambda log: check(log) or {"last": log.last.seq, "active": log.active})
    assert [listing.error for listing in listings if listing.error] == []
    summaries = {listing.id: listing.summary for listing in listings}
    assert not any(summary["active"] for summary in summaries.values())
    assert all(summaries[id]["last"] >= int(seq) for id, seq in committed.items())


def test_a_run_killed_before_its_first_commit_does_not_exist(store, child, finished):
    child("store.create('run', print), store.create('other', print), os.kill(os.getpid(), 9)").wait()
    with pytest.raises(RedriveError, match="no run"):
        store.open("run")
    finished("run")
    assert not list((store.path / "staging").iterdir())


def test_a_run_is_read_while_another_process_commits_flat_out(store, child):
    process = child("""
        writer = begin("busy")
        writer.commit()
        print("ready")
        for seq in range(1, 800):
            read(writer, random.Random(seq).randbytes(seq * 37 % 5000))
            writer.commit()
        input()
    """)
    process.stdout.readline()
    length = 0
    while length < 800:
        with store.open("busy") as log:
            assert log.active
            assert len(log) >= length
            length = len(log)
    with store.open("busy") as log:
        check(log)
        assert (store.path / "runs" / "busy" / "data.mdb").stat().st_size < 1.1 * log.length


def test_the_background_thread_does_not_keep_the_process_alive(child):
    assert child("writer = begin('run')").wait(60) == 0


def test_a_forked_child_leaves_the_log_alone_and_can_make_its_own(store, child):
    process = child("""
        writer = begin("parent")
        writer.commit()
        read(writer, b"before")
        if not os.fork():
            read(writer, bytes(100_000))
            writer.commit()
            writer.mark_gap("child")
            writer.close()
            own = begin("child")
            while len(store.summaries(lambda log: {})) < 2:
                time.sleep(0.05)
            sys.exit()
        print(os.wait()[1], store.open("parent").active)
        read(writer, b"after")
        writer.close()
    """)
    assert process.communicate()[0] == "0 True\n"
    with store.open("parent") as log:
        assert [event.data.get("value") for event in log.events()] == [None, b"before", b"after"]
        assert log.gap is None


def test_a_forked_child_does_not_keep_a_dead_writers_run_active(store, child):
    process = child("""
        writer = begin("run")
        writer.commit()
        if os.fork():
            os._exit(0)
        print("forked")
        sys.stdin.read()
    """)
    process.stdout.readline()
    process.wait()
    with store.open("run") as log:
        assert not log.active


@pytest.mark.parametrize("limit", [0, 30_000, 100_000])
def test_a_full_disk_leaves_a_readable_run_with_a_gap(store, child, limit):
    process = child(f"""
        import resource
        writer = begin("run")
        writer.commit()
        resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
        committed = 0
        try:
            for seq in range(1, 1000):
                read(writer, random.Random(seq).randbytes(seq * 37 % 5000))
                writer.commit()
                committed = seq
        except LogFailed:
            writer.mark_gap("no room")
        writer.close()
        print(committed)
    """)
    committed = int(process.communicate()[0])
    with store.open("run") as log:
        check(log)
        assert len(log) > committed
        assert log.gap == ("no room" if limit else "the log could not be written, nor could the reason")


def test_the_events_before_one_that_does_not_fit_are_kept(store, child):
    process = child("""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        writer = begin("run")
        read(writer, b"small")
        try:
            read(writer, os.urandom(200_000))
        except LogFailed:
            writer.mark_gap("no room")
        os._exit(0)
    """)
    assert process.wait() == 0
    with store.open("run") as log:
        assert (log.last.data["value"], log.gap) == (b"small", "no room")
