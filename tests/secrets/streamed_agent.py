"""Moves text through pipes, generators and the screen in small pieces. Prints what came out of each."""

import asyncio
import json
import logging
import subprocess
import sys

import trio

import redrive

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def content(name):
    with open(name) as file:
        return file.read()


def pieces(text, size=5):
    return [text[at : at + size] for at in range(0, len(text), size)]


def cat(name, **options):
    return subprocess.Popen(["cat", name], **PIPES, **options)


def by_size(name):
    with cat(name) as child:
        return b"".join(iter(lambda: child.stdout.read(7), b"")).decode()


def by_line(name):
    with cat(name, text=True) as child:
        return "".join([next(child.stdout), child.stdout.readline(), *child.stdout.readlines()])


def then_the_rest(name):
    with cat(name, bufsize=0) as child:
        return (child.stdout.read(25) + child.communicate()[0]).decode()


def both_pipes(name):
    with subprocess.Popen(f"cat {name}; cat {name} >&2", shell=True, text=True, **PIPES) as child:
        out, err = [], []
        while (pair := (child.stdout.read(9), child.stderr.read(9))) != ("", ""):
            out.append(pair[0])
            err.append(pair[1])
    assert "".join(out) == "".join(err)
    return "".join(out)


def as_events(name):
    lines = subprocess.check_output(["cat", f"{name}.jsonl"]).splitlines()
    return "".join(json.loads(line)["delta"] for line in lines)


async def exactly(name):
    child, got = await asyncio.create_subprocess_exec("cat", name, **PIPES), b""
    try:
        while True:
            got += await child.stdout.readexactly(30)
    except asyncio.IncompleteReadError as error:
        await child.communicate()
        return (got + error.partial).decode()


def to_a_child(name):
    with cat("-", text=True) as child:
        for piece in pieces(text_of(name)):
            assert child.stdin.write(piece) == len(piece)
            child.stdin.flush()
        return child.communicate("")[0]


async def to_asyncio(name):
    child, text = await asyncio.create_subprocess_exec("cat", **PIPES), text_of(name).encode()
    for piece in pieces(text[:-9], 11):
        child.stdin.write(piece)
        await child.stdin.drain()
    return (await child.communicate(text[-9:]))[0].decode()


async def with_trio(name):
    child = await trio.lowlevel.open_process(["cat"], **PIPES)
    for piece in pieces(text_of(name).encode(), 13):
        await child.stdin.send_all(piece)
    await child.stdin.aclose()
    got = b""
    while piece := await child.stdout.receive_some(8):
        got += piece
    await child.wait()
    return got.decode()


@redrive.tool(effect="read")
def text_of(name):
    return content(name)


@redrive.tool(effect="read")
def generate(name, kind):
    text = content(name)
    if kind == "lines":
        yield from text.splitlines()
    for piece in () if kind == "lines" else pieces(text):
        yield {"str": piece, "bytes": piece.encode(), "dict": {"type": "token", "delta": {"text": piece}}}[
            kind
        ]


def from_generators(name):
    text = "".join(generate(name, "str"))
    assert text == b"".join(generate(name, "bytes")).decode() == "\n".join([*generate(name, "lines"), ""])
    assert text == "".join(each["delta"]["text"] for each in generate(name, "dict"))
    return text


async def printed(name):
    async def show(piece):
        print(piece, end="", flush=True)
        await asyncio.sleep(0)

    async def tick():
        for _ in range(20):
            logging.warning("tick")
            await asyncio.sleep(0)

    ticking = asyncio.create_task(tick())
    for piece in pieces(text_of(name)):
        await show(piece)
    await ticking
    return text_of(name)


DOORS = [by_size, by_line, then_the_rest, both_pipes, exactly, to_a_child, to_asyncio, with_trio]
DOORS += [as_events, from_generators, printed]
if __name__ == "__main__":
    for door in DOORS:
        if door.__name__ in sys.argv[2:] or not sys.argv[2:]:
            got = trio.run(door, sys.argv[1]) if door is with_trio else door(sys.argv[1])
            print("\n=", json.dumps(got if isinstance(got, str) else asyncio.run(got)))
