"""Secrets reach the live agent and the world, but no file, and the run replays without them."""

import asyncio
import base64
import errno
import json
import os

import pytest

import redrive as library
from redrive.engine.calls import current_run
from redrive.store import amending
from redrive.store.events import Encoded
from redrive.store.runs import Store
from support.exports import decoded, redrive
from support.provider import MockProvider
from support.provider_runs import copy_agent

KEY, ARGUMENT = "env-canary/9b+2e6f0a", "argv-canary-31c7d5e9"


def test_no_secret_is_stored_and_the_replay_is_faithful(project):
    copy_agent(project, "canaries")
    project.write("notes.txt", f"Use {KEY} with CARD 4242 canary.\n")
    project.write(".env", "DB_PASSWORD=dotenv-canary-0c4b7e21\n")
    redrive("keygen", signing_key := project.folder / "signer")
    options = ["--secret", r"CARD \d+ \w+", "--tag", f"who={KEY}"]
    with MockProvider(latency=(0, 0)) as server:
        env = server.env | {"SHOP_TOKEN": KEY, "REDRIVE_SIGNING_KEY": str(signing_key)}
        recorded = project.redrive("record", *options, "agent.py", "--token", ARGUMENT, env=env, expect=1)
    assert "were refused" in recorded.stderr
    assert "__secret" not in recorded.stdout + repr(server.requests)
    assert KEY in recorded.stdout and "canary" in server.requests[1].headers["authorization"]

    exports = [project.folder / name for name in ("run.redrive", "run.json", "run.html", "less.redrive")]
    for file in exports:
        more = ["--redact", "tags"] if file.stem == "less" else ["--content"]
        redrive("export", "last", "--store", project.store, "-o", file, *more)
    redrive("ls", "--store", project.store)
    redrive("ship", archive := project.folder / "archive", "--store", project.store)
    exports += archive.iterdir()
    assert "signed: " in redrive("verify", exports[-1], "--key", f"{signing_key}.pub").text
    files = [*exports, *(file for file in project.store.rglob("*") if file.is_file())]
    places = {str(file): file.read_bytes() for file in files}
    places |= {f"{file}, decoded": decoded(file).encode() for file in exports if file.suffix == ".redrive"}
    # Each export does hold the text around the secrets.
    assert all(b"My keys are __secret_SHOP_TOKEN__" in places[str(file)] for file in exports[1:3])
    events = project.events("run.redrive")
    places["show"] = json.dumps(events).encode()
    # Files are compressed, and chunks could each hold half of a secret.
    with Store(project.store).open("last") as log:
        values = [value for event in log.events() for value in event.data.values()]
    places["values"] = b"".join(value for value in values if isinstance(value, Encoded))
    places["output"] = "".join(event["value"] for event in events if event.get("type") == "output").encode()
    basic = base64.b64encode(b"me:userinfo-canary-77aa88bb").decode()
    for place, data in places.items():
        for secret in ("canary", basic, signing_key.read_text().splitlines()[1], *server.issued):
            at = data.find(secret.encode())
            assert at < 0, f"{place}: {data[max(at - 100, 0) : at + 100]}"

    for options in ([], ["--as-recorded"]):
        replayed = project.redrive("replay", "last", "--strict", *options).stdout
        assert KEY not in replayed and "__secret_SHOP_TOKEN__" in replayed
        assert replayed.splitlines()[0] == "__secret_x_auth_token__"
        assert replayed.count("\n") == recorded.stdout.count("\n")


@library.tool
def log_in():
    return os.urandom(8).hex()


@library.tool(effect="read")
def fetch(headers):
    return "found"


def signs_in(then=None):
    fetch({"Authorization": f"Bearer {(token := log_in())}"})
    if then:
        library.value("flag", then)
    return token


async def serves():
    return signs_in()


def holds(store, token):
    with Store(store).open("last") as log:
        return any(token in repr(event) for event in log.events())


def test_a_credential_that_is_recognised_late_leaves_a_served_run_too(tmp_path):
    async def serve():
        return await library.arecord(serves, store=tmp_path)

    run = asyncio.run(serve())
    assert not holds(tmp_path, run.result)
    assert library.replay(run.id, store=tmp_path, agent=serves).result == "__secret_Bearer__"
    assert sorted(os.listdir(tmp_path / "runs" / run.id)) == ["data.mdb", "lock", "state"]


def test_it_leaves_a_run_with_a_gap(tmp_path):
    def agent():
        journal = current_run().journal
        return signs_in(lambda: journal.fail("no room"))

    run = library.record(agent, store=tmp_path)
    assert run.outcome == "gap" and not holds(tmp_path, run.result)


def test_with_no_room_to_take_it_out_the_run_is_kept_and_that_is_said(tmp_path, monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(amending, "links", full)
    run = library.record(signs_in, store=tmp_path)
    assert run.outcome == "ok" and holds(tmp_path, run.result)
    assert f"run {run.id} may hold a credential that was recognised late: No space" in caplog.text


def _stored(project):
    files = b"".join(file.read_bytes() for file in project.folder.glob(".redrive/**/*") if file.is_file())
    return files.decode(errors="replace") + str(project.events())


def test_the_reason_why_a_value_cannot_be_logged_holds_no_secret(project):
    project.write("agent.py", "import os, redrive\nredrive.tool(lambda: {os.getenv('SHOP_KEY'): os})()")
    recorded = project.redrive("record", "agent.py", env={"SHOP_KEY": ARGUMENT})
    assert "__secret_SHOP_KEY__" in recorded.stderr
    assert ARGUMENT not in recorded.stderr + _stored(project)


@pytest.mark.parametrize("how", ['["true", "--api-key", key]', "f\"true --api-key '{key}'\", shell=True"])
def test_a_key_on_a_subprocesss_command_line_is_hidden(project, how):
    project.write("agent.py", f"import subprocess\nkey = {ARGUMENT[::-1]!r}[::-1]\nsubprocess.run({how})")
    project.redrive("record", "agent.py")
    assert "__secret_api_key__" in _stored(project)
    assert ARGUMENT not in _stored(project)
    project.redrive("replay", "last")


@pytest.mark.parametrize("use", ["list(words())", "next(words())", "trio.run(read)"])
def test_a_stream_that_ends_as_a_secret_begins_is_not_called_replayable(project, use):
    project.write(
        "agent.py",
        f"""
        import os, trio, redrive

        @redrive.tool
        def words():
            yield os.environ["SHOP_KEY"][:-1]

        @redrive.tool
        async def awords():
            yield os.environ["SHOP_KEY"][:-1]

        async def read():
            return [word async for word in awords()]

        {use}
        """,
    )
    recorded = project.redrive("record", "agent.py", env={"SHOP_KEY": ARGUMENT})
    assert "words(...) yielded ends as a credential begins" in recorded.stderr
    assert ARGUMENT[:-1] not in _stored(project)
