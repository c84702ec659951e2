"""What it costs to look for fresh secrets in what a run has logged, beside the same run without looking.

Usage: late_secrets.py [MEGABYTES [SECRETS]]. The figures are the processor time of `redrive.record`.
"""

import random
import sys
import tempfile
import time
from collections.abc import Callable
from pydoc_data.topics import topics
from unittest import mock

import redrive
from redrive.engine.secrets.logged.late_secrets import LateSecrets
from redrive.store.writing.writer import LogWriter

MEGABYTES = int(sys.argv[1]) if sys.argv[1:] else 100
SECRETS = int(sys.argv[2]) if sys.argv[2:] else 1000
SIZE = MEGABYTES * 10**6 // SECRETS
WORDS = " ".join(topics.values()).split()
chance = random.Random(0)


def prose() -> str:
    return " ".join(chance.choices(WORDS, k=SIZE // 7))[:SIZE]


def ids() -> str:
    return chance.randbytes(SIZE // 2).hex(" ", 16)[:SIZE]


@redrive.tool(effect="read")
def fetch(headers: dict[str, str], number: int) -> str:
    return pages[number]


@redrive.tool
def log_in() -> str:
    return chance.randbytes(16).hex()


def never_logged() -> None:
    for number, token in enumerate(tokens):
        fetch({"Authorization": f"Bearer {token}"}, number)


def each_logged() -> None:
    for number in range(SECRETS):
        fetch({"Authorization": f"Bearer {log_in()}"}, number)


def seconds(agent: Callable[[], None]) -> float:
    with tempfile.TemporaryDirectory() as store:
        began = time.process_time()
        redrive.record(agent, store=store)
        return time.process_time() - began


def compare(name: str, agent: Callable[[], None]) -> None:
    with mock.patch.object(LateSecrets, "amend", lambda self, *_: self.give_up()):
        without = seconds(agent)
    with mock.patch.object(LogWriter, "events", autospec=True, side_effect=LogWriter.events) as readings:
        looking = seconds(agent)
    times = f"{looking:.1f} s against {without:.1f} s, {looking / without:.1f} times"
    print(f"{name}: {times}; the log was read from {readings.call_count} times")


tokens = [chance.randbytes(16).hex() for _ in range(SECRETS)]
for text in (prose, ids):
    pages = [text() for _ in range(SECRETS)]
    compare(f"{MEGABYTES} MB of {text.__name__}, {SECRETS} secrets that were never logged", never_logged)
pages = ["found"] * SECRETS
compare(f"{SECRETS} secrets, each committed before it was recognised", each_logged)
