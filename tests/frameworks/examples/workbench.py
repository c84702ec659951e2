"""What the examples' tools do: leave a trace, take a while, and never answer the same."""

import asyncio
import os
import random
import time
import uuid

MODEL = os.environ.get("LOCAL_MODEL", "small")
NOTES = []


def in_global(text: str) -> None:
    NOTES.append(text)


class Notebook:
    def __init__(self):
        self.pages = []

    def in_method(self, text: str) -> None:
        self.pages.append(text)


def _done(name):
    with open("ledger.txt", "a") as ledger:
        print(name, file=ledger)
    return f"{name}-{uuid.uuid4().hex[:8]}"


def work(name):
    time.sleep(random.uniform(0, 0.03))
    return _done(name)


async def awork(name):
    await asyncio.sleep(random.uniform(0, 0.03))
    return _done(name)
