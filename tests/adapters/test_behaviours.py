"""Each HTTP client behaves alike unrecorded, recorded and replayed, whatever the server does."""

import shutil
from pathlib import Path

import pytest

from support.raw_server import RawServer


@pytest.mark.parametrize("client", ["urllib", "requests", "httpx", "httpx2", "aiohttp"])
def test_a_client_behaves_as_it_does_unrecorded(project, client):
    shutil.copytree(Path(__file__).with_name("behaviours"), project.folder, dirs_exist_ok=True)
    project.write("upload.txt", "a line of a file\n" * 5000)
    command = f"with_{client.removesuffix('2')}.py", client
    with RawServer() as server:
        env = server.env | {"UPLOAD": "upload.txt"}
        plain = project.python(*command, env=env).stdout.splitlines()
        server.events.clear()
        recorded = project.redrive("record", *command, env=env)
    assert len(plain) > 50
    assert recorded.stdout.splitlines() == plain
    assert "saw no trouble" in recorded.stderr, recorded.stderr
    assert project.redrive("replay", "last", "--strict").stdout.splitlines() == plain


UPLOADING = """
import os, signal, sys, requests, redrive

@redrive.tool(effect="read")
def more():
    if not os.path.exists("killed"):
        open("killed", "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    return b"two"

def pieces():
    yield b"one"
    yield more()

print(requests.post(os.environ["URL"] + "/echo", pieces()).content.partition(b"\\r\\n\\r\\n")[2])
"""


def test_an_upload_that_is_killed_half_way_is_in_doubt(project):
    project.write("agent.py", UPLOADING)
    with RawServer() as server:
        project.redrive("record", "agent.py", env=server.env, expect=None)
        refusal = project.redrive("resume", "last", env=server.env, expect=None)
        [seq] = [each["seq"] for each in project.events() if each.get("name") == "sending POST /echo"]
        project.write("reply.json", '"done"')
        answered = project.redrive(
            "resume", "last", "--resolve", f"{seq}=reply.json", env=server.env, expect=None
        )
    assert "has no result to give" in answered.stderr, answered.stderr
    assert refusal.returncode and "sending POST /echo" in refusal.stderr, refusal.stderr


def test_a_streamed_body_is_compared_and_may_be_run_again(project):
    project.write("agent.py", UPLOADING)
    project.write("killed", "")
    with RawServer() as server:
        recorded = project.redrive("record", "agent.py", env=server.env)
    assert recorded.stdout == "b'3\\r\\none\\r\\n3\\r\\ntwo\\r\\n0\\r\\n\\r\\n'\n"
    first = project.events()
    project.redrive("explore", "last")
    project.edit("agent.py", 'b"one"', 'b"uno"')
    assert "unotwo" in project.redrive("replay", "last", expect=1).stderr
    project.edit("agent.py", 'b"uno"', 'b"one"')
    assert recorded.stdout in project.redrive("rerun", "last").stdout
    assert [each["name"] for each in first if each["kind"] == "call"] == [
        "sending POST /echo",
        "more",
        "POST /echo",
    ]


@pytest.mark.parametrize("client", ["requests", "httpx", "aiohttp"])
def test_a_rerun_may_send_a_streamed_body_that_was_not_recorded(project, client):
    project.write(
        "agent.py",
        f"""
        import asyncio, os, {client} as client
        URL = os.environ["URL"] + "/echo/old"

        async def pieces():
            yield b"one"
            yield b"two"

        async def main():
            if client.__name__ == "requests":
                return client.post(URL, iter([b"one", b"two"])).content
            if client.__name__ == "httpx":
                return (await client.AsyncClient(verify=False).post(URL, content=pieces())).content
            async with client.request("POST", URL, data=pieces()) as response:
                return await response.read()

        print(asyncio.run(main()).split()[-5:])
        """,
    )
    with RawServer() as server:
        recorded = project.redrive("record", "--id", "first", "agent.py", env=server.env)
        for path in ("old", "new"):
            project.edit("agent.py", "old", path)
            again = project.redrive("rerun", "first", "--live-write", "POST *", env=server.env)
            assert recorded.stdout in again.stdout and server.events[path].is_set()
            assert project.redrive("replay", "last").stdout == recorded.stdout
