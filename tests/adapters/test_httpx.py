"""httpx and httpx2, recorded in one process and replayed in another."""

import base64
import zlib

import pytest

from support.provider import MockProvider
from support.provider_runs import copy_agent, record, round_trip, steady, unrecorded

both = pytest.mark.parametrize("library", ["httpx", "httpx2"])


@both
@pytest.mark.parametrize("agent", ["requests_sync", "requests_trio"])
def test_the_agent_sees_what_it_would_unrecorded_and_again_on_replay(project, agent, library):
    copy_agent(project, agent)
    output = round_trip(project, library)
    assert steady(output) == steady(unrecorded(project, library))
    assert steady(output).count("a line") == 6
    for error in ("ConnectError", "ReadTimeout", "HTTPStatusError", "RemoteProtocolError"):
        assert f"<class '{library}.{error}'>" in output


@both
def test_the_collector_may_close_a_half_read_stream_at_any_moment(project, library):
    copy_agent(project, "collected")
    project.write("moment.py", "MOMENT = 1")
    recorded, _ = record(project, "agent.py", library)
    for moment in (0, 2.5, None):
        project.write("moment.py", f"MOMENT = {moment}  # Edited.")
        assert project.redrive("replay", "last", "--strict").stdout == recorded.stdout


def test_http_in_a_tool_is_its_child_and_responses_and_errors_come_back(project):
    copy_agent(project, "tools")
    output = round_trip(project)
    assert steady(output) == steady(unrecorded(project))
    assert "<class 'openai.RateLimitError'> 429 429 POST" in output
    calls = {event["seq"]: event for event in project.events() if event["kind"] == "call"}
    children = [(calls[call["parent"]]["name"], call["name"]) for call in calls.values() if "parent" in call]
    assert children[:2] == [("fetch", "GET /redirect"), ("fetch", "GET /echo")]
    assert {("pay", "POST /pay"), ("ask", "POST /v1/chat/completions")} < set(children)


def test_encodings_that_are_unusual_unknown_or_broken(project):
    project.write(
        "agent.py",
        """
        import os, httpx, httpx2
        for library in [httpx] * 5 + [httpx2] * 5:
            try:
                reply = library.get(os.environ["MOCK_URL"])
                print(reply.content)
            except library.DecodingError as error:
                print(repr(error))
            else:
                assert "unknown" not in reply.text or reply.headers["content-encoding"] == "other"
        """,
    )
    packed = zlib.compress(b"packed")
    bodies = [
        ("deflate", packed),
        ("deflate, gzip", zlib.compress(packed, wbits=31)),
        ("other", b"unknown"),
        ("identity", b"plain"),
        ("gzip", b"not gzip at all"),
    ]
    responses = [
        {"status": 200, "headers": {"content-encoding": name}, "body_base64": base64.b64encode(body)}
        for name, body in bodies
    ]
    with MockProvider() as server:
        server.script([{"response": response} for response in responses * 4], seed=0)
        plain = project.python("agent.py", env=server.env).stdout
        recorded = project.redrive("record", "agent.py", env=server.env).stdout
    assert plain == recorded == project.redrive("replay", "last").stdout
    assert plain.count("packed") == 4 and plain.count("DecodingError") == 2


def test_what_is_compared(project):
    project.write(
        "agent.py",
        """
        import os, httpx2
        client = httpx2.Client(base_url=os.environ["MOCK_URL"], headers={"User-Agent": "shop/1"})
        print(client.get("/echo?page=1", headers={"X-Team": "red"}).json()["id"])
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Say hi"}]
        print(client.post("/v1/chat/completions", json={"model": "m", "messages": messages}).json()["id"])
        key = "order-17-attempt-1"
        print(client.post("/pay", headers={"Idempotency-Key": key, "traceparent": "00-aa"}).text)
        print(client.post("/pay", headers={"Idempotency-Key": "7c1e94b05a3d48f2b6e0"}).text)
        """,
    )
    recorded, _ = record(project, "agent.py")
    calls = [(event["type"], event["effect"]) for event in project.events() if event["kind"] == "call"]
    assert calls == [("http", "read"), ("model", "read"), ("http", "write"), ("http", "write")]
    for old, new in [("shop/1", "shop/2"), ("red", "blue"), ("00-aa", "00-bb")]:
        project.edit("agent.py", old, new)
    assert project.redrive("replay", "last").stdout == recorded.stdout
    # Each edit comes earlier in the run than the one before.
    for old, new, field in [
        ("7c1e94b0", "00001111", "idempotency-key"),
        ("attempt-1", "attempt-2", "idempotency-key"),
        ("Say hi", "Say bye", "body.messages[1].content"),
        ("page=1", "page=2", "url"),
    ]:
        project.edit("agent.py", old, new)
        report = project.redrive("replay", "last", expect=1)
        line = next(line for line in (report.stdout + report.stderr).splitlines() if field in line)
        assert old in line and new in line


PIECES = """\
import asyncio, json, os, socket, sys, httpx

def serve(listener, pieces):
    body = "".join(f"{len(piece):x}\\r\\n{piece}\\r\\n" for piece in [*pieces, ""])
    connection, _ = listener.accept()
    connection.recv(65536)
    connection.sendall(f"HTTP/1.1 200 OK\\r\\ntransfer-encoding: chunked\\r\\n\\r\\n{body}".encode())

async def on_a_loop(url):
    async with httpx.AsyncClient(verify=False) as client, client.stream("GET", url) as response:
        return [json.loads(piece) async for piece in response.aiter_bytes()]

def blocking(url):
    with httpx.stream("GET", url, verify=False) as response:
        return [json.loads(piece) for piece in response.iter_bytes()]

if __name__ == "__main__":
    import threading, redrive
    for agent, last in [(on_a_loop, "plain"), (blocking, "plain"), (blocking, os.environ["SHOP_TOKEN"])]:
        listener = socket.create_server(("127.0.0.1", 0))
        pieces = [json.dumps({"n": each}) for each in [*range(50), last, 50]]
        threading.Thread(target=serve, args=(listener, pieces)).start()
        run = redrive.record(agent, f"http://127.0.0.1:{listener.getsockname()[1]}/")
        assert run.result == list(map(json.loads, pieces))
        again = [each["n"] for each in redrive.replay(run).result]
        assert again[:50] == list(range(50))
        print(len(run.calls()[0].chunks), again[50])
"""


def test_pieces_that_arrive_together_share_an_event_and_keep_their_edges(project):
    project.hurried().write("agent.py", PIECES)
    printed = project.python("agent.py", env={"SHOP_TOKEN": "t0ken-for-the-shop"}).stdout
    assert printed.splitlines() == ["2 plain", "2 plain", "2 __secret_SHOP_TOKEN__"]
