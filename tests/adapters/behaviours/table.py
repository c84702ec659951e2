"""What the agents in this folder share. Each prints a line for each case, with all that it saw."""

import contextlib
import hashlib
import io
import os
import re

URL, DEAF_URL = os.environ["URL"], os.environ["DEAF_URL"]
WHOLE = ["sized", "chunks", "large-chunks", "to-close", "empty", "no-content"]
CODED = ["gzip", "gzip-chunks", "deflate", "zstd", "half-gzip", "not-gzip"]
CUT = ["cut", "cut-gzip", "cut-between-chunks", "cut-in-a-chunk"]
RESPONSES = WHOLE + CODED + CUT
# Seconds, for a server that never goes on.
TIMEOUT = 0.2


def brief(value):
    text = re.sub(r"0x[0-9a-f]+", "0x", repr(value))
    return text if len(text) < 600 else f"{text[:50]}… {len(text)} {hashlib.md5(text.encode()).hexdigest()}"


@contextlib.contextmanager
def case(*name):
    seen = []
    try:
        yield seen
    except Exception as error:
        seen.append(f"{type(error).__module__}.{type(error).__name__}: {error}")
    print(*name, "=>", *map(brief, seen))


def pieces(seen, fails=None):
    for piece in (b"one ", b"", b"pass"):
        seen.append(f"gives {piece}")
        yield piece
    if fails:
        raise fails(5, "the body failed")


async def apieces(seen, fails=None):
    for piece in pieces(seen, fails):
        yield piece


def one_buffer(seen):
    buffer = bytearray(b"aaa")
    yield buffer
    buffer[:] = b"bbb"
    yield buffer


class Watched(io.BytesIO):
    def __init__(self, seen):
        super().__init__(bytes(range(250)) * 100)
        self.seen = seen

    def read(self, size=-1):
        self.seen.append(size)
        return super().read(size)


class Pipe(io.RawIOBase):
    def __init__(self, seen):
        self.pieces = filter(None, pieces(seen))

    def read(self, size=-1):
        return next(self.pieces, b"")


def on_disk(seen):
    return open(os.environ["UPLOAD"], "rb")


BODIES = {
    "bytes": lambda seen: b"whole",
    "text": lambda seen: "caf\xe9",
    "list": lambda seen: [b"a", b"bc"],
    "generator": pieces,
    "one buffer": one_buffer,
    "raises": lambda seen: pieces(seen, ValueError),
    "raises OSError": lambda seen: pieces(seen, OSError),
    "memory": lambda seen: io.BytesIO(b"in memory"),
    "watched": Watched,
    "pipe": Pipe,
    "file": on_disk,
}
TARGETS = {"echo": f"{URL}/echo", "307": f"{URL}/307", "303": f"{URL}/303", "deaf": DEAF_URL}


def uploads(send):
    """Each kind of body, sent to each kind of server, and then once more."""
    for kind, make in BODIES.items():
        for target, url in TARGETS.items():
            body = make(log := [])
            with case("upload", kind, target) as seen:
                seen.append(send(url, body))
            if target == "deaf":
                with case("upload", kind, "again") as seen:
                    seen += [log.copy(), send(TARGETS["echo"], body)]
            elif target != "deaf":
                print("consumed", kind, target, "=>", log)
            if kind == "file":
                body.close()


def waiting(get):
    """A body that goes on only once the server has its start."""
    yield b"first"
    yield get(f"{URL}/got/waiting")
