"""What the HTTP clients give an agent is the same unrecorded, recorded and replayed."""

import base64
import gzip
import http.server
import socket
import threading

import pytest

from support.provider import MockProvider
from support.provider_runs import copy_agent


def served(project, headers, body):
    """The agent's output, when every request is given this response."""
    response = {"status": 200, "headers": headers, "body_base64": base64.b64encode(body)}
    return output(project, [{"response": response}] * 2)


def output(project, script=(), **env):
    with MockProvider() as server:
        server.script(script, seed=0)
        plain = project.python("agent.py", env=server.env | env).stdout
        recorded = project.redrive("record", "agent.py", env=server.env | env)
    assert "saw no trouble" in recorded.stderr, recorded.stderr
    assert plain == recorded.stdout == project.redrive("replay", "last").stdout
    return plain


@pytest.mark.parametrize("padding", [b"", bytes(9)])
def test_urllib_gets_every_member_of_a_gzip_body(project, padding):
    project.write(
        "agent.py",
        """
        import gzip, os, urllib.request
        print(gzip.decompress(urllib.request.urlopen(os.environ["MOCK_URL"]).read()))
        """,
    )
    body = b"".join(gzip.compress(part) + padding for part in (b"one ", b"two ", b"three"))
    assert served(project, {"content-encoding": "gzip"}, body) == "b'one two three'\n"


def test_urllib_does_not_pass_half_a_gzip_body_for_a_whole_one(project):
    project.write(
        "agent.py",
        """
        import gzip, os, urllib.request
        try:
            print(gzip.decompress(urllib.request.urlopen(os.environ["MOCK_URL"]).read()))
        except EOFError:
            print("cut short")
        """,
    )
    body = gzip.compress(bytes(range(256)))[:100]
    assert served(project, {"content-encoding": "gzip"}, body) == "cut short\n"


def test_a_client_that_accepts_no_encoding_gets_the_stored_bytes(project):
    project.write(
        "agent.py",
        """
        import os, requests
        headers = {"Accept-Encoding": "identity"}
        print(requests.get(os.environ["MOCK_URL"], headers=headers, stream=True).raw.read().hex())
        """,
    )
    body = gzip.compress(b"a stored object", mtime=17)
    assert served(project, {"content-encoding": "gzip"}, body) == f"{body.hex()}\n"


@pytest.mark.parametrize("library", ["httpx", "httpx2"])
def test_a_tool_may_return_headers_that_are_not_ascii(project, library):
    project.write(
        "agent.py",
        f"""
        import os, {library} as httpx, redrive
        headers = redrive.tool(lambda: httpx.get(os.environ["MOCK_URL"]).headers)()
        print(headers["x-file"])
        """,
    )
    assert served(project, {"x-file": "Łódź.pdf".encode().decode("latin-1")}, b"x") == "Łódź.pdf\n"


@pytest.mark.parametrize("send", ["urllib.request.urlopen", "requests.post"])
def test_an_upload_that_outlives_its_run_is_sent(project, server, send):
    project.write(
        "agent.py",
        f"""
        import contextvars, os, threading, urllib.request, requests, redrive
        begun, ended = threading.Event(), threading.Event()

        def pieces():
            begun.set()
            ended.wait()
            yield b"late"

        def upload():
            {send}(os.environ["MOCK_URL"] + "/echo", pieces())

        @redrive.tool
        def start():
            threading.Thread(target=contextvars.copy_context().run, args=[upload]).start()
            begun.wait()

        redrive.record(lambda: start())
        ended.set()
        """,
    )
    done = project.python("agent.py", env=server.env)
    assert [request.body for request in server.requests] == [b"late"], done.stderr


def test_a_response_that_a_tool_returns_keeps_the_encoding_it_was_given(project):
    project.write(
        "agent.py",
        """
        import httpx, os, redrive

        @redrive.tool
        def fetch():
            response = httpx.get(os.environ["MOCK_URL"])
            response.encoding = "latin-1"
            return response

        print(ascii(fetch().text))
        """,
    )
    assert served(project, {}, b"caf\xe9") == "'caf\\xe9'\n"


def test_aiohttp_connects_uploads_and_fails_as_it_does_unrecorded(project):
    copy_agent(project, "aiohttp_connections")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        printed = output(project, DEAF_URL=f"http://127.0.0.1:{deaf.getsockname()[1]}")
    assert "ClientConnectorError" in printed and "Connection timeout" in printed
    assert [event["name"] for event in project.events() if event["kind"] == "call"].count("GET /refused") == 1


class CutShort(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\ncut short\n")


def test_urllib3_streams_and_ends_a_body_as_it_does_unrecorded(project):
    copy_agent(project, "urllib3_bodies")
    with http.server.HTTPServer(("127.0.0.1", 0), CutShort) as short:
        threading.Thread(target=short.serve_forever, args=[0.01]).start()
        try:
            assert "ProtocolError" in output(project, SHORT_URL=f"http://127.0.0.1:{short.server_port}")
        finally:
            short.shutdown()
