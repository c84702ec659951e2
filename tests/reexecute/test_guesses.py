"""What only looks like a read is never made again without the user's word."""

import http.server
import json
import re
import signal
import threading

import pytest

HOST = """
import os, sqlite3, sys, urllib.request
import redrive
from redrive.engine.events import effects, rules
from redrive.engine.run.calls import current_run

def get(path, body=None):
    data = body and b'{"model": "m", "input": "hi", %b}' % body
    return urllib.request.urlopen(os.environ["URL"] + path, data).read().decode()

def ask(fields=b'"conversation": "conv_1"'):
    return get("/v1/responses", fields)

@redrive.tool
def pay():
    get("/pay")

def reading(body):
    return redrive.tool(body, effect="read", name="look")()

def die(commit=False):
    if commit:
        current_run().journal.commit()
    if "--record" in sys.argv:
        os.kill(os.getpid(), 9)

def agent():
    BODY

if __name__ == "__main__":
    if "--old" in sys.argv:
        rules.EFFECT_RULES, effects.is_guessed = 0, lambda *args: False
        effects.effect_of_model = lambda *args: None
    redrive.record(agent, id="run")
"""


class Shop(http.server.BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.paths.append(self.path)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"model": "m"}')

    do_GET = do_POST = answer

    def log_message(self, *args):
        pass


class Scene:
    def __init__(self, project, server):
        self.project, self.paths = project.hurried(), server.paths
        self.env = {"URL": f"http://127.0.0.1:{server.server_port}"}

    def record(self, body, *options):
        self.project.write("host.py", HOST.replace("BODY", body))
        expect = -signal.SIGKILL if "die" in body else 0
        self.project.python("host.py", "--record", *options, env=self.env, expect=expect)

    def run(self, command, *options, expect=0):
        done = self.project.redrive(command, "run", *options, env=self.env, expect=expect)
        return done.stdout + done.stderr

    def in_doubt(self, *options):
        return re.findall(r"event (\d+): (.*?) with ", self.run("resume", *options, expect=2))


@pytest.fixture
def scene(project):
    with http.server.HTTPServer(("127.0.0.1", 0), Shop) as server:
        server.paths = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield Scene(project, server)
        server.shutdown()


SELECT = "db = sqlite3.connect('db'); db.create_function('f', 0, die); db.execute('select f()')"


@pytest.mark.parametrize(
    ("body", "options", "name"),
    [
        ("get('/sms'); die()", [], "GET /sms"),
        (SELECT, [], "sqlite select"),
        ("reading(lambda: [pay(), die()])", [], "look"),
        ("reply = urllib.request.urlopen(os.environ['URL'] + '/sms'); die(True)", ["--old"], "GET /sms"),
    ],
    ids=["get", "select", "inner write", "old"],
)
def test_after_a_kill_it_is_in_doubt(scene, body, options, name):
    scene.record(body, *options)
    sent = scene.paths[:]
    assert json.loads(scene.project.redrive("ls", "--json").stdout)["in_doubt"] == 1
    assert [name for _, name in scene.in_doubt()] == [name]
    assert scene.paths == sent


def test_what_is_known_to_be_safe_is_made_again(scene):
    scene.record(
        "ask(b'\"store\": true'); sqlite3.connect('db').execute('select 1'); "
        "reading(lambda: [get('/price'), die()])"
    )
    assert not [each for each in scene.project.events("run") if each["kind"] == "call"]
    scene.run("resume")
    assert scene.paths == ["/v1/responses", "/price"] * 2
    assert [each["name"] for each in scene.project.events("run") if "safe" in each] == ["sqlite select"]


def test_a_leak_is_on_disk_before_it_happens(scene):
    scene.record("sqlite3.connect(':memory:').cursor().execute(\"vacuum into 'copy'\"); die()")
    assert "cannot be resumed: reaching a file" in scene.run("resume", expect=2)


def test_what_an_old_run_may_have_sent_unlogged_is_in_doubt_until_one_was_not_sent(scene):
    scene.record("get('/sms'); ask(); die(); get('/later')", "--old")
    [(seq, first)] = scene.in_doubt()
    [(seq, second)] = scene.in_doubt("--resolve", f"{seq}={scene.project.write('sent.txt', 'ok')}")
    assert [first, second] == ["GET /sms", "POST /v1/responses"] and len(scene.paths) == 2
    scene.run("resume", "--resolve", f"{seq}=retry")
    assert scene.paths[2:] == ["/v1/responses", "/later"]
    scene.run("replay")


def test_only_a_glob_that_names_the_method_sends_a_get_again(scene):
    scene.record("get('/sms')")
    assert "give --live 'GET /sms'" in scene.run("rerun", "--live", "*") and scene.paths == ["/sms"]
    scene.run("rerun", "--live", "GET *")
    assert scene.paths == ["/sms"] * 2


@pytest.mark.parametrize("options", [[], ["--old"]], ids=["new", "old"])
def test_a_stored_conversation_is_added_to_only_by_the_users_word(scene, options):
    scene.record("ask()", *options)
    scene.run("replay")
    assert "no model was asked" in scene.run("eval", "--level=outcome")
    assert "--model and --param changed nothing" in scene.run("rerun", "--model", "m=other", expect=2)
    [call] = [each["seq"] for each in scene.project.events("run") if each["kind"] == "call"]
    scene.run("fork", "--at", call + 1, "--live-write", "POST *")
    assert len(scene.paths) == 1
    scene.run("rerun", "--live-write", "POST /v1/responses")
    assert len(scene.paths) == 2


def test_a_live_body_makes_no_write_that_was_not_named(scene):
    scene.record("redrive.model('mine')(ask)()")
    assert "Unanswered" in scene.run("rerun", expect=1) and len(scene.paths) == 1
    scene.run("rerun", "--live-write", "POST *")
    assert len(scene.paths) == 2
