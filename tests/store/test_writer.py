"""What goes in comes back, and when it is committed."""

import math
import os
import random
import sys
import threading
import time

import lmdb.verify
import pytest

from redrive.store.disk import datafile
from redrive.store.errors import RedriveError
from redrive.store.events import Encoded, Event
from redrive.store.format import blocks
from redrive.store.format.chain import Tip
from redrive.store.runs import LogFailed
from redrive.store.writing import flusher


def events(store, ref="last"):
    with store.open(ref) as log:
        return list(log.events())


def read(writer, value, task="main"):
    return writer.append("read", task, 2.0, {"source": "file", "value": Encoded(value)})


def test_fields_and_times_come_back_identical(store, begin):
    rng = random.Random(1)
    data = {
        "type": 'line\n"é" \udc80 \ud83d\ude00 😀 \0',
        "unknown \udcff": [None, True, 1, 1.0, 2**80, math.inf, {"": []}],
        "empty": Encoded(),
        "value \udc80": Encoded(b"\n\xff" * 900),
    }
    times = [round(rng.uniform(0, 4e9), 6) for _ in range(600)] + [0.0, -1.5, 0.1234567891]
    writer = begin()
    seqs = [writer.append("mark", "main/é\udc80#1", time, data) for time in times]
    writer.close()
    found = events(store)[1:]
    assert found == [Event(seq, "mark", "main/é\udc80#1", times[seq - 1], data) for seq in seqs]
    assert {key: type(value) for key, value in found[-1].data.items()} == {
        k: type(v) for k, v in data.items()
    }
    assert repr(found[-1].data["unknown \udcff"]) == repr(data["unknown \udcff"])


def test_changing_the_data_afterwards_does_not_change_the_event(store, begin):
    writer, data = begin(), {"type": "tag", "items": [1]}
    writer.append("mark", "main", 2.0, data)
    data["items"].append(2)
    writer.close()
    assert events(store)[1].data["items"] == [1]


def test_an_open_log_is_a_repeatable_snapshot(store, begin):
    writer = begin()
    read(writer, b"one")
    writer.commit()
    with store.open("last") as log:
        first = list(log.events())
        for number in range(40):
            read(writer, random.Random(number).randbytes(900))
            writer.commit()
        assert log.active
        assert (list(log.events()), len(log), log.start, log.last) == (first, 2, first[0], first[1])
    with pytest.raises(RedriveError, match="closed"):
        next(log.events())


def test_it_commits_by_count_and_by_size(store, begin, monkeypatch):
    monkeypatch.setattr(flusher, "call_later", lambda function: None)
    writer = begin()
    for _ in range(254):
        writer.append("wake", "main", 2.0, {})
    assert store.summaries(lambda log: {}) == []
    writer.append("wake", "main", 2.0, {})
    assert len(events(store)) == 256
    read(writer, bytes(60_000))
    assert len(events(store)) == 256
    read(writer, bytes(6_000))
    assert len(events(store)) == 258


def test_it_commits_by_itself_when_the_agent_goes_quiet(store, begin):
    writer = begin()
    writer.commit()
    for expected in (2, 3):
        read(writer, b"")
        while len(events(store)) < expected:
            time.sleep(0.05)


def test_a_failed_timed_commit_is_reported(store, begin):
    failures, failed = [], threading.Event()

    def on_failure(error):
        failures.append(error)
        writer.mark_gap(str(error))
        failed.set()

    writer = begin("run", on_failure)
    writer.commit()
    os.truncate(store.path / "runs" / "run" / "data.mdb", 100)
    read(writer, b"")
    assert failed.wait(60)
    assert isinstance(failures[0], LogFailed)


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


@pytest.mark.parametrize(
    "data", [{}, {"type": 1}, *({"type": "x", "a": a} for a in (object(), b"", nested(200), nested(20_000)))]
)
def test_what_could_not_be_read_is_refused_on_write(store, begin, data):
    writer = begin()
    with pytest.raises(LogFailed, match="cannot log a mark"):
        writer.append("mark", "main", 2.0, data)
    assert writer.append("mark", "main", 2.0, {"type": "x", "a": nested(199)}) == 1
    writer.close()
    assert len(events(store)) == 2


def test_a_value_past_the_limit_is_refused_on_write(begin, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_VALUE_BYTES", 1000)
    with pytest.raises(LogFailed, match="over the limit"):
        read(begin(), bytes(1001))


def test_a_gap_keeps_what_came_before_and_nothing_after(store, begin):
    writer = begin()
    read(writer, b"kept")
    writer.mark_gap("disque plein \udc80")
    writer.mark_gap("a later reason")
    assert read(writer, b"dropped") == 2
    writer.commit()
    for _ in range(2):
        with store.open("last") as log:
            assert (len(log), log.gap) == (2, "disque plein \udc80")
        writer.close()
    with pytest.raises(LogFailed, match="closed"):
        read(writer, b"")


def test_a_long_reason_is_shortened(store, begin):
    begin().mark_gap("é" * 5000)
    with store.open("last") as log:
        assert log.gap.startswith("é" * 100)
        assert log.gap.endswith("...")


def test_threads_get_distinct_seqs(store, begin):
    writer, seqs = begin(), {}

    def work(name):
        for number in range(1000):
            value = f"{name} {number}".encode()
            seqs[read(writer, value)] = value
            if number % 300 == 0:
                writer.commit()

    threads = [threading.Thread(target=work, args=(name,)) for name in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    writer.close()
    assert len(seqs) == 4000
    assert {event.seq: event.data["value"] for event in events(store)[1:]} == seqs


def test_append_and_commit_may_be_reentered_at_any_call(store, begin):
    writer, seqs, rng = begin(), {}, random.Random(2)

    def add():
        value = rng.randbytes(rng.choice([5, 2000]))
        seqs[read(writer, value)] = value
        if rng.random() < 0.2:
            writer.commit()

    def interrupt(frame, event, arg):
        if "store" in frame.f_globals["__name__"] and len(seqs) < 3000 and rng.random() < 0.02:
            add()

    sys.setprofile(interrupt)
    try:
        for _ in range(300):
            add()
    finally:
        sys.setprofile(None)
    writer.close()
    assert len(seqs) > 600
    assert {event.seq: event.data["value"] for event in events(store)[1:]} == seqs


@pytest.mark.parametrize("landed", [False, True])
@pytest.mark.parametrize("earlier", [0, 2])
def test_ctrl_c_in_a_commit_loses_and_repeats_nothing(store, begin, monkeypatch, landed, earlier):
    writer, write = begin(), datafile.DataFile.write
    values = [random.Random(3).randbytes(2000 + number) for number in range(earlier + 2)]

    def interrupted(*args):
        if landed:
            write(*args)
        raise KeyboardInterrupt

    for value in values[:earlier]:
        read(writer, value)
        writer.commit()
    read(writer, values[-2])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(datafile.DataFile, "write", interrupted)
        writer.commit()
    read(writer, values[-1])
    writer.close()
    assert [event.data["value"] for event in events(store)[1:]] == values


def test_the_data_file_is_sound_lmdb(store, finished):
    finished(commits=200)
    assert lmdb.verify.verify(store.path / "runs" / "run") == []


def test_a_data_file_larger_than_its_first_map_can_be_added_to(tmp_path):
    for length in (70 << 20, 1 << 20):
        file = datafile.DataFile(tmp_path)
        file.write(bytes(length), Tip(length=file.tip().length + length))
        tip = file.tip()
        file.close()
    assert tip.length == 71 << 20
