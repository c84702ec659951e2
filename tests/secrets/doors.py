"""An agent that takes a fresh set of made-up credentials through each of the doors that it is given."""

import base64
import contextlib
import gzip
import json
import logging
import os
import sqlite3
import subprocess
import sys
import urllib.request
from pathlib import Path

from made_up_credentials import credentials

import redrive


def texts(door):
    return [each.text for each in credentials(door)]


def document(door):
    return "".join(f"{text}\n\n" for text in texts(door))


def in_pieces(text, size):
    return (text[at : at + size] for at in range(0, len(text), size))


@redrive.tool
def keep(*args, **kwargs):
    pass


@redrive.tool(effect="read")
def fetch(door):
    return texts(door)


@redrive.tool(effect="read")
def fetch_lines():
    return {"file": {"lines": document("lines").splitlines()}}


@redrive.tool(effect="read")
def fetch_in_base64():
    return [base64.b64encode(f"# settings\n{text}\n".encode()).decode() for text in texts("base64")]


@redrive.tool(effect="read")
def fail():
    raise ValueError(document("error"))


@redrive.tool(effect="read")
def stream():
    yield from in_pieces(document("stream"), 23)


@redrive.model("m")
def ask(messages):
    return "ok"


def get(route):
    return urllib.request.urlopen(f"{os.environ['URL']}/{route}")


def post(body, **headers):
    urllib.request.urlopen(urllib.request.Request(f"{os.environ['URL']}/ok", body, headers)).read()


def error():
    try:
        fail()
    except ValueError as raised:
        return str(raised)


def blocks():
    with open("blocks", "rb", buffering=0) as file:
        return b"".join(iter(lambda: file.read(100), b""))


def pipe():
    with subprocess.Popen(["cat", "pipe"], stdout=subprocess.PIPE) as child:
        return b"".join(iter(lambda: child.stdout.read(41), b""))


def rows():
    with contextlib.closing(sqlite3.connect("rows")) as database:
        return database.execute("SELECT text FROM notes").fetchall()


def statement():
    with contextlib.closing(sqlite3.connect("written.db")) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS notes (text)")
        database.executemany("INSERT INTO notes VALUES (?)", zip(texts("statement")))


def source():
    import settings

    return settings.NOTES


def printed_in_pieces():
    for piece in in_pieces(document("printed_in_pieces"), 19):
        print(piece, end="", flush=True)


DOORS = {
    "variable": lambda: [os.environ[f"NOTE_{number}"] for number in range(len(texts("variable")))],
    "argv": lambda: sys.argv[sys.argv.index("--") + 1 :],
    "source": source,
    "file": lambda: Path("file").read_text(),
    "blocks": blocks,
    "zipped_file": lambda: gzip.decompress(Path("zipped_file").read_bytes()),
    "stdin": lambda: list(sys.stdin),
    "result": lambda: fetch("result"),
    "lines": fetch_lines,
    "base64": lambda: [base64.b64decode(each) for each in fetch_in_base64()],
    "error": error,
    "stream": lambda: "".join(stream()),
    "value": lambda: redrive.value("notes", lambda: texts("value")),
    "process": lambda: subprocess.run(["cat", "process"], capture_output=True, text=True).stdout,
    "pipe": pipe,
    "rows": rows,
    "reply": lambda: json.load(get("reply")),
    "chunks": lambda: b"".join(get("chunks")),
    "argument": lambda: keep(notes=texts("argument")),
    "prompt": lambda: ask([{"role": "user", "content": document("prompt")}]),
    "printed": lambda: print(document("printed")),
    "printed_in_pieces": printed_in_pieces,
    "logged": lambda: logging.getLogger("shop").error("%s", document("logged")),
    "written": lambda: Path("written").write_text(document("written")) and None,
    "request": lambda: post(json.dumps({"notes": texts("request")}).encode()),
    "zipped_request": lambda: post(
        gzip.compress(document("zipped_request").encode()), **{"Content-Encoding": "gzip"}
    ),
    "command": lambda: subprocess.run(["true", *texts("command")]).returncode,
    "piped_in": lambda: subprocess.run(["wc"], input=document("piped_in"), text=True).returncode,
    "statement": statement,
    "tag": lambda: [redrive.tag(f"note{at}", text) for at, text in enumerate(texts("tag"))],
}

if __name__ == "__main__":
    for door in sys.argv[1].split(","):
        # What comes in goes out again, as it does when an agent edits a file.
        keep(door, DOORS[door]())
