"""`prune` takes the oldest runs, no more than it must, and none that would be missed."""

import os
import shutil
from types import SimpleNamespace

import pytest

from redrive.store.remote import marks
from redrive.store.retention import tombstones


@pytest.fixture
def sizes(shelf, archive):
    """Three shipped runs, whose names do not give their order."""
    for id, days in {"b": 30, "c": 10, "a": 1}.items():
        shelf.record(id, tags={"customer": id})
        shelf.age(id, days)
    shelf.ship(archive)
    [pruned] = shelf.ask("prune", "--max-size", "0", "--dry-run")
    return {each["run"]: each["bytes"] for each in pruned["removed"]}


def prune(shelf, *options, expect=0):
    [pruned] = shelf.ask("prune", *options, expect=expect)
    return [each["run"] for each in pruned["removed"]], {e["run"]: e["spared"] for e in pruned["spared"]}


def test_by_age(shelf, sizes):
    assert shelf.ls() == list(sizes) == ["b", "c", "a"]
    assert prune(shelf, "--older-than", "2000-01-01") == ([], {})
    assert prune(shelf, "--older-than", "1w") == (["b", "c"], {})
    assert shelf.ls() == os.listdir(shelf.path / "runs") == ["a"]


def test_by_size(shelf, sizes):
    total = sum(sizes.values())
    assert total >= sum(file.stat().st_size for file in shelf.path.glob("runs/*/*")) > 0
    assert prune(shelf, "--max-size", total) == ([], {})
    assert prune(shelf, "--max-size", total - 1, "--older-than", "40d") == (["b"], {})
    assert prune(shelf, "--max-size", "1GB", "--older-than", "5d") == (["c"], {})


def test_by_a_floor_of_free_disk(shelf, sizes, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    assert prune(shelf, "--min-free", "1kB") == ([], {})
    assert prune(shelf, "--min-free", 1000 + sizes["b"] + 1) == (["b", "c"], {})
    assert "misses the limit" in shelf.say("prune", "--min-free", "1TB", expect=1)


def test_active_pinned_and_unshipped_runs_are_spared(shelf, archive, tmp_path):
    for id in ("shipped", "pinned"):
        shelf.record(id)
    for id in ("grown", "active"):
        shelf.write(id, (events := shelf.events())[:2])
    shelf.ship(archive)
    shelf.say("pin", "pinned", tmp_path / "tests")
    shelf.write("grown", events[2:], again=True)
    shelf.write("active", [], again=True, active=True)
    shelf.record("new")
    shelf.record("damaged")
    os.truncate(shelf.path / "runs" / "damaged" / "data.mdb", 0)
    kept, unshipped = {"pinned": "pinned", "active": "active"}, ["grown", "new", "damaged"]
    spared = kept | dict.fromkeys(unshipped, "unshipped")
    assert prune(shelf, "--max-size", "0", expect=1) == (["shipped"], spared)
    said = shelf.say("prune", "--older-than", "0s")
    assert "Spared 3 runs, not shipped (--unshipped removes them too): grown, new, damaged" in said
    assert prune(shelf, "--older-than", "0s", "--unshipped") == (unshipped, kept)
    assert shelf.ls() == list(kept)


def test_a_run_that_is_resumed_while_prune_looks_is_spared(shelf, sizes, monkeypatch):
    def resumed_meanwhile(folder):
        monkeypatch.undo()
        shelf.write("b", [], again=True, active=True)
        return False

    monkeypatch.setattr(marks, "is_pinned", resumed_meanwhile)
    assert prune(shelf, "--older-than", "20d") == ([], {"b": "active"})


def test_what_is_remembered_of_pruned_runs_is_bounded(shelf, sizes, archive, monkeypatch):
    monkeypatch.setattr(tombstones, "_MAX_BYTES", 100)
    prune(shelf, "--older-than", "1w")
    [forgotten], [remembered] = (shelf.ask("erase", "--tag", f"customer={id}") for id in "bc")
    assert (forgotten["copies"], forgotten["look_in"]) == ([], [str(archive)])
    assert remembered["copies"] == [f"{archive}/c.redrive"]


def test_a_limit_is_needed_and_must_have_its_unit(shelf):
    assert "needs --older-than" in shelf.say("prune", expect=2)
    assert "neither an age" in shelf.say("prune", "--older-than", "30", expect=2)
    assert "is no size" in shelf.say("prune", "--max-size", "lots", expect=2)
    assert "Removed 0 runs" in shelf.say("prune", "--min-free", "1kB") and not shelf.path.exists()
