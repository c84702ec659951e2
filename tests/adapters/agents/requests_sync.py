"""Requests and streams through a synchronous client."""

import gzip
import importlib
import os
import socket
import sys

import redrive

httpx = importlib.import_module(sys.argv[1])
client = httpx.Client(base_url=os.environ["MOCK_URL"], timeout=20, limits=httpx.Limits(max_connections=2))


@redrive.tool(effect="read")
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


def failure(action):
    try:
        action()
    except httpx.HTTPError as error:
        print(type(error), type(error.__cause__), error.request.url.path)
        print("~", repr(error))


reply = client.get("/echo", params={"q": "café"})
print(reply, reply.http_version, reply.json()["path"], sorted(reply.headers))
print("~", reply.text, reply.headers["x-request-id"], reply.elapsed)
print(client.post("/echo", json={"a": 1}).json()["body"], client.head("/echo").content)
reply = client.get("/redirect", follow_redirects=True)
print(reply.history, reply.url.path)
print("~", reply.url)
body = client.post("/echo", files={"file": ("a.txt", b"one\ntwo")}, data={"b": "c"}).json()["body"]
print("one\ntwo" in body, "\n~", repr(body))
reply = client.put("/echo", content=(word.encode() for word in ("up", "load"))).json()
print(reply["body"], reply["headers"]["transfer-encoding"])
failure(lambda: client.get(f"http://127.0.0.1:{closed_port()}/nobody"))
failure(lambda: client.get("/slow?seconds=60", timeout=0.05))
failure(lambda: client.get("/missing").raise_for_status())
failure(lambda: client.get("/stream?chunks=5&cut=2"))
failure(lambda: client.get("/stream?chunks=5&cut=2&gzip=1"))
client.post("/oauth/token")
print(
    list(client.cookies),
    client.get("/echo").json()["headers"]["cookie"] == f"session={client.cookies['session']}",
)

for packed in (0, 1):
    # The server sends a line only once the agent has seen the one before.
    with client.stream("GET", f"/stream?chunks=3&gzip={packed}&gate={packed}") as reply:
        for line in reply.iter_lines():
            print("a line\n~", line, client.get(f"/open?gate={packed}"))
        print(reply.headers.get("content-encoding"))
with client.stream("GET", "/stream?chunks=4&gzip=1") as reply:
    raw = b"".join(reply.iter_raw())
    print(gzip.decompress(raw).count(b"\n"), "\n~", raw)
with client.stream("HEAD", "/stream?chunks=4&gzip=1") as reply:
    print(list(reply.iter_raw()))
with client.stream("GET", "/stream?chunks=4&gate=closed") as reply:
    print("~", next(reply.iter_lines()))
print(reply.is_closed)
left_open = client.send(client.build_request("GET", "/stream?chunks=4&gate=left"), stream=True).iter_lines()
print("~", next(left_open))
dropped = client.send(client.build_request("GET", "/stream?chunks=4&gate=left"), stream=True)
print("~", next(dropped.iter_lines()))
print(client.get("/echo"))
