import hashlib
import json
import os
import random

import pytest
import zstandard

from redrive.store.bundle import export_bundle
from redrive.store.errors import RedriveError
from redrive.store.events import Encoded
from redrive.store.format import chain
from redrive.store.format.chain import MIB, Block, Tip
from redrive.store.runs import Store

START = ["start", "main", {"rules": 1, "entry": {}}, {"args": 0, "sources": 0}, 0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "exporté ici.redrive"


@pytest.fixture
def other(tmp_path):
    return Store(tmp_path / "other")


def export(store, id, path):
    with store.open(id) as log:
        export_bundle(log, path)


def contents(log):
    with log:
        return log.id, log.head, log.gap, list(log.events())


def test_a_run_is_the_same_in_the_store_the_bundle_and_after_import(store, other, finished, path):
    export(store, finished(), path)
    expected = contents(store.open("run"))
    assert contents(other.open(path)) == contents(other.open(str(path))) == expected
    assert not other.path.exists()
    assert other.import_bundle(path) == "run"
    assert contents(other.open("last")) == expected
    with other.open("run") as imported, other.open(path) as bundle:
        assert (imported.imported, bundle.imported, imported.active) == (True, True, False)
    exported = path.read_bytes()
    export(other, "run", path)
    assert path.read_bytes() == exported


def test_an_unfinished_run_and_its_gap_travel(store, other, begin, path):
    begin("run").mark_gap("no room")
    export(store, "run", path)
    assert contents(other.open(other.import_bundle(path))) == contents(store.open("run"))


def test_importing_again_is_fine_but_a_namesake_is_not(store, finished, path):
    export(store, finished("one"), path)
    finished("two", seed=2)
    assert store.import_bundle(path, "copy") == "copy"
    assert store.import_bundle(path) == "one"
    with store.open("last") as log:
        assert (log.id, log.imported) == ("one", False)
    with pytest.raises(RedriveError, match="Another run is called two"):
        store.import_bundle(path, "two")
    with pytest.raises(RedriveError, match="cannot be a run's id"):
        store.import_bundle(path, "../out")


def test_a_failed_export_leaves_the_old_file(store, finished, path):
    path.write_bytes(b"old")
    with store.open(finished()) as log:
        with pytest.raises(RedriveError, match="cannot be written"):
            export_bundle(log, path.parent / "missing" / "a.redrive")
        os.truncate(store.path / "runs" / "run" / "data.mdb", 0)
        with pytest.raises(RedriveError, match="damaged"):
            export_bundle(log, path)
    assert path.read_bytes() == b"old"
    assert set(path.parent.iterdir()) == {path, store.path}


def test_every_changed_byte_and_every_cut_is_refused(store, other, finished, path):
    export(store, finished(commits=1), path)
    data, rng = path.read_bytes(), random.Random(5)
    flipped = [
        data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :] for at in range(len(data))
    ]
    for spoiled in [*flipped, *(data[:size] for size in range(len(data))), data + b"\0"]:
        path.write_bytes(spoiled)
        with pytest.raises(RedriveError, match=r"^Bundle [^\n]*$"):
            other.import_bundle(path)
    assert not other.path.exists()


def test_what_is_no_bundle_is_refused(store, path):
    with pytest.raises(RedriveError, match="No such file"):
        store.open(path)
    path.write_text("redrive bundle 2\n")
    with pytest.raises(RedriveError, match=r"format 2.*upgrade"):
        store.open(path)
    path.unlink()
    os.mkfifo(path)
    with pytest.raises(RedriveError, match="not a regular file"):
        store.open(path)


def test_a_100_mb_value_travels(store, other, begin, path):
    value = Encoded(random.Random(6).randbytes(2_000_000) * 50)
    writer = begin("big")
    writer.append("read", "main", 2.0, {"source": "file", "value": value})
    writer.close()
    export(store, "big", path)
    with other.open(other.import_bundle(path)) as log:
        same = log.last.data["value"] == value
    assert same


def test_an_honest_run_of_zeros_stays_within_the_expansion_limit(store, begin, monkeypatch):
    monkeypatch.setattr(chain, "_ALLOWANCE", MIB)
    writer = begin()
    for byte in b"abc":
        writer.append("read", "main", 2.0, {"source": "file", "value": Encoded(bytes([byte]) * 4 * MIB)})
    writer.close()
    with store.open("last") as log:
        assert log.last.data["value"].count(b"c") == 4 * MIB


def forge(path, *blocks, id="forged"):
    """A bundle whose hashes agree, whatever its blocks hold."""
    tip, stream = Tip(), b""
    for block in blocks:
        header = chain._header(block)
        tip = tip.after(header, block)
        stream += chain.Link(header, block, tip).stored()
    about = json.dumps({"id": id, "head": tip.head.hex(), "length": len(stream), "gap": None})
    data = f"redrive bundle 1\n{about}\n".encode() + stream
    path.write_bytes(data + hashlib.sha256(data).digest())


def block(*rows, literals=b"", copied=0):
    plain = json.dumps(rows).encode() + b"\n" + literals
    return Block(True, len(rows), len(plain), copied, zstandard.compress(plain))


def wake(recipe):
    return ["wake", "main", {}, {"value": recipe}, 0]


@pytest.mark.parametrize(
    ("blocks", "cause"),
    [
        ([], "no events"),
        ([block(wake(0))], "not a start"),
        ([block(START, ["end", "main", {}, {}, 0])], "no valid 'outcome'"),
        ([block(START, 7)], "malformed"),
        ([block(START, wake(5))], "malformed"),
        ([block(START, wake([0, -1, "x"]))], "malformed"),
        ([block(START, wake([0, 9, 0, 0, 4, 0]), copied=4)], "outside its base"),
        ([block(START, wake([0, 0, 0, 0, 1 << 40, 0]))], "expands past"),
        ([block(START, copied=1 << 50)], "expands past"),
        ([Block(True, 1, 1 << 40, 0, b"")], "over the limit"),
        ([Block(True, 1, 300 * MIB, 0, b"")] * 2, "expands past"),
        # A frame that declares its size, which zstd's own cap would let through.
        ([Block(True, 1, 100, 0, zstandard.compress(bytes(20 * MIB)))], "expands past"),
    ],
)
def test_a_forged_bundle_is_refused_when_opened(store, path, blocks, cause):
    forge(path, *blocks)
    with pytest.raises(RedriveError, match=cause):
        store.open(path)


def test_a_forged_id_cannot_leave_the_store(store, path):
    forge(path, block(START))
    assert store.import_bundle(path) == "forged"
    forge(path, block(START), id="../../out")
    with pytest.raises(RedriveError, match="header is malformed"):
        store.import_bundle(path)


def test_garbled_rows_give_only_clean_refusals(store, path):
    rng = random.Random(7)
    junk = [None, True, -1, 3, 10**400, 1.5, "start", "", [], {}, [0, 0, 0], [0, 0, 1, 0, 1, 1], {"a": []}]
    for _ in range(400):
        row = wake(rng.choice(junk))
        row[rng.randrange(5)] = rng.choice(junk)
        forge(path, block(START, row[: rng.choice([3, 5, 5, 5])], literals=b"abc"[: rng.randrange(4)]))
        try:
            store.open(path).close()
        except RedriveError as error:
            assert "damaged" in str(error)
