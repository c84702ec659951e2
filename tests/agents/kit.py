"""The tiny agents' world. Every body leaves a line in ledger.txt, so that a replay can be caught at it."""

import random
import time

import anyio

import redrive

# Its own generator, as a real service would have.
_dice = random.SystemRandom()


def touch(what="body"):
    with open("ledger.txt", "a") as ledger:
        print(what, file=ledger)


def latency():
    return _dice.uniform(0, 0.02)


def token():
    return f"{_dice.getrandbits(32):08x}"


@redrive.tool(effect="read")
async def fetch(what):
    touch()
    await anyio.sleep(latency())
    return f"{what}:{token()}"


@redrive.tool(effect="read")
async def echo(what, seconds=0.001):
    touch()
    await anyio.sleep(seconds)
    return what


@redrive.tool(effect="read")
def lookup(what):
    touch()
    time.sleep(latency())
    return f"{what}:{token()}"


@redrive.tool
def pay(cents):
    touch(f"paid {cents}")
    return f"paid {cents}"


@redrive.tool(effect="read")
def payments():
    with open("ledger.txt") as ledger:
        return sum(line.startswith("paid") for line in ledger)
