"""A reader that follows docs/format.md and uses none of redrive's code."""

import hashlib
import io
import json
import struct

import lmdb
import zstandard

from redrive.store.bundle import export_bundle

# A bundle in format 1. Every release must read these very bytes.
GOLDEN = bytes.fromhex(
    "726564726976652062756e646c6520310a7b226964223a20226f6c64222c202268656164223a202262393562313337393661"
    "6564363438663166616466613864326639633963633630333564393065636233326330623461343162343965396636643035"
    "37656537222c20226c656e677468223a203230362c2022676170223a206e756c6c7d0a0102c80a008f0128b52ffd00503404"
    "00f2871c23a0a739ff8f3dfab6545dbf1bcff7e6c0da6bcfeb57aa7f2191addbc86ee018f4878b15bc2889402564d1e201b4"
    "c6cccc4a67430859dd80268a4a89ad3f8771894b9d7f1a0f86e3eb04f7fa4cdba26575ee3a7c837610b0d0ee52e794eb8a8e"
    "cdbbee3a7c8cd397fac6e00ed7c776119eb105003a4acb07a93848c13870bc3687a907b93f117300017392092a3c0100c05b"
    "372c33312c302c313137302c315d7d2c302e5d5d0a3c3e04100afd08621fb702c2b07d2236b95b137938f9f9a8046959b4f5"
    "c6011a23cbfa76e880c3d149817c5dd222599b31e9accb"
)


def stream_of_run(folder):
    state = (folder / "state").read_bytes()
    assert state.startswith(b"redrive run 1\n")
    assert hashlib.sha256(state[:960]).hexdigest().encode() == state[960:]
    with lmdb.open(str(folder), readonly=True, lock=False) as env, env.begin() as txn:
        _, _, head, length, _, _ = struct.unpack(">QQ32sQQQ", txn.get(b"tip"))
        stream = b""
        while len(stream) < length:
            stream += txn.get(len(stream).to_bytes(8, "big"))
    assert length >= json.loads(state.split(b"\n")[1])["length"]
    return stream, head.hex()


def stream_of_bundle(data):
    assert hashlib.sha256(data[:-32]).digest() == data[-32:]
    first, about, stream = data[:-32].split(b"\n", 2)
    assert (first, len(stream)) == (b"redrive bundle 1", json.loads(about)["length"])
    return stream, json.loads(about)["head"]


def varint(file):
    byte = file.read(1)[0]
    return byte if byte < 128 else byte - 128 + 128 * varint(file)


def rebuild(recipe, literals, slots):
    if isinstance(recipe, int):
        return literals.read(recipe)
    slot, source, new, *steps = recipe
    value = literals.read(new)
    while steps:
        offset, length, new, *steps = steps
        value += slots[source][offset : offset + length] + literals.read(new)
    slots.pop(slot, None)
    slots[slot] = value
    while len(slots) > 16384 or sum(map(len, slots.values())) > 64 << 20:
        del slots[next(iter(slots))]
    return value


def read_events(stream, head):
    file, digest, events = io.BytesIO(stream), hashlib.sha256(b"redrive log 1").digest(), []
    while (begin := file.tell()) < len(stream):
        fresh, count, size, _, stored = (varint(file) for _ in range(5))
        payload = file.read(stored)
        digest = hashlib.sha256(digest + stream[begin : file.tell()]).digest()
        assert file.read(4) == digest[:4]
        if fresh:
            zstd, slots, clock = zstandard.ZstdDecompressor().decompressobj(), {}, 0
        plain = io.BytesIO(zstd.decompress(payload))
        rows = json.loads(plain.readline().decode("utf-8", "surrogatepass"))
        for kind, task, fields, values, time in rows:
            if isinstance(time, int):
                clock += time
                time = clock / 1_000_000
            fields |= {name: rebuild(recipe, plain, slots) for name, recipe in values.items()}
            events.append((kind, task, time, fields))
        assert (len(rows), plain.tell()) == (count, size)
    assert digest.hex() == head
    return events


def as_tuples(log):
    return [(event.kind, event.task, event.time, event.data) for event in log.events()]


def test_the_documented_reader_agrees(store, finished, tmp_path):
    with store.open(finished(commits=30)) as log:
        export_bundle(log, tmp_path / "run.redrive")
        expected = as_tuples(log)
    assert read_events(*stream_of_run(store.path / "runs" / "run")) == expected
    assert read_events(*stream_of_bundle((tmp_path / "run.redrive").read_bytes())) == expected


def test_a_format_1_bundle_stays_readable(store, tmp_path):
    text = b"0123456789" * 120
    expected = [
        ("start", "main", 1800000000.000001, {"rules": 1, "entry": {}, "args": b"\x80", "sources": b"\xa0"}),
        ("read", "main", 1800000000.5, {"source": "é\udc80", "value": text}),
        ("read", "main", 0.1234567, {"source": "é\udc80", "value": b"<" + text + b">"}),
    ]
    (tmp_path / "old.redrive").write_bytes(GOLDEN)
    with store.open(tmp_path / "old.redrive") as log:
        assert as_tuples(log) == read_events(*stream_of_bundle(GOLDEN)) == expected
