"""What leaves the store is scanned with today's rules, whatever rules it was recorded under."""

import json
import os
from pathlib import Path

import dotenv
import pytest

import redrive as library
from redrive.engine.secrets.scrubber import Secrets
from redrive.store import codec
from redrive.store.bundle import export_bundle
from redrive.store.runs import Store
from support.exports import redrive, verify
from support.leaks import leaks

GOLDEN = sorted((Path(__file__).parents[1] / "golden").rglob("*.redrive"))
VENDORS, PLAIN = "ghp_" + os.urandom(18).hex(), os.urandom(16).hex()
world = {"vendors": VENDORS, "plain": PLAIN}


@library.tool(effect="read")
def look_up(name):
    return world[name]


@library.tool(effect="read")
def in_chunks():
    yield from (f"key {VENDORS[:9]}", VENDORS[9:25], f"{VENDORS[25:]} ends")


@library.tool
def send(settings):
    return "sent"


def agent():
    """The plain one shows what it is only later, and would get a name that the log has for another."""
    send({"api_key": "__secret_api_key__"})
    plain, text = look_up("plain"), ""
    for chunk in in_chunks():
        print(chunk, end="", flush=True)
        text += chunk
    send({"api_key": plain})
    return plain, text


@pytest.fixture
def old(tmp_path, monkeypatch):
    """A signed run in the current folder's store, from which nothing was hidden."""
    monkeypatch.chdir(tmp_path)
    redrive("keygen", "key")
    with monkeypatch.context() as patch:
        patch.setenv("REDRIVE_SIGNING_KEY", "key")
        for name in ("scrub", "scrub_text"):
            patch.setattr(Secrets, name, lambda self, value: value)
        patch.setattr(Secrets, "safe_length", lambda self, before, piece: len(piece))
        library.record(agent, id="old", tags={"customer": "17"})
    assert leaks(".redrive", VENDORS) and leaks(".redrive", PLAIN)
    return verify("old", "--key", "key.pub")["head"]


def assert_replays(run):
    plain, text = library.replay(run, agent=agent, in_process=True).result
    assert (
        plain == f"__secret_api_key_{2}__" and text.startswith("key __secret_") and text.endswith("__ ends")
    )


@pytest.mark.parametrize("form", ["a.redrive", "a.html", "a.json --content", "a.redrive --redact tags"])
def test_every_form_of_export_hides_them_and_says_so(old, form):
    told = redrive("export", "old", "-o", *form.split()).text
    assert leaks(form.split()[0], VENDORS, VENDORS[9:25], PLAIN) == []
    assert "Secrets were taken out of events" in told and "redrive scrub old" in told
    assert verify("old")["head"] == old


def test_the_bundle_names_its_original_and_replays_but_is_not_signed(old):
    assert "signature does not cover" in redrive("export", "old", "-o", "a.redrive").text
    proof = verify("a.redrive")
    assert (proof["verdict"], proof["amended"][0]["original"]) == ("unsigned", old) and old in proof["text"]
    verify("a.redrive", "--key", "key.pub", expect=1)
    assert_replays("a.redrive")
    redrive("export", "a.redrive", "-o", "b.redrive")
    assert Path("a.redrive").read_bytes() == Path("b.redrive").read_bytes()


@pytest.mark.parametrize("bundle", GOLDEN, ids=lambda path: path.stem)
def test_a_run_with_nothing_to_hide_is_exported_as_it_is(bundle, tmp_path):
    redrive("export", bundle, "-o", copy := tmp_path / "copy.redrive")
    assert copy.read_bytes() == bundle.read_bytes()


def test_a_signed_bundle_is_not_amended_in_its_own_place(old):
    with Store(".redrive").open("old") as log:
        export_bundle(log, "a.redrive")
    assert "choose another name" in redrive("export", "a.redrive", "-o", "a.redrive", expect=2).text


def test_pin_hides_them(old):
    assert "Secrets were taken out" in redrive("pin", "old", "pinned").text
    assert leaks("pinned", VENDORS, PLAIN) == []
    redrive("scrub", "old")
    redrive("pin", "old", "pinned")


def test_ship_hides_them_and_prune_knows_the_copy(old):
    shipped = json.loads(redrive("ship", "archive", "--json").text)
    assert shipped["amended"] and "not signed" in shipped["note"] and leaks("archive", VENDORS, PLAIN) == []
    for mark in Path(".redrive/runs/old").glob("shipped.*"):
        mark.unlink()
    assert json.loads(redrive("ship", "archive", "--json").text)["status"] == "already_there"
    assert "Removed run old" in redrive("prune", "--max-size", "1B").text


@pytest.mark.parametrize("has_key", [True, False])
def test_scrub_clears_the_store_and_ship_then_replaces_an_old_copy(old, has_key):
    os.mkdir("archive")
    with Store(".redrive").open("old") as log:
        export_bundle(log, "archive/old.redrive")
    assert "and so may that copy" in redrive("ship", "archive").text
    told = redrive("scrub", "old", env={"REDRIVE_SIGNING_KEY": "key"} if has_key else {}).text
    assert ("signed again" if has_key else "signature no longer fits") in told and "archive" in told
    assert verify("old", "--key", "key.pub", expect=int(not has_key))["amended"][0]["original"] == old
    redrive("ship", "archive")
    assert leaks(".redrive", VENDORS, PLAIN) == leaks("archive", VENDORS, PLAIN) == []
    assert os.listdir("archive") == ["old.redrive"] and "left as it is" in redrive("scrub", "old").text
    assert_replays("old")


def test_scrub_takes_a_pattern_and_finds_it_across_chunks(tmp_path, monkeypatch):
    @library.tool
    def account():
        yield from (f"number {card[:7]}", f"{card[7:]}\n")

    card = "-".join([str(6 * 707)] * 4)
    monkeypatch.chdir(tmp_path)
    library.record(lambda: len(list(account())))
    redrive("scrub", "last", "--secret", r"\d{4}(-\d{4}){3}")
    assert leaks(".redrive", card[:7], card[7:]) == []


def test_erase_still_finds_what_was_made_from_a_scrubbed_run(old):
    redrive("export", "old", "-o", "less.redrive", "--redact", "tags")
    redrive("import", "less.redrive", "--id", "less")
    redrive("scrub", "old")
    redrive("erase", "--tag", "customer=17")
    assert Store(".redrive").ids() == []


def test_a_placeholder_that_a_scan_added_matches_the_runs_own(tmp_path, monkeypatch):
    def copying(edit=str):
        send({"text": edit(look_up("vendors"))})

    def hide_in_calls(self, value):
        """As a release did that missed the secret in one place."""
        return codec.rewrite(value, hide) if b"text" in value else value

    def hide(text, *_):
        return text.replace(VENDORS, "__secret_its_own__") if isinstance(text, str) else text

    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Secrets, "scrub", hide_in_calls)
        library.record(copying, id="old")
    redrive("export", "old", "-o", "a.redrive")
    assert leaks(".redrive", VENDORS) and not leaks("a.redrive", VENDORS)
    library.replay("a.redrive", agent=copying, in_process=True)
    with pytest.raises(library.Diverged, match="other arguments"):
        library.replay("a.redrive", agent=lambda: copying(lambda text: "word"), in_process=True)


def test_a_files_name_shows_a_scan_that_it_holds_a_secret(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("db_password").write_text(PLAIN)
    with monkeypatch.context() as patch:
        patch.setattr(Secrets, "learn_file", lambda self, path, data: None)
        library.record(lambda: Path("db_password").read_text(), id="old")
    redrive("export", "old", "-o", "a.redrive")
    assert leaks(".redrive", PLAIN) and not leaks("a.redrive", PLAIN)


def test_so_does_the_name_of_a_variable_that_was_loaded_from_a_file(tmp_path, monkeypatch):
    def loading():
        dotenv.load_dotenv("shop.env")
        return os.environ["SHOP_PASSWORD"]

    monkeypatch.chdir(tmp_path)
    Path("shop.env").write_text(f"SHOP_PASSWORD={PLAIN}")
    with monkeypatch.context() as patch:
        patch.setattr(Secrets, "learn_environment", lambda self, environ: None)
        library.record(loading, id="old")
    # Or the scan would learn it from today's environment.
    del os.environ["SHOP_PASSWORD"]
    redrive("export", "old", "-o", "a.redrive")
    assert leaks(".redrive", PLAIN) and not leaks("a.redrive", PLAIN)
