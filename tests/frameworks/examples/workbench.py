"""What the examples' tools do: leave a trace, take a while, and never answer the same."""

import asyncio
import os
import random
import time
import uuid
from importlib import metadata

MODEL = os.environ.get("LOCAL_MODEL", "small")
NOTES = []


def is_before(library, version):
    installed, given = (list(map(int, each.split(".")[:2])) for each in (metadata.version(library), version))
    return installed < given


def since(library, version):
    """For an example of a feature that earlier releases lack."""

    def marking(example):
        example.is_too_new = is_before(library, version)
        return example

    return marking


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
