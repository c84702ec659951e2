"""Half-read streams that only the collector closes, at a moment that differs between runs."""

import gc
import importlib
import os
import sys

import trio

httpx = importlib.import_module(sys.argv[1])
URL = os.environ["MOCK_URL"]
# The test edits this module between the recording and the replay.
MOMENT = importlib.import_module("moment").MOMENT
gc.disable()


def maybe_collect(moment):
    if moment == MOMENT:
        gc.collect()


def abandon(lines):
    cycle = [lines]
    cycle.append(cycle)


async def main():
    with httpx.Client(base_url=URL) as plain:
        async with httpx.AsyncClient(base_url=URL) as client:
            request = client.build_request("GET", "/stream?chunks=4&gate=never")
            lines = plain.send(request, stream=True).iter_lines()
            alines = (await client.send(request, stream=True)).aiter_lines()
            print(next(lines), await anext(alines))
            abandon([lines, alines])
            del lines, alines
            for moment in range(4):
                maybe_collect(moment)
                reply = await client.get("/echo")
                print(reply.json()["id"], reply.elapsed)
                maybe_collect(moment + 0.5)
                reply = plain.get("/echo")
                print(reply.json()["id"], reply.elapsed)


trio.run(main)
