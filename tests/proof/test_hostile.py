"""Hostile input gets a clean refusal, soon. REDRIVE_TEST_FUZZ multiplies how much of it is tried."""

import hashlib
import json
import os
import random
import tracemalloc
from pathlib import Path

import numpy
import pytest
import zstandard

import redrive as library
from redrive.store import codec
from redrive.store.codec.wire import Node, dump
from redrive.store.format.chain import MIB, Block
from support.commands import ROOT
from support.exports import redrive, verify
from support.forging import forged, parts

TIMES = int(os.environ.get("REDRIVE_TEST_FUZZ", "1"))


@pytest.mark.timeout(300 * TIMES)
def test_fuzzing_gives_only_clean_refusals(clinic, project):
    counts = {"value": 1500 * TIMES, "exchange": 500 * TIMES, "bundle": 50 * TIMES}
    env = {"PYTHONPATH": str(ROOT / "tests"), "OPENBLAS_NUM_THREADS": "1"}
    ranges = [f"{target}:0:{count}" for target, count in counts.items()]
    fuzzed = project.python(Path(__file__).with_name("fuzzer.py"), clinic, *ranges, env=env, timeout=None)
    assert fuzzed.stderr == ""
    for count, found in zip(counts.values(), map(json.loads, fuzzed.stdout.splitlines()), strict=True):
        assert found["accepted"] + found["refused"] == count and min(found.values()) > count / 10


def peak_of(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("declared", [100, 256 * MIB])
def test_a_bundle_made_to_expand_is_refused_before_it_has(declared, clinic, tmp_path):
    # A zstd frame's header, and blocks of four bytes that each repeat one byte 131,072 times.
    payload = zstandard.FRAME_HEADER + b"\x00\x50" + b"\x02\x00\x10\x00" * 2048
    about, blocks = parts(clinic)
    del about["signature"]
    bomb = tmp_path / "250 GiB.redrive"
    bomb.write_bytes(forged(about, [blocks[0], *[Block(True, 1, declared, 0, payload)] * 1000]))
    found, peak = peak_of(lambda: verify(bomb, expect=1))
    assert "expands past" in found["text"] and peak < 64 * MIB


def array(body, dtype, shape):
    return dump(Node("numpy", body, detail={"dtype": dtype, "shape": shape}))


def test_a_few_bytes_cannot_ask_for_much_memory_or_time():
    piled = {"fields": [[str(name), "|u1", 0] for name in range(2000)], "size": 1, "aligned": False}
    for encoded in (codec.encode(numpy.empty((10**7, 0))), array(bytes(2000), piled, [2000])):
        shown, peak = peak_of(lambda: codec.to_json(encoded))  # noqa: B023
        assert "$bytes" in shown["value"] and peak < 8 * MIB
    padded = {"fields": [["a", "O", 0]], "size": 10**8, "aligned": False}
    for encoded, cause in [
        (array([Node("tuple", [1])], padded, [1]), "far more memory"),
        (dump(Node("fraction", [3**200_000, 2**400_000])), "over the limit"),
        (dump(Node("decimal", 2**400_000)), "TypeError"),
    ]:
        with pytest.raises(codec.Undecodable, match=cause):
            codec.decode(encoded)
    with pytest.raises(codec.Undecodable, match="not text"):
        codec.to_json(dump(Node("namedtuple", [1], "m:Pair", detail={"names": [b"a"]})))


@library.tool(effect="read")
def download():
    return random.Random(1).randbytes(1_000_000) * 100


def digest():
    return hashlib.sha256(download()).hexdigest()


@pytest.mark.skipif(TIMES == 1, reason="slow, so it needs REDRIVE_TEST_FUZZ")
def test_a_100_mb_result_is_recorded_exported_imported_verified_and_replayed(signing, key, tmp_path):
    here, there, bundle = tmp_path / "here", tmp_path / "there", tmp_path / "big.redrive"
    run = library.record(digest, store=here)
    redrive("export", run.id, "--store", here, "-o", bundle)
    redrive("import", bundle, "--store", there)
    assert verify(run.id, "--store", there, "--key", key.public)["verdict"] == "signed"
    assert library.replay(run.id, store=there, agent=digest).result == run.result == digest()
    for file in (tmp_path / "big.html", tmp_path / "big.json"):
        redrive("export", run.id, "--store", there, "-o", file, "--content")
        assert file.stat().st_size > 100_000_000
