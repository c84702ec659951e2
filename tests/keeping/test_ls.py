"""Every filter of `ls`, and an index that never gives a wrong answer."""

import random
import shutil
import sqlite3

import attrs
import pytest

import redrive as library
from redrive.store import runs
from redrive.store.index import summaries, sync

TRACE = "0af7651916cd43dd8448eb211c80319c"


@library.model("local-7b")
def complete(prompt):
    yield from ("Your par", "cel is late")


def chat():
    print("".join(complete('Say "where"')).upper())


@pytest.fixture
def filled(shelf):
    start, *rest = shelf.events("Old")
    old = attrs.evolve(
        start, time=1.7e9, data=start.data | {"trace": {"trace_id": TRACE, "span_id": "1" * 16}}
    )
    shelf.write("old", [old, *rest])
    shelf.record("paid", cents=1999, tags={"customer": "17", "plan": "a=b é"})
    shelf.record("failed", "nobody", customer="17")
    events = shelf.events(cents=5)
    until = next(each.seq for each in events if each.data.get("name") == "refund") + 1
    shelf.write("doubt", events[:until])
    shelf.write("paying", events[:until], active=True)
    library.record(chat, id="chat", store=shelf.path)
    return ["old", "paid", "failed", "doubt", "paying", "chat"]


@pytest.mark.parametrize("common", [1, 100])
def test_each_filter_and_several_together(shelf, filled, common, monkeypatch):
    monkeypatch.setattr(summaries, "_COMMON", common)
    for filters, expected in {
        (): filled,
        ("--tag", "customer=17"): ["paid", "failed"],
        ("--tag", "customer=1"): [],
        ("--tag", "customer=17", "--tag", "plan=a=b é"): ["paid"],
        ("--since", "1h"): filled[1:],
        ("--since", "2023-11-13"): filled,
        ("--since", "2023-11-14T22:13:21Z"): filled[1:],
        ("--call", "refund"): ["paid", "doubt", "paying"],
        ("--call", "local-7b"): ["chat"],
        ("--call", "ref"): [],
        ("--grep", "1999"): ["paid"],
        ("--grep", "nobody lives in Łódź"): ["failed"],
        ("--grep", "parcel"): ["chat"],
        ("--grep", "PARCEL"): ["chat"],
        ("--grep", 'Say "where"'): ["chat"],
        ("--grep", "import pytest"): [],
        ("--trace", TRACE.upper()): ["old"],
        ("--trace", f"00-{TRACE}-b7ad6b7169203331-01"): ["old"],
        ("--failed",): ["failed"],
        ("--in-doubt",): ["doubt"],
        ("--failed", "--call", "refund"): [],
        ("--limit", 2): filled[-2:],
        ("--tag", "customer=17", "--limit", 1): ["failed"],
        ("--grep", "Łódź", "--since", "1h", "--limit", 2): ["doubt", "paying"],
    }.items():
        assert shelf.ls(*filters) == expected, filters


def test_the_trace_of_exported_spans_finds_the_run(shelf, filled, tmp_path):
    trace = shelf.say("export", "paid", "-o", tmp_path / "spans.json").partition("in trace ")[2][:32]
    assert shelf.ls("--trace", trace) == ["paid"]


def test_a_bad_filter_is_named(shelf):
    assert "is not K=V" in shelf.say("ls", "--tag", "customer", expect=2)
    assert "neither an age" in shelf.say("ls", "--since", "Tuesday", expect=2)


def test_the_index_follows_what_happens_to_runs(shelf, monkeypatch, tmp_path):
    # So that the index trusts the folder's time at once, as it does in a store at rest.
    monkeypatch.setattr(sync, "_GRAIN_NS", 0)
    monkeypatch.setattr(runs, "_FEW", 0)
    shelf.write("run", (events := shelf.events("nobody"))[:2])
    assert shelf.ls("--failed") == []
    shelf.write("run", events[2:], again=True)
    assert shelf.ls("--failed") == ["run"]
    shutil.move(shelf.path / "runs" / "run", tmp_path / "backup")
    shelf.record("run")
    assert (shelf.ls("--failed"), shelf.ls()) == ([], ["run"])
    shutil.move(tmp_path / "backup", shelf.path / "runs" / "restored")
    assert (shelf.ls("--failed"), library.load("last", store=shelf.path).id) == (["restored"], "run")
    shutil.rmtree(shelf.path / "runs" / "run")
    assert (shelf.ls(), library.load("last", store=shelf.path).id) == (["restored"], "restored")


def test_a_missing_cut_or_foreign_index_is_rebuilt(shelf, filled, tmp_path):
    expected, file = shelf.ask("ls", "--call", "refund"), shelf.path / "index"
    sound, rng = file.read_bytes(), random.Random(1)
    with sqlite3.connect(tmp_path / "newer") as newer:
        newer.execute("PRAGMA user_version = 99")
    spoiled = [b"", rng.randbytes(5000), (tmp_path / "newer").read_bytes()]
    spoiled += [sound[:at] for at in range(1000, len(sound), 3000)]
    spoiled += [sound[:at] + bytes(1024) + sound[at + 1024 :] for at in range(0, len(sound), 1024)]
    spoiled.append(sound.replace(b"CREATE TABLE runs", b"CREATE TA\xc2LE runs"))
    for number, data in enumerate(spoiled):
        file.write_bytes(data)
        assert shelf.ask("ls", "--call", "refund") == expected, number
    file.unlink()
    assert shelf.ask("ls", "--call", "refund") == expected and file.exists()


def test_ls_loads_no_runtime_and_once_runs_are_indexed_no_engine(shelf, project):
    shelf.record("run")
    for unwanted in ({"trio", "asyncio", "fsspec"}, {"redrive.engine"}):
        said = project.python("-X", "importtime", "-m", "redrive", "ls", "--store", shelf.path)
        assert "agent" in said.stdout and not unwanted & set(said.stderr.split())
