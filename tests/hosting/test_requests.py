"""What one request can do, under each server."""

import json
import signal
import socket

import pytest
from websockets.sync.client import connect

import redrive
from support.hosted import HEADER, everything_in, hosted, listed, replayed

TOKEN = "made-up-3f9a1c77be2d4058a6c1e4b9"


def calls(project, response):
    return redrive.load(response.headers[HEADER], store=project.store).calls()


@pytest.mark.parametrize(
    "host",
    [
        "uvicorn desk:app --port {port} --loop asyncio",
        "uvicorn desk:app --port {port} --reload",
        "hypercorn desk:app -b 127.0.0.1:{port}",
        "hypercorn desk:app -b 127.0.0.1:{port} -k trio",
        "gunicorn desk:app -b 127.0.0.1:{port} -k asgi --preload",
    ],
)
def test_requests_and_websockets_replay_after_the_lifespan(project, desk, host):
    with desk(host=host) as server, server.client() as client:
        responses = [client.get(path) for path in ("/hello", "/hello", "/stream?pieces=3&pause=0.01")]
        with connect(f"ws://127.0.0.1:{server.port}/echo") as websocket:
            websocket.send("hi")
            reply, talk = websocket.recv(), websocket.response.headers[HEADER]
        server.wait_for(
            lambda: redrive.load(talk, store=project.store) if (project.store / "runs" / talk).exists() else 0
        )
    assert "redrive:" not in server.said
    for response in responses[1:]:
        assert replayed(project, response.headers[HEADER]) == response.text
    assert json.loads(replayed(project, talk).splitlines()[0])["text"] == reply
    assert [each["hosted"] for each in listed(project)][:3] == ["import", "lifespan", "request"]


def test_background_work_slow_clients_uploads_and_files(project, desk):
    upload = json.dumps({"filler": "x" * 300_000, "api_key": TOKEN}).encode()
    with desk() as server, server.client() as client:
        later = client.get("/later")
        uploaded = client.post("/upload", content=iter([upload[:-12], upload[-12:]]))
        files = [client.get("/static/motto.txt") for _ in range(2)]
        packed = client.get("/stream?pieces=3&size=400")
        with client.stream("GET", "/stream?pieces=1000&pause=0.01") as left:
            next(left.iter_bytes())
        with socket.create_connection(("127.0.0.1", server.port)) as slow:
            slow.sendall(
                b"GET /stream?pieces=40&size=200000 HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"
            )
            # It reads nothing until the server has had to wait.
            server.wait_for(lambda: listed(project, "--call", "the client"))
            head = slow.makefile("rb").read()[:300].decode()
        server.wait_for(lambda: "running" not in [each["outcome"] for each in listed(project)])
    assert "redrive:" not in server.said
    sent = [each.args["body"] for each in calls(project, later) if each.type == "http"]
    assert sorted(sent) == [b"in the background", b"left behind"]
    assert packed.headers["content-encoding"] == "gzip"
    for response in (later, uploaded, files[1], packed):
        assert replayed(project, response.headers[HEADER]) == response.text
    assert TOKEN[:12] not in everything_in(project, uploaded.headers[HEADER])
    assert 0 < len(replayed(project, left.headers[HEADER])) < 8000
    assert len(replayed(project, head.split(f"{HEADER}: ")[1].split()[0])) == 40 * 400_000


@pytest.mark.parametrize("sample", [1, 0.5])
def test_a_warm_cache_brings_one_entry_s_fill_into_the_run(project, desk, server, sample):
    names = [f"name-{number}-" for number in range(6)]
    with desk(f"serve --sample {sample}") as running, running.client() as client:
        responses = [(name, client.get(f"/cached/{name}")) for name in names * (2 if sample == 1 else 8)]
    assert "redrive:" not in running.said
    # The caches worked as they would have.
    assert len(server.requests) == 2 * len(names)
    warm = {name: response for name, response in responses[len(names) :] if HEADER in response.headers}
    for name, response in list(warm.items())[:3]:
        assert replayed(project, response.headers[HEADER]) == response.text
        assert [each for each in names if each in everything_in(project, response.headers[HEADER])] == [name]
        assert [each.label for each in calls(project, response) if each.type == "http"] == ["recorded"] * 2


WSGI = """
    import io, secrets, threading, time
    import redrive

    local = threading.local()

    @redrive.tool
    def note(text):
        return text

    def plain(environ, start_response):
        local.requests = getattr(local, "requests", 0) + 1
        if environ["PATH_INFO"] == "/local":
            start_response("200 OK", [])
            return [str(redrive.value("requests", lambda: local.requests)).encode()]
        if environ["PATH_INFO"] == "/upload":
            size = len(environ["wsgi.input"].read())
            start_response("200 OK", [])(b"size ")
            return [str(size).encode()]
        if environ["PATH_INFO"] == "/error":
            start_response("503 No", [])
            return [b"no"]
        return endless(start_response)

    def endless(start_response):
        start_response("200 OK", [])
        try:
            while True:
                yield secrets.token_hex(500).encode()
                time.sleep(0.01)
        finally:
            note("closed")

    app = redrive.wsgi(plain)
"""


def test_wsgi_by_its_one_line(project):
    project.write("plain.py", WSGI)
    with hosted(project, "gunicorn plain:app -b 127.0.0.1:{port}") as server, server.client() as client:
        with client.stream("GET", "/endless") as left:
            next(left.iter_bytes())
        responses = [client.post("/upload", content=body) for body in (b"x" * 3_000_000, iter([b"a", b"b"]))]
        responses += [client.get("/error"), client.get("/local")]
    assert [each.text for each in responses] == ["size 3000000", "size 2", "no", "5"]
    for response in responses:
        assert replayed(project, response.headers[HEADER]) == response.text
    assert [each["id"] for each in listed(project, "--failed")] == [responses[2].headers[HEADER]]
    assert replayed(project, left.headers[HEADER])
    assert [each.name for each in calls(project, left)] == ["the client's leaving", "note"]


@pytest.mark.parametrize(
    ("line", "command"),
    [
        ("app = redrive.asgi(app, tags={'by': 'line'})", "uvicorn desk:app --port {port}"),
        ("app.add_middleware(redrive.asgi, tags={'by': 'line'})", "uvicorn desk:app --port {port}"),
        ("app = redrive.asgi(app)", "redrive serve --tag by=line uvicorn desk:app --port {port}"),
        (
            "if __name__ == '__main__': uvicorn.run(app, port=int(sys.argv[1]))",
            "redrive serve --tag by=line desk.py {port}",
        ),
    ],
)
def test_asgi_by_its_one_line_or_as_an_object(project, desk, server, line, command):
    with (project.folder / "desk.py").open("a") as file:
        file.write(f"import redrive, sys, uvicorn\n{line}\n")
    with hosted(project, command, server.env) as running, running.client() as client:
        responses = [client.get("/cached/ann") for _ in range(2)]
    assert [each["id"] for each in listed(project, "--tag", "by=line")] == [
        each.headers[HEADER] for each in responses
    ]
    assert replayed(project, responses[1].headers[HEADER]) == responses[1].text


FLASK = """
    import random
    import flask

    def create_app():
        app, boot = flask.Flask(__name__), random.random()
        app.get("/")(lambda: f"{boot} {random.random()}")
        return app
"""


@pytest.mark.parametrize(
    "host", ["flask --app shop run -p {port}", "hypercorn shop:create_app() -b 127.0.0.1:{port}"]
)
def test_a_flask_factory(project, host):
    project.write("shop.py", FLASK)
    with hosted(project, f"redrive serve {host}", stop=signal.SIGINT) as server, server.client() as client:
        response = client.get("/")
    assert replayed(project, response.headers[HEADER]) == response.text
