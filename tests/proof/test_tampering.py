"""No change to a signed run verifies. REDRIVE_TEST_TAMPERING=all tries each value of each byte."""

import itertools
import json
import os
import random

import attrs
import pytest

from redrive.store import proof
from redrive.store.bundle import export_bundle, open_bundle
from redrive.store.errors import RedriveError
from redrive.store.events import Encoded
from redrive.store.runs import Store
from support.exports import redrive, verify
from support.forging import forged, parts, with_checksum

EVERY_VALUE = os.environ.get("REDRIVE_TEST_TAMPERING") == "all"
START = {"rules": 1, "entry": {}, "args": Encoded(b"\x80"), "sources": Encoded(b"\xa0")}


@pytest.fixture
def make(signing, tmp_path):
    """A signed bundle of six blocks, each with one event."""

    def make(id, seed):
        store, rng = Store(tmp_path / "store"), random.Random(seed)
        writer = store.create(id, print)
        writer.append("start", "main", 1.0, START)
        for _ in range(4):
            writer.commit()
            writer.append("read", "main", 2.0, {"source": "file", "value": Encoded(rng.randbytes(30))})
        writer.commit()
        writer.append("end", "main", 3.0, {"outcome": "ok"})
        writer.close()
        with store.open(id) as log:
            export_bundle(log, bundle := tmp_path / f"{id}.redrive")
        return bundle

    return make


@pytest.fixture
def bundle(make):
    return make("run", 1)


@pytest.fixture
def holds(tmp_path, key):
    def holds(data, key=key.public):
        (path := tmp_path / "changed.redrive").write_bytes(data)
        try:
            with open_bundle(path) as log:
                return proof.verify(log, key).holds
        except RedriveError:
            return False

    return holds


def changes(data, rng):
    for at in range(len(data)):
        for bits in range(1, 256) if EVERY_VALUE else [rng.choice([1, 0x20, rng.randrange(1, 256)])]:
            yield data[:at] + bytes([data[at] ^ bits]) + data[at + 1 :]
        cuts = [data[at + 1 :], data[:at] + data[at + 1 :], data[:at] + rng.randbytes(1) + data[at:]]
        yield from (data[:at], *(cuts if EVERY_VALUE else [rng.choice(cuts)]))
    yield data + b"\0"


def shuffles(data, other, rng):
    for _ in range(20_000 if EVERY_VALUE else 100):
        a, b, c = sorted(rng.sample(range(len(data)), 3))
        yield data[:a] + data[b:c] + data[a:b] + data[c:]
        yield data[:a] + other[a:c] + data[c:]
        yield data[:a] + other[b:]


def test_no_damage_holds_even_without_the_key(bundle, make, holds):
    data, other, rng = bundle.read_bytes(), make("two", 2).read_bytes(), random.Random(1)
    assert holds(data) and holds(data, None)
    for changed in itertools.chain(changes(data, rng), shuffles(data, other, rng)):
        assert changed in (data, other) or not holds(changed, None), changed


def test_no_change_holds_when_the_checksum_is_made_to_agree(bundle, make, holds):
    body, other, rng = bundle.read_bytes()[:-32], make("two", 2).read_bytes()[:-32], random.Random(2)
    assert holds(with_checksum(body))
    for changed in itertools.chain(changes(body, rng), shuffles(body, other, rng)):
        assert changed in (body, other) or not holds(with_checksum(changed)), changed


def test_no_cut_reordering_or_splice_holds_when_the_whole_chain_is_made_again(bundle, make, holds):
    (about, blocks), (_, others) = parts(bundle), parts(make("two", 2))
    assert holds(forged(about, blocks))
    orders = [[blocks[0], *rest] for size in range(6) for rest in itertools.permutations(blocks[1:], size)]
    splices = [blocks[:a] + others[a:b] + blocks[b:] for a in range(6) for b in range(a + 1, 7)]
    for changed in [*orders, *splices, [*blocks, blocks[-1]]]:
        if changed != blocks:
            data = forged(about, changed)
            head = json.loads(data.split(b"\n")[1])["head"]
            events = sum(block.events for block in changed)
            claimed = about | {"signature": about["signature"] | {"head": head, "events": events}}
            assert not holds(data, None) and not holds(forged(claimed, changed), None)


def test_verify_says_where(bundle, key):
    (about, blocks), data = parts(bundle), bundle.read_bytes()
    at = data.index(blocks[3].payload) + 5
    flipped = attrs.evolve(blocks[3], payload=blocks[3].payload[:-1] + b"?")
    for changed, event, words in [
        (data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :], 3, "hash chain breaks, at event 3"),
        (data[:at], 3, "cut short, at event 3"),
        (forged(about, blocks[:4]), 4, "signed with 6 events, and has 4"),
        (forged(about, [*blocks[:3], flipped, *blocks[4:]]), None, "not the ones that were signed"),
        (forged(about | {"id": "other"}, blocks), None, "header is not the one"),
        (forged(about | {"gap": "no room"}, blocks), None, "gap is not the one"),
    ]:
        bundle.write_bytes(changed)
        found = verify(bundle, expect=1)
        assert (found["verdict"], found["event"], found["holds"]) == ("tampered", event, False)
        assert words in found["text"]
        assert words in redrive("import", bundle, "--store", bundle.parent / "other", expect=2).text


def test_a_stripped_signature_is_caught_by_the_key(bundle, key):
    about, blocks = parts(bundle)
    del about["signature"]
    for kept, verdict in ((blocks, "unsigned"), (blocks[:-1], "incomplete")):
        bundle.write_bytes(forged(about, kept))
        assert (
            verify(bundle)["verdict"] == verify(bundle, "--key", key.public, expect=1)["verdict"] == verdict
        )


def test_a_stored_run_is_held_to_its_signature(bundle, make, tmp_path):
    make("two", 2)
    store = tmp_path / "store"
    path = store / "runs" / "run" / "signature"
    for changed in (b"", path.read_bytes()[:-9], (store / "runs" / "two" / "signature").read_bytes()):
        path.write_bytes(changed)
        assert verify("run", "--store", store, expect=1)["verdict"] == "tampered"
    path.write_text('{"version": 2}')
    assert "newer redrive" in redrive("verify", "run", "--store", store, expect=2).text


def test_verify_runs_nothing_of_the_agents(clinic, project):
    project.write("clinic.py", "raise SystemExit('imported')")
    said = project.python("-X", "importtime", "-m", "redrive", "verify", clinic)
    assert said.stdout.startswith("signed: Run clinic")
    assert not {"clinic", "trio", "redrive.engine", "redrive.store.codec"} & set(said.stderr.split())
