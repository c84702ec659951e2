import random
import subprocess
import sys
import textwrap

import pytest

from redrive.store.events import Encoded
from redrive.store.runs import Store

START = {"rules": 1, "entry": {"script": "agent.py"}, "args": Encoded(b"\x80"), "sources": Encoded(b"\xa0")}

CHILD = """
import os, random, sys, time
from redrive.store.events import Encoded
from redrive.store.runs import LogFailed, Store

store = Store(sys.argv[1])

def begin(id, on_failure=print):
    writer = store.create(id, on_failure)
    writer.append("start", "main", 1.0, {"rules": 1, "entry": {}, "args": Encoded(), "sources": Encoded()})
    return writer

def read(writer, value):
    return writer.append("read", "main", 2.0, {"source": "file", "value": Encoded(value)})
"""


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "dépôt des runs")


@pytest.fixture
def begin(store):
    """Makes a writer that holds a `start`, uncommitted."""
    writers = []

    def begin(id=None, on_failure=print):
        writers.append(store.create(id, on_failure))
        writers[-1].append("start", "main", 1.0, START)
        return writers[-1]

    yield begin
    for writer in writers:
        writer.close()


@pytest.fixture
def finished(begin):
    """Makes a closed run of several commits and pages, with deltas, and returns its id."""

    def finished(id="run", seed=0, commits=12):
        rng = random.Random(seed)
        writer, history = begin(id), b""
        for turn in range(commits):
            history += rng.randbytes(700)
            writer.append("read", "main", 2.0 + turn, {"source": "file", "value": Encoded(history)})
            writer.commit()
        writer.append("end", "main", 99.0, {"outcome": "returned"})
        writer.close()
        return writer.id

    return finished


@pytest.fixture
def child(store):
    """Starts a Python process in which `store`, `begin` and `read` are defined."""
    processes = []

    def child(code):
        command = [sys.executable, "-u", "-c", CHILD + textwrap.dedent(code), store.path]
        processes.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        return processes[-1]

    yield child
    for process in processes:
        with process:
            process.kill()
