"""Every way to make a run signs it, and no key can break an agent."""

import codecs
import json
import logging
import os
import shutil
import subprocess

import pytest
import trio
from cryptography.hazmat.primitives import serialization

import redrive as library
from redrive.store import keys
from redrive.store.runs import Store
from redrive.store.writing import sink
from support.exports import redrive, verify

DIES = """
import os, redrive

@redrive.tool(effect="read")
def die_once():
    if not os.path.exists("died"):
        open("died", "w").close()
        os.kill(os.getpid(), 9)

@redrive.tool
def pay():
    return "paid"

print(pay(), die_once())
"""


@library.tool(effect="read")
async def ask(name):
    await trio.sleep(0.01 * (name == "slow"))
    return name


async def race():
    answers = []

    async def add(name):
        answers.append(await ask(name))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(add, "quick")
        nursery.start_soon(add, "slow")
    return answers[0]


def hello():
    return "hello"


@pytest.fixture
def store(tmp_path):
    keys.warn_unsigned.cache_clear()
    return tmp_path / "store"


def verdict(run, store, key, expect=0):
    return verify(run, "--store", store, "--key", key.public, expect=expect)["verdict"]


def test_a_recording_a_fork_a_rerun_and_a_finding_are_signed(signing, key, store):
    run = library.record(race, store=store)
    made = [run, library.rerun(run, store=store), library.fork(run, at=run.calls()[1].seq, store=store)]
    library.explore(run, store=store, same_outcome=True, policy="exhaustive", jobs=1)
    ids = os.listdir(store / "runs")
    assert len(ids) == len(made) + 1
    assert [verdict(id, store, key) for id in ids] == ["signed"] * 4


def test_a_killed_run_is_incomplete_until_it_is_resumed(key, project):
    project.write("agent.py", DIES)
    project.redrive("record", "agent.py", env=key.env, expect=-9)
    proof = verify("last", "--store", project.store)
    assert (proof["verdict"], proof["event"], proof["signer"]) == ("incomplete", proof["events"], None)
    assert verdict("last", project.store, key, expect=1) == "incomplete"
    assert project.redrive("resume", "last", env=key.env).stdout == "paid None\n"
    assert verdict("last", project.store, key) == "signed"


def test_a_run_with_a_gap_is_signed_as_far_as_it_goes(signing, key, store, tmp_path):
    writer = Store(store).create("cut", print)
    with Store(store).open(library.record(hello, store=store).id) as log:
        writer.append("start", "main", 1.0, dict(log.start.data))
    writer.mark_gap("no room on the café's disk " * 100)
    writer.close()
    redrive("export", "cut", "--store", store, "-o", bundle := tmp_path / "cut.redrive")
    redrive("import", bundle, "--store", other := tmp_path / "other")
    for proof in (verify("cut", "--store", store), verify(bundle), verify("cut", "--store", other)):
        assert proof["verdict"] == "incomplete" and proof["signer"] and "no room" in proof["text"]
    assert verdict("cut", store, key, expect=1) == "incomplete"


def test_a_signature_travels_whatever_the_run_is_called(clinic, key, store, tmp_path):
    redrive("import", clinic, "--store", store, "--id", "renamed")
    assert verdict("renamed", store, key) == "signed"
    assert "under the id clinic" in verify("renamed", "--store", store)["text"]
    redrive("export", "renamed", "--store", store, "-o", again := tmp_path / "again.redrive")
    assert again.read_bytes() == clinic.read_bytes()


def test_only_who_ends_a_run_signs_it(key, store, tmp_path, monkeypatch):
    run = library.record(hello, store=store, id="plain")
    monkeypatch.setenv("REDRIVE_SIGNING_KEY", str(key.path))
    with pytest.raises(library.RedriveError, match="it has ended"):
        library.resume(run, store=store)
    redrive("export", "plain", "--store", store, "-o", bundle := tmp_path / "plain.redrive")
    redrive("import", bundle, "--store", store, "--id", "copy")
    for ref in ("plain", "copy", bundle):
        assert verify(ref, "--store", store)["verdict"] == verdict(ref, store, key, expect=1) == "unsigned"
    # As `eval` brings in what its workers made.
    assert verdict(Store(store).import_bundle(bundle, "own", is_own=True), store, key) == "signed"


def test_the_key_is_read_once_and_again_when_it_is_replaced(key, store, tmp_path, monkeypatch):
    shutil.copy(key.path, live := tmp_path / "live")
    monkeypatch.setenv("REDRIVE_SIGNING_KEY", str(live))
    loads = keys._private_key.cache_info().misses
    assert [verdict(library.record(hello, store=store).id, store, key) for _ in range(3)] == ["signed"] * 3
    assert keys._private_key.cache_info().misses == loads + 1
    redrive("keygen", new := tmp_path / "new")
    new.replace(live)
    library.record(hello, store=store)
    assert verify("last", "--store", store, "--key", f"{new}.pub")["verdict"] == "signed"
    assert verdict("last", store, key, expect=1) == "tampered"


def test_the_agent_may_change_folder_or_name_the_key_itself(key, store, tmp_path, monkeypatch):
    monkeypatch.chdir(key.path.parent)
    monkeypatch.setenv("REDRIVE_SIGNING_KEY", key.path.name)
    assert verdict(library.record(lambda: os.chdir(tmp_path), store=store).id, store, key) == "signed"
    monkeypatch.delenv("REDRIVE_SIGNING_KEY")
    assert verdict(library.record(lambda: os.environ.update(key.env), store=store).id, store, key) == "signed"


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ("missing", "No such file"),
        ("folder", "not a regular file"),
        ("pipe", "not a regular file"),
        ("empty", "no unencrypted Ed25519 key"),
        ("encrypted", "no unencrypted Ed25519 key"),
        ("public", "is a public key"),
        ("itself", "should hold the path"),
    ],
)
def test_a_bad_key_is_warned_of_once_and_the_run_goes_on(wrong, cause, key, store, monkeypatch, caplog):
    path, pem = store.with_name("key"), key.path.read_bytes()
    locked = serialization.load_pem_private_key(pem, None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"x"),
    )
    makers = {"folder": path.mkdir, "pipe": lambda: os.mkfifo(path), "empty": path.touch}
    makers |= {"encrypted": lambda: path.write_bytes(locked), "public": lambda: shutil.copy(key.public, path)}
    makers.get(wrong, int)()
    monkeypatch.setenv("REDRIVE_SIGNING_KEY", pem.decode() if wrong == "itself" else str(path))
    assert [library.record(hello, store=store).result for _ in range(2)] == ["hello"] * 2
    [warning] = [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
    assert "not signed" in warning and cause in warning and "BEGIN" not in warning
    assert verify("last", "--store", store)["verdict"] == "unsigned"


def test_no_room_for_the_signature_is_a_warning(signing, store, monkeypatch, caplog):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(sink, "write_signature", full)
    assert library.record(hello, store=store).outcome == "ok"
    assert "No space left" in caplog.text


def test_keygen_is_private_and_overwrites_nothing(key, tmp_path):
    assert key.path.stat().st_mode & 0o777 == 0o600
    before = key.path.read_bytes()
    assert "never overwritten" in redrive("keygen", key.path, expect=2).text
    assert key.path.read_bytes() == before
    (tmp_path / "half.pub").touch()
    assert "half.pub already exists" in redrive("keygen", tmp_path / "half", expect=2).text
    assert "No such file" in redrive("keygen", tmp_path / "no" / "key", expect=2).text
    assert os.listdir(tmp_path) == ["half.pub"]


def test_verify_takes_an_edited_key_file_and_refuses_what_is_none(clinic, key, tmp_path):
    with open(key.public, "rb") as file:
        (mailed := tmp_path / "mailed").write_bytes(codecs.BOM_UTF8 + file.read().replace(b"\n", b"\r\n"))
    assert verify(clinic, "--key", mailed)["verdict"] == "signed"
    for wrong, cause in ((key.path, "is a private key"), (clinic, "no Ed25519"), (tmp_path / "x", "No such")):
        assert cause in redrive("verify", clinic, "--key", wrong, expect=2).text
    assert "no run" in redrive("verify", "x", "--store", tmp_path, expect=2).text
    assert "does not begin like" in redrive("verify", mailed, expect=2).text


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_openssl_agrees_with_the_signature_as_the_format_specifies_it(clinic, key, tmp_path):
    signature = json.loads(clinic.read_bytes().split(b"\n")[1])["signature"]
    signed = [signature[name] for name in ("id", "head", "events", "gap", "key")]
    (tmp_path / "statement").write_text(f"redrive signature 1\n{json.dumps(signed)}\n")
    (tmp_path / "value").write_bytes(bytes.fromhex(signature["value"]))
    command = ["openssl", "pkeyutl", "-verify", "-rawin", "-pubin", "-inkey", key.public]
    assert subprocess.run([*command, "-in", "statement", "-sigfile", "value"], cwd=tmp_path).returncode == 0
