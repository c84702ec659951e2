"""`erase` leaves nothing of a customer in the store, and says where copies went."""

import contextlib
import os
import sqlite3

import pytest
import trio

import redrive as library
from redrive.store.disk import folders
from redrive.store.index import sync

WHO = "customer=zofia-nowak"


def erase(shelf, *options, expect=0):
    [erased] = shelf.ask("erase", "--tag", WHO, *options, expect=expect)
    return erased | {"removed": {each["run"]: each["made_from"] for each in erased["removed"]}}


def untagged_child(shelf, parent, id):
    """Its parent was tagged on the way, and today's code does not do that."""
    child = library.rerun(parent, store=shelf.path, id=id, agent=lambda *args: None)
    assert child.tags == {}


@pytest.fixture
def family(shelf):
    tagged = shelf.record("zofia-1", tags={"customer": "zofia-nowak", "plan": "free"})
    library.fork(tagged, at=2, store=shelf.path, id="zofia-fork")
    shelf.record("zofia-2", customer="zofia-nowak")
    untagged_child(shelf, "zofia-2", "zofia-child")
    untagged_child(shelf, "zofia-child", "zofia-grandchild")
    shelf.record("zofia-renamed", tags={"customer": "zofia-nowak"}, customer="someone")
    shelf.record("other", tags={"customer": "bo", "plan": "free"})
    own = dict.fromkeys(["zofia-1", "zofia-fork", "zofia-2", "zofia-renamed"])
    return own | {"zofia-child": "zofia-2", "zofia-grandchild": "zofia-child"}


def test_runs_their_descendants_and_index_entries_go_and_are_listed(shelf, family):
    assert erase(shelf, "--dry-run")["removed"] == family
    assert shelf.path / "index" in shelf.holds("zofia-nowak") and len(shelf.ls()) == 7
    said = shelf.say("erase", "--tag", WHO).splitlines()
    assert said[-2:] == ["Erased run zofia-grandchild, made from zofia-child.", "Erased 6 runs."]
    assert shelf.holds("zofia") == [] and not (shelf.path / "removed").exists()
    assert shelf.ls() == shelf.ls("--tag", "plan=free") == ["other"]
    assert erase(shelf)["removed"] == {}


def test_a_run_must_have_all_the_tags(shelf, family):
    assert list(erase(shelf, "--tag", "plan=free")["removed"]) == ["zofia-1", "zofia-fork"]
    assert "each key once" in shelf.say("erase", "--tag", "a=1", "--tag", "a=2", expect=2)
    assert "--tag" in shelf.say("erase", expect=2)


def test_copies_and_descendants_of_runs_that_went_earlier_are_found(shelf, family, archive, tmp_path):
    shelf.ship(archive)
    shelf.say("pin", "zofia-1", tmp_path)
    shelf.say("rm", "zofia-2", "zofia-child")
    erased = erase(shelf)
    assert erased["removed"].keys() == family.keys() - {"zofia-2", "zofia-child"}
    copies = {f"{archive}/{id}.redrive" for id in family} | {f"{tmp_path}/zofia_1.redrive"}
    assert set(erased["copies"]) == copies and all(map(os.path.exists, copies))
    assert shelf.holds("zofia") == []


def test_kin_go_by_content_and_not_by_id(shelf, tmp_path):
    shelf.record("ticket")
    untagged_child(shelf, "ticket", "innocent")
    shelf.say("rm", "ticket")
    shelf.record("ticket", customer="zofia-nowak")
    untagged_child(shelf, "ticket", "child")
    shelf.say("export", "child", "-o", bundle := tmp_path / "child.redrive")
    shelf.say("import", bundle, "--id", "renamed")
    assert set(erase(shelf)["removed"]) == {"ticket", "child", "renamed"}
    assert shelf.ls() == ["innocent"]


def test_a_redacted_copy_goes_with_its_original(shelf, tmp_path):
    shelf.record("ticket", tags={"customer": "zofia-nowak"})
    shelf.say("export", "ticket", "-o", bundle := tmp_path / "less.redrive", "--redact", "tags")
    shelf.say("import", bundle, "--id", "less")
    assert erase(shelf)["removed"] == {"ticket": None, "less": "ticket"}


@library.tool(effect="read")
async def ask(name):
    await trio.sleep(0.01 * (name == "slow"))


async def race():
    answers = []

    async def add(name):
        answers.append(await ask(name) or name)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(add, "quick")
        nursery.start_soon(add, "slow")
    return answers[0]


def test_a_finding_goes_with_its_recording(shelf):
    run = library.record(race, store=shelf.path, tags={"customer": "zofia-nowak"})
    library.explore(run, store=shelf.path, same_outcome=True, policy="exhaustive", jobs=1)
    assert len(erase(shelf)["removed"]) == 2 and shelf.ls() == []


def test_what_could_not_be_erased_is_said_and_a_second_try_finishes(shelf):
    shelf.record("zofia-1", customer="zofia-nowak")
    untagged_child(shelf, "zofia-1", "zofia-child")
    writer = shelf.write("zofia-child", [], again=True, active=True)
    shelf.record("damaged")
    os.truncate(shelf.path / "runs" / "damaged" / "data.mdb", 0)
    erased = erase(shelf, expect=1)
    assert [list(erased[key]) for key in ("removed", "remaining", "unreadable")] == [
        ["zofia-1"],
        ["zofia-child"],
        ["damaged"],
    ]
    writer.close()
    shelf.say("rm", "damaged")
    assert erase(shelf)["removed"] == {"zofia-child": "zofia-1"} and shelf.holds("zofia") == []


def test_an_interrupted_erase_can_be_repeated(shelf, family, monkeypatch):
    def delete(store, id, really=folders.delete):
        if id == "zofia-grandchild":
            raise ZeroDivisionError
        really(store, id)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(folders, "delete", delete)
        erase(shelf)
    assert list(erase(shelf)["removed"]) == ["zofia-grandchild"] and shelf.holds("zofia") == []


def test_an_index_whose_damage_raises_no_error_hides_no_run(shelf, monkeypatch):
    monkeypatch.setattr(sync, "_GRAIN_NS", 0)
    shelf.record("zofia-1", customer="zofia-nowak")
    assert shelf.ls() == ["zofia-1"]
    with contextlib.closing(sqlite3.connect(index := shelf.path / "index")) as db:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'by_made'")
    data = bytearray(index.read_bytes())
    # The number of entries on that page.
    data[(page - 1) * 1024 + 4] = 0
    index.write_bytes(data)
    assert list(erase(shelf)["removed"]) == ["zofia-1"]
