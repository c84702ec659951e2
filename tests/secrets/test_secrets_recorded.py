"""Secrets reach the live agent and the world, but no file, and the run replays without them."""

import base64
import json
import os

import pytest

from redrive.store.events import Encoded
from redrive.store.runs import Store
from support.exports import decoded, redrive
from support.leaks import leaks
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


def test_a_bare_secret_is_known_by_its_call_its_column_or_the_dotenv_file(project):
    bare = [f"Zq7{os.urandom(8).hex()}" for _ in range(7)]
    project.hurried().write("vault", " ".join(bare))
    project.write(".env", f"DB_PASSWORD={bare[6]}")
    project.write(
        "agent.py",
        """
        import sqlite3, subprocess, redrive

        def word(number):
            return open("vault").read().split()[number]

        redrive.tool(lambda name: word(0), name="get_secret")("db")
        redrive.tool(lambda name: word(1), name="getenv")("STRIPE_API_KEY")
        redrive.tool(lambda path: word(2) + "\\n", name="cat")("/run/secrets/db")
        redrive.value("api_key", lambda: word(3))
        (database := sqlite3.connect("shop.db")).execute("create table users(name, password)")
        database.execute("insert into users(name, password) values (?, ?)", ("ann", redrive.tool(word)(4)))
        database.executemany("update users set name = ?, password = ?", [("bob", redrive.tool(word)(5))])
        print(subprocess.getoutput("cut -d= -f2 .env"))
        """,
    )
    project.redrive("record", "agent.py")
    assert leaks(project.store, *bare) == []
    project.redrive("replay", "last", "--strict")
