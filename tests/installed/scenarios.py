"""Gives a published agent some real work, records it against a mock model, and replays it in a clean shell.

    python scenarios.py AGENT ENVIRONMENT FOLDER

`test_published.py` runs this with no network but loopback. Each agent's telemetry, update check and download
of prices is switched off by its own settings.
"""

import contextlib
import http.server
import json
import os
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

KEY = "sk-canary-installed-5b1e07c94a3d48f2b6e0d9a1c5f83427"
UNUSED = "a value that no agent uses"
MODEL = "gpt-4o-mini"
LITELLM_DOWNLOADS = "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS AUTOROUTER_PRESETS BLOG_POSTS POLICY_TEMPLATES"


class Model(http.server.BaseHTTPRequestHandler):
    """OpenAI's chat endpoint. Gives the server's `replies` in turn: a text, or a tool and its arguments."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        reply, id = self.server.replies.pop(0), os.urandom(6).hex()
        if isinstance(reply, str):
            message, reason = {"content": reply}, "stop"
            deltas = [{"content": reply[at : at + 9]} for at in range(0, len(reply), 9)]
        else:
            function = {"name": reply[0], "arguments": json.dumps(reply[1])}
            call = {"index": 0, "id": f"call_{id}", "type": "function", "function": function}
            message, reason = {"content": None, "tool_calls": [call]}, "tool_calls"
            deltas = [message]
        head = {"id": f"chatcmpl-{id}", "created": 1_700_000_000, "model": MODEL}
        usage = {"usage": {"prompt_tokens": 50, "completion_tokens": 10, "total_tokens": 60}}
        end, role = {"index": 0, "finish_reason": reason}, {"role": "assistant"}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if request.get("stream") else "application/json")
        self.end_headers()
        if not request.get("stream"):
            whole = {"object": "chat.completion", "choices": [end | {"message": role | message}]}
            self.wfile.write(json.dumps(head | whole | usage).encode())
            return
        chunks = [{"choices": [{"index": 0, "delta": role | delta}]} for delta in deltas]
        for chunk in [*chunks, {"choices": [end | {"delta": {}}], **usage}]:
            self.wfile.write(
                f"data: {json.dumps(head | {'object': 'chat.completion.chunk'} | chunk)}\n\n".encode()
            )
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *args):
        pass


class Stage:
    """A project, a home folder and a mock model."""

    def __init__(self, environment, folder):
        self.redrive, self.folder = str(environment / "bin" / "redrive"), folder
        self.project, self.home = folder / "project", folder / "home"
        for each in (self.project / "sub", self.home):
            each.mkdir(parents=True)
        self.model = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Model)
        self.model.requests = []
        threading.Thread(target=self.model.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{self.model.server_port}/v1"
        self.env = {
            "PATH": f"{environment / 'bin'}:{os.defpath}",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "OPENAI_API_KEY": KEY,
            "OPENAI_API_BASE": url,
            "OPENAI_BASE_URL": url,
            **{f"LITELLM_LOCAL_{each}": "True" for each in LITELLM_DOWNLOADS.split()},
            "SOMETHING_ELSE": UNUSED,
        }

    def run(self, *words, **options):
        options = {"cwd": self.project, "env": self.env, "input": ""} | options
        done = subprocess.run(words, capture_output=True, text=True, timeout=400, **options)
        print(f"$ {words}\n{done.stdout}{done.stderr}", flush=True)
        assert done.returncode == 0, f"exit {done.returncode}"
        return done

    def record(self, replies, *words, **options):
        self.model.replies = list(replies)
        self.recorded = self.run(self.redrive, "record", *words, **options)
        assert not self.model.replies
        assert "saw no trouble" in self.recorded.stderr

    def files(self):
        paths = (each for each in self.folder.rglob("*") if ".redrive" not in each.parts)
        return {each: (each.stat().st_mtime_ns, each.is_file() and each.read_bytes()) for each in paths}

    def replay(self):
        self.model.shutdown()
        self.model.server_close()
        before = self.files()
        replayed = self.run(self.redrive, "replay", "last", env={}, cwd=self.project / "sub")
        assert "replayed faithfully" in replayed.stderr
        assert replayed.stdout == self.recorded.stdout
        assert self.files() == before
        log = subprocess.check_output([self.redrive, "show", "last", "--json"], cwd=self.project, text=True)
        assert KEY not in log


def aider(stage):
    (stage.project / "greet.py").write_text('def greet():\n    return "hello"\n')
    (stage.home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")
    # A fresh list of prices, so that it fetches none.
    (caches := stage.home / ".aider" / "caches").mkdir(parents=True)
    facts = {"max_input_tokens": 128_000, "input_cost_per_token": 1e-7, "litellm_provider": "openai"}
    (caches / "model_prices_and_context_window.json").write_text(json.dumps({MODEL: facts}))
    for words in ("init -q", "add greet.py", "commit -qm First", "gc -q"):
        stage.run("git", *words.split())
    edit = 'greet.py\n```python\ndef greet():\n    return "goodbye"\n```\n'
    quiet = [f"--no-{each}" for each in ("analytics", "check-update", "show-release-notes", "detect-urls")]
    quiet.append("--yes-always")
    stage.record(
        [edit, "Say goodbye"], "aider", *quiet, "--model", MODEL, "--message", "Say goodbye.", "greet.py"
    )
    assert "goodbye" in stage.run("git", "show", "HEAD:greet.py").stdout
    assert "Say goodbye" in stage.run("git", "log", "-1").stdout


def mini(stage):
    # It reads the second as it is imported. Without that it fails on the newest litellm, recorded or not.
    stage.env |= {"MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors"}
    commands = ["ls; date +%N", "echo $RANDOM $$ >> notes.txt", "cat notes.txt; exit 3"]
    replies = [
        ("bash", {"command": each}) for each in (*commands, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
    ]
    stage.record(replies, "mini", "--model", MODEL, "--task", "Take notes.", "--yolo", "--exit-immediately")
    assert (stage.project / "notes.txt").read_text().strip() in json.dumps(stage.model.requests[-1])
    assert list(stage.home.rglob("last_mini_run.traj.json"))


def llm(stage):
    replies = [("llm_time", {}), "It is later than you think."]
    stage.record(replies, "llm", "--model", MODEL, "--tool", "llm_time", "What time is it?")
    assert stage.recorded.stdout.strip() == replies[1]
    assert all(request["stream"] for request in stage.model.requests)
    assert "utc_time" in json.dumps(stage.model.requests[1])
    [logs] = stage.home.rglob("logs.db")
    with contextlib.closing(sqlite3.connect(logs)) as database:
        assert replies[1] in "".join(database.iterdump())


if __name__ == "__main__":
    stage = Stage(Path(sys.argv[2]), Path(sys.argv[3]))
    {"aider": aider, "mini": mini, "llm": llm}[sys.argv[1]](stage)
    stage.replay()
