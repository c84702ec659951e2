"""Agents on a real websocket server, with a token and over TLS."""

import asyncio
import contextlib
import json
import random
import shutil
from pathlib import Path

import pytest
import websockets
from openai.resources import responses

from support.line_server import in_background
from support.servers import Certificates, everything_logged, faithful

AGENT = Path(__file__).with_name("agents") / "on_websockets.py"
TOKEN = "Zq8vN3kLw0Xr7TbY5mHc2dFj"
KEY = "sk-proj-" + "Wm4Tq9Zx2Lk7Pv1Rb8Nc5Hd3Gf6Js0YaUe7Ko2Bi9Mz4Xw1Qt6Ly3Vn8Cp5Ar0Dh"


class Server:
    """Echoes with a random number. At a path that ends in `realtime` or `responses`, it is a model."""

    def __init__(self, folder):
        self.heard, self._files = [], Certificates(folder)

    def _check(self, line, request):
        self.heard.append("connected")
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return line.respond(401, "Who are you?")

    async def _talk(self, line):
        async for message in line:
            self.heard.append(message)
            await asyncio.sleep(random.uniform(0, 0.004))
            if message == "drop":
                return line.transport.abort()
            if message == "bye":
                return await line.send("so long")
            if "/v1/" in line.request.path:
                await self._answer(line, json.loads(message))
            elif message != "hang":
                await line.send(message if type(message) is bytes else f"{message} {random.random()}")

    async def _answer(self, line, event):
        if event["type"] != "response.create":
            return
        text = f"Roll {random.random()} with {KEY} now"
        for at in range(0, len(text), 5):
            await line.send(json.dumps({"type": "response.output_text.delta", "delta": text[at : at + 5]}))
        message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        response = {"output": [message], "usage": {"input_tokens": 11, "output_tokens": 7}}
        end = "response.done" if "realtime" in line.request.path else "response.completed"
        await line.send(json.dumps({"type": end, "response": response}))

    @contextlib.asynccontextmanager
    async def _serve(self):
        options = {"ssl": self._files.for_server(), "process_request": self._check}
        async with websockets.serve(self._talk, "127.0.0.1", 0, **options) as server:
            url, authority = (
                f"wss://localhost:{server.sockets[0].getsockname()[1]}",
                str(self._files.authority),
            )
            self.env = {"WS_URL": f"{url}/chat", "AUTHORITY": authority, "CHAT_TOKEN": TOKEN}
            self.env |= {"MODEL_URL": f"{url}/v1", "OPENAI_API_KEY": TOKEN, "SSL_CERT_FILE": authority}
            yield

    def running(self):
        return in_background(self._serve)


@pytest.fixture
def server(tmp_path):
    return Server(tmp_path)


@pytest.mark.parametrize("client", ["websockets", "threads", "aiohttp"])
def test_parallel_work_replays_with_the_server_up_and_then_stopped(project, server, client):
    shutil.copy(AGENT, project.folder)
    with server.running():
        recorded = project.redrive("record", AGENT.name, client, env=server.env)
        heard = list(server.heard)
        faithful(project, recorded)
        assert server.heard == heard and "drop" in heard
    faithful(project, recorded)
    assert "so long" in recorded.stdout and TOKEN not in everything_logged(project)
    assert {each["type"] for each in project.events() if each["kind"] == "call"} <= {"message", "file"}
    assert project.redrive("rerun", "last").stdout == recorded.stdout


REALTIME = """
    import asyncio, os, openai

    async def main():
        client = openai.AsyncOpenAI(websocket_base_url=os.environ["MODEL_URL"])
        async with client.realtime.connect(model="gpt-realtime") as line:
            await line.session.update(session={"type": "realtime", "instructions": "Be brief."})
            content = [{"type": "input_text", "text": "Roll a die."}]
            await line.conversation.item.create(item={"type": "message", "role": "user", "content": content})
            await line.response.create()
            async for event in line:
                if event.type == "response.done":
                    break
                print(event.delta, end="")
            print()

    asyncio.run(main())
"""
RESPONSES = """
    import os, openai

    with openai.OpenAI(websocket_base_url=os.environ["MODEL_URL"]).responses.connect() as line:
        line.response.create(model="gpt-realtime", instructions="Be brief.", input="Roll a die.")
        while (event := line.recv()).type != "response.completed":
            print(event.delta, end="")
        print()
"""


@pytest.mark.parametrize("agent", [REALTIME, RESPONSES], ids=["realtime", "responses"])
def test_a_models_response_reads_as_a_model_call_and_a_key_in_its_deltas_is_hidden(project, server, agent):
    if agent is RESPONSES and not hasattr(responses.Responses, "connect"):
        pytest.skip("this release lacks Responses over a websocket")
    project.write("agent.py", agent)
    with server.running():
        recorded = project.redrive("record", "agent.py", env=server.env)
    assert KEY in recorded.stdout and "not fully replayable" not in recorded.stderr
    replayed = project.redrive("replay", "last")
    assert "faithfully" in replayed.stderr
    assert replayed.stdout.split()[:2] == recorded.stdout.split()[:2]
    [model] = [each["model"] for each in project.events() if "model" in each]
    assert (model["requested_model"], model["input_tokens"], model["output_tokens"]) == (
        "gpt-realtime",
        11,
        7,
    )
    assert model["messages"][0]["content"] == "Be brief." and "Roll a die." in str(model["messages"][1])
    assert model["reply"]["text"].startswith("Roll 0.")
    logged = everything_logged(project)
    assert TOKEN not in logged and not [at for at in range(20, 60) if KEY[at : at + 5] in logged]
