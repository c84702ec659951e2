"""Exchanges that real providers gave, served again in arbitrary chunks."""

import base64
import gzip
import hashlib
import json
import random

import pytest

from support.commands import SHARED
from support.provider import MockProvider

FILES = sorted((SHARED / "traffic").glob("*.json"))
AGENT = """
    import hashlib, json, os, pathlib, sys, httpx2
    client = httpx2.Client(base_url=os.environ["MOCK_URL"])
    for file in sys.argv[1:]:
        for exchange in json.loads(pathlib.Path(file).read_bytes())["exchanges"]:
            sent = exchange["request"]
            path = httpx2.URL(sent["url"]).raw_path.decode()
            with client.stream(sent["method"], path, headers=sent["headers"], content=sent["body"]) as reply:
                chunks = list(reply.iter_bytes())
            print(reply.status_code, hashlib.sha256(b"".join(chunks)).hexdigest(), *map(len, chunks))
"""


def decoded(response):
    if "body_base64" in response:
        return gzip.decompress(base64.b64decode(response["body_base64"]))
    return response["body"].encode()


@pytest.mark.skipif(not FILES, reason="../shared/traffic is not there")
def test_every_exchange_replays_byte_for_byte_and_decodes_as_expected(project):
    exchanges = [each for file in FILES for each in json.loads(file.read_bytes())["exchanges"]]
    project.write("agent.py", AGENT)
    seed = random.randrange(2**32)
    print("chunks cut with seed", seed)
    with MockProvider(latency=(0, 0)) as server:
        server.script(exchanges, seed)
        recorded = project.redrive("record", "agent.py", *FILES, env=server.env)
    assert project.redrive("replay", "last").stdout == recorded.stdout
    lines = [line.split() for line in recorded.stdout.splitlines()]
    assert sum(len(line) - 2 for line in lines) > 3 * len(exchanges)
    models = [event["model"] for event in project.events() if event["kind"] == "call"]
    for exchange, line, model in zip(exchanges, lines, models, strict=True):
        response, expect = exchange["response"], exchange["expect"]
        assert line[:2] == [str(response["status"]), hashlib.sha256(decoded(response)).hexdigest()]
        del expect["provider"]
        assert {key: model[key] for key in expect} == expect
