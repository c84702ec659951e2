"""No flipped bit in what a store keeps beside its logs hides a run, or loses one."""

import os
import random

import pytest

from redrive._catalog import erasing as _erasing
from redrive._catalog import listing
from redrive.store import runs
from redrive.store.index import sync
from redrive.store.remote import marks
from redrive.store.retention import pruning, tombstones


def flips(file, sample=None):
    """Leaves the file's times as they were, as a failing disk would."""
    sound, status = file.read_bytes(), file.stat()
    used = [at for at in range(8 * len(sound)) if not sample or sound[at // 8]]
    for bit in random.Random(1).sample(used, sample) if sample else used:
        data = bytearray(sound)
        data[bit // 8] ^= 1 << bit % 8
        file.write_bytes(data)
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
        yield bit
    file.write_bytes(sound)


@pytest.fixture
def store(shelf, archive, monkeypatch):
    # So that the index is believed at once, as in a large store at rest.
    monkeypatch.setattr(sync, "_GRAIN_NS", 0)
    monkeypatch.setattr(runs, "_FEW", 0)
    shelf.record("paid", cents=5, tags={"customer": "17"})
    shelf.record("failed", "nobody", customer="18")
    shelf.ship(archive)
    return shelf.store


def test_in_the_index(store):
    def erasing():
        return _erasing.erase(store, {"customer": "18"}, dry_run=True).removed

    def newest():
        with store.open("last") as log:
            return log.id

    filters = [{}, {"tags": {"customer": "17"}}, {"call": "refund"}, {"since": 1.0, "grep": "nobody"}]
    questions = [erasing, newest, *(lambda each=each: listing.find(store, **each) for each in filters)]
    expected = [ask() for ask in questions]
    assert all(expected)
    sound = {file: file.read_bytes() for file in store.path.glob("index*")}
    for file, sample in zip(sorted(sound), (60, 3), strict=True):
        for bit in flips(file, sample):
            # The first to ask meets the damage.
            order = sorted(range(len(questions)), key=lambda at: (at + bit) % len(questions))
            assert [questions[at]() for at in order] == [expected[at] for at in order], bit
            for each, data in sound.items():
                each.write_bytes(data)


def test_in_the_ledger_the_destinations_and_a_pin(store, archive):
    marks.pin(folder := store.path / "runs" / "failed", "/tests/pinned.redrive")
    store.remove("paid")

    def known():
        places = marks.destinations(store.path)
        return tombstones.read(store.path), places, marks.copies(folder, places)

    expected = known()
    assert expected[0][0].copies == [f"{archive}/paid.redrive"]
    for file in (store.path / "removed", *store.path.glob("destinations/*"), folder / "pinned"):
        for bit in flips(file, 300):
            assert known() == expected, (file, bit)


def test_what_an_earlier_release_wrote_is_read(store, archive):
    (store.path / "removed").write_text('\n[["a"],["b"],null,["/c"]]')
    (store.path / "destinations" / marks.key_of(str(archive))).write_text(f"\0{archive}\0")
    assert tombstones.read(store.path) == [tombstones.Tombstone(["a"], ["b"], None, ["/c"])]
    assert len(pruning.prune(store, max_size=0).removed) == 2 and len(tombstones.read(store.path)) == 3


def test_a_run_whose_state_has_one_is_named(shelf, store, capfd):
    for _ in flips(store.path / "runs" / "paid" / "state", 5):
        assert shelf.ls("--tag", "customer=17") == [] and "cannot be read: paid" in capfd.readouterr().err
        assert list(_erasing.erase(store, {"customer": "17"}, dry_run=True).unreadable) == ["paid"]
