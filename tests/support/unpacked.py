"""All the bytes that can be unpacked from a run's values."""

import collections

from redrive.engine.secrets.packed import unpacking
from redrive.store import codec
from redrive.store.events import Encoded
from redrive.store.runs import Store


def unpacked_texts(project):
    """Of each value, and of the values of each file and each stream joined, at any depth."""
    found, joined, streams = [], collections.defaultdict(list), {}

    def look(data):
        found.append(data)
        unpacking.rewrite(data, look)
        return data

    def keep(value, key, secret):
        if isinstance(value, bytes):
            joined[stream].append(look(value))
        return value

    with Store(project.store).open("last") as log:
        for event in log.events():
            data = event.data
            earlier = streams.get(data.get("of", data.get("call")))
            stream = streams[event.seq] = earlier or data.get("source", data.get("name"))
            for value in data.values():
                if isinstance(value, Encoded):
                    codec.rewrite(value, keep)
    for pieces in joined.values():
        look(b"".join(pieces))
    return found
