"""Seeded damage to bytes, to JSON and to encoded values."""

import contextlib
import json

import attrs
import cbor2

from redrive.store.codec import wire

JUNK = [
    *(None, True, 0, -1, 1, 3, 255, 2**31, 10**9, 2**63, 10**400, 1.5, 1e308, float("nan"), float("inf")),
    *("", "x", "a b", "\ud800", "%", "://[", "main", "model", "http", "error", "O", "T", "V0", "U99999999"),
    *([], [[]], [0], [10**9, 0], ["x", 1], [{}], {}, {"a": []}, {"type": "text"}, {"$base64": "?"}),
]


def mutated(tree, rng, junk=JUNK):
    """With one thing inside it replaced, dropped, repeated or nested."""
    if type(tree) is wire.Node and rng.random() < 0.9:
        name = rng.choice(["kind", "body", "body", "cls", "fields", "detail", "detail"])
        return attrs.evolve(tree, **{name: mutated(getattr(tree, name), rng, junk)})
    if type(tree) in (list, dict) and tree and rng.random() < 0.9:
        copy, key = tree.copy(), rng.choice(list(tree) if type(tree) is dict else range(len(tree)))
        if rng.random() < 0.12:
            del copy[key]
        else:
            copy[key] = mutated(tree[key], rng, junk)
        return copy
    if type(tree) is bytes and rng.random() < 0.7:
        return garbled(tree, rng)
    if rng.random() < 0.03:
        for _ in range(rng.choice([3, 150, 400, 900])):
            tree = [tree]
        return tree
    return rng.choice(junk)


def garbled(data, rng):
    for _ in range(rng.choice([1, 1, 2, 6])):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        filler = rng.choice(
            [b"", rng.randbytes(1), b"\x9b" + b"\x7f" * 8, data[other : other + 20], b"[" * 5000]
        )
        data = data[:at] + filler + data[at + rng.choice([0, 1, 1, 4, len(data)]) :]
    return data


def mutated_value(encoded, rng, junk):
    if rng.random() < 0.2:
        return garbled(encoded, rng)
    with contextlib.suppress(ValueError, TypeError, AttributeError, cbor2.CBORError):
        return bytes(wire.dump(mutated(wire.load(encoded), rng, junk)))
    return encoded


def mutated_json(data, rng):
    lines = data.split(b"\n")
    at = rng.choice([at for at, line in enumerate(lines) if b"{" in line])
    start = lines[at].index(b"{")
    lines[at] = lines[at][:start] + json.dumps(mutated(json.loads(lines[at][start:]), rng)).encode()
    return garbled(data, rng) if rng.random() < 0.25 else b"\n".join(lines)
