"""Secrets reach the live agent and the world, but no file, and the run replays without them."""

import base64
import json

from redrive.engine.credentials import alike
from redrive.store.events import Encoded
from redrive.store.runs import Store
from support.provider import MockProvider
from support.provider_runs import copy_agent

KEY, ARGUMENT = "env-canary/9b+2e6f0a", "argv-canary-31c7d5e9"


def test_no_secret_is_stored_and_the_replay_is_faithful(project):
    copy_agent(project, "canaries")
    options = ["--secret", r"CARD \d+ \w+", "--tag", f"who={KEY}"]
    with MockProvider(latency=(0, 0)) as server:
        env = server.env | {"SHOP_TOKEN": KEY}
        recorded = project.redrive("record", *options, "agent.py", "--token", ARGUMENT, env=env, expect=1)
    assert "were refused" in recorded.stderr
    assert "__secret" not in recorded.stdout + repr(server.requests)
    assert KEY in recorded.stdout and "canary" in server.requests[0].headers["authorization"]

    project.redrive("export", "last", "-o", "run.redrive")
    files = [project.folder / "run.redrive", *(file for file in project.store.rglob("*") if file.is_file())]
    places = {str(file): file.read_bytes() for file in files}
    events = project.events("run.redrive")
    places["show"] = json.dumps(events).encode()
    # Files are compressed, and chunks could each hold half of a secret.
    with Store(project.store).open("last") as log:
        values = [value for event in log.events() for value in event.data.values()]
    places["values"] = b"".join(value for value in values if isinstance(value, Encoded))
    places["output"] = "".join(event["value"] for event in events if event.get("type") == "output").encode()
    basic = base64.b64encode(b"me:userinfo-canary-77aa88bb").decode()
    for place, data in places.items():
        for secret in ("canary", basic, *server.issued):
            at = data.find(secret.encode())
            assert at < 0, f"{place}: {data[max(at - 100, 0) : at + 100]}"

    for options in ([], ["--as-recorded"]):
        replayed = project.redrive("replay", "last", "--strict", *options).stdout
        assert KEY not in replayed and "__secret_SHOP_TOKEN__" in replayed
        assert all(map(alike, replayed.splitlines(), recorded.stdout.splitlines()))
        assert replayed.count("\n") == recorded.stdout.count("\n")
