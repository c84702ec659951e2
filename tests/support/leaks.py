"""Finds a text anywhere under a folder or in one file: in raw bytes, in unpacked blocks and in events.

assert leaks(project.store, KEY) == []
"""

import collections
import contextlib
import io
import json
import re
import urllib.parse
from pathlib import Path

import zstandard

from redrive.store import codec
from redrive.store.bundle import open_bundle
from redrive.store.disk.pages import DATA, Pages
from redrive.store.errors import RedriveError
from redrive.store.events import Encoded
from redrive.store.format.blocks import unpack
from redrive.store.format.chain import Damaged, read_chain

_ZSTD_FRAME = re.compile(re.escape(zstandard.FRAME_HEADER))


def leaks(path, *secrets):
    """A line for each place that holds one of `secrets`, as it is or escaped for JSON or a URL."""
    wanted = {spelling for secret in secrets for spelling in _spellings(secret)}
    return [
        f"{place}: {data[max(at - 40, 0) : at + len(spelling) + 20]}"
        for place, data in places(path)
        for spelling in sorted(wanted)
        if (at := data.find(spelling)) >= 0
    ]


def places(path):
    """Names and bytes of all that could be read out of a file, or out of every file under a folder."""
    path = Path(path)
    assert path.exists(), f"there is no {path}"
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        yield f"the name {file}", bytes(file.relative_to(path.parent))
        if file.is_file():
            raw = file.read_bytes()
            yield str(file), raw
            # A free page may hold the start of a stream that nothing points to.
            for frame in _ZSTD_FRAME.finditer(raw):
                yield f"{file}, unpacked from byte {frame.start()}", _unpacked(raw[frame.start() :])
            yield from ((f"{file}, {part}", data) for part, data in _in_stream(_blocks(file, raw)))


def _spellings(secret):
    if isinstance(secret, bytes):
        return {secret}
    return {each.encode() for each in (secret, json.dumps(secret)[1:-1], urllib.parse.quote(secret, safe=""))}


def _unpacked(data):
    """As much of a zstd frame as can be had."""
    plain, zstd = bytearray(), zstandard.ZstdDecompressor().decompressobj()
    with contextlib.suppress(zstandard.ZstdError):
        for at in range(0, len(data), 64):
            plain += zstd.decompress(data[at : at + 64])
    return bytes(plain)


def _blocks(file, raw):
    """Those of a bundle or a data file. What a kill left half made has none, but for a run's own file."""
    if raw.startswith(b"redrive bundle "):
        with contextlib.suppress(RedriveError), open_bundle(file) as log:
            return [link.block for link in log.chain()]
    elif file.name == DATA:
        try:
            with io.FileIO(file) as opened:
                tip = (pages := Pages(opened.fileno())).tip()
                return [link.block for link in read_chain(pages.piece_at, tip.length, tip.head)]
        except Damaged:
            if file.parent.parent.name == "runs":
                raise
    return []


def _in_stream(blocks):
    plain = bytearray()
    for block in blocks:
        if block.fresh:
            zstd = zstandard.ZstdDecompressor().decompressobj()
        plain += zstd.decompress(block.payload)
    yield "its blocks", bytes(plain)
    # Chunks, reads of a file and printed text could each hold half of a secret.
    joined = collections.defaultdict(bytearray)
    for event in unpack(blocks):
        data = event.data
        fields = {name: value for name, value in data.items() if type(value) is not Encoded}
        values = [value for value in data.values() if type(value) is Encoded]
        yield f"event {event.seq}", b"\0".join([json.dumps([event.task, fields]).encode(), *values])
        if "value" in data:
            joined[_stream_of(event)] += b"".join(_texts(data["value"]))
    yield from ((f"{stream} end to end", bytes(text)) for stream, text in joined.items())


def _stream_of(event):
    data = event.data
    if event.kind == "read":
        return data["source"].removeprefix("rest of ")
    if event.kind == "mark":
        return f"{data['type']} {data.get('stream', '')}".strip()
    return f"the {event.kind}s of call {data['call']}" if event.kind == "chunk" else f"{event.kind}s"


def _texts(value):
    """Its strings and bytes, but for the keys of dicts."""
    found = []

    def note(text, key, _):
        found.append((key, text if isinstance(text, bytes) else text.encode(errors="surrogatepass")))
        return text

    with contextlib.suppress(codec.Undecodable):
        codec.rewrite(value, note)
    keys = {key.encode(errors="surrogatepass") for key, _ in found if key is not None}
    return [text for key, text in found if key is not None or text not in keys]
