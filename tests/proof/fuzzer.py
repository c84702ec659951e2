"""Feeds a reader mutated input, in a process with capped memory and a cap on processor time for each input.

Usage: fuzzer.py BUNDLE TARGET:FIRST:COUNT... Each input is seeded by its number, so one can be repeated.
"""

import collections
import contextlib
import dataclasses
import datetime
import decimal
import enum
import fractions
import io
import json
import pathlib
import random
import resource
import signal
import sys
import traceback
import types
import uuid

import numpy
import pydantic
import zstandard

from redrive._export import messages, otlp, redaction, spans
from redrive.adapters import providers
from redrive.cli.show import print_run
from redrive.engine.logs.recording import Recording
from redrive.store import codec, proof
from redrive.store.bundle import open_bundle
from redrive.store.codec import wire
from redrive.store.errors import RedriveError
from redrive.store.events import Encoded
from redrive.store.format.chain import Block
from support.forging import forged
from support.mutating import JUNK, garbled, mutated, mutated_json, mutated_value

MEMORY, SECONDS = 1 << 30, 3


class Order(pydantic.BaseModel):
    key: pydantic.SecretStr
    url: pydantic.HttpUrl


Access = enum.Flag("Access", "READ WRITE")
Pair = collections.namedtuple("Pair", "a b")
Point = dataclasses.make_dataclass("Point", ["x"])
VALUES = [
    *(
        {1: (2,), "\ud800": {3}},
        collections.Counter("ab"),
        collections.deque([1], 3),
        Pair(1, b"x"),
        Point([1]),
    ),
    *(
        collections.defaultdict(list, a=[1]),
        collections.OrderedDict(a=1),
        types.SimpleNamespace(a=1),
        range(3),
    ),
    *(datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC), datetime.timedelta(1), decimal.Decimal("1.5"), 1j),
    *(
        fractions.Fraction(1, 3),
        uuid.UUID(int=5),
        pathlib.Path("a"),
        memoryview(b"abcd").cast("H"),
        Access(3),
    ),
    *(ExceptionGroup("g", [OSError(2, "gone")]), Order(key="k", url="http://a.test/"), numpy.float32(1)),
    *(numpy.zeros((2, 0)), numpy.ones((2, 2)), numpy.array(["a", 1], object), numpy.zeros(2, "M8[s]")),
    *(numpy.zeros(2, [("a", "O"), ("b", "i1", (2,))]), numpy.zeros(2, [("a", "U2"), ("b", "i1", (2,))])),
]
ENCODED = [bytes(codec.encode(value)) for value in VALUES]
TREES = [*JUNK, b"", b"\xff", *map(wire.load, ENCODED), *(wire.load(each).kind for each in ENCODED)]


def attempt(function, *args, **kwargs):
    """Whether it was accepted. A refusal for want of memory is one that came too late."""
    try:
        function(*args, **kwargs)
    except RedriveError as error:
        assert "MemoryError" not in str(error), error
        return False
    return True


def try_value(rng, _):
    data = mutated_value(original := rng.choice(ENCODED), rng, TREES)
    attempt(lambda: json.dumps(codec.to_json(data), allow_nan=False))
    attempt(codec.differences, original, data)
    attempt(codec.rewrite, data, lambda text, key, secret: text[:1])
    attempt(codec.blank_error, data, "x")
    return attempt(codec.decode, data)


TURNS = [
    {"role": "user", "content": [{"type": "text", "text": "hi"}], "parts": [{"text": "hi"}]},
    {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{}"}}]},
    {"type": "function_call_output", "call_id": "1", "output": "x"},
]
ROUTES = {
    "v1/chat/completions": {"model": "m", "messages": TURNS, "temperature": 1},
    "v1/messages": {"model": "m", "system": "s", "messages": TURNS, "tools": [{"type": "mcp"}]},
    "v1/responses": {
        "model": "m",
        "input": TURNS,
        "tools": [{"container": {"network_policy": {"type": "x"}}}],
    },
    "v1/embeddings": {"model": "m", "input": [[1, 2]]},
    "models/m:generateContent": {"contents": TURNS, "generationConfig": {"topK": 1}},
    "models/m:streamGenerateContent?alt=sse": {"contents": TURNS},
}


def try_exchange(rng, _):
    path = rng.choice(list(ROUTES))
    url, request = f"http://host/{path}", json.dumps(ROUTES[path] | {"stream": rng.random() < 0.5}).encode()
    written = providers.write_reply(url, request, "1", "hello", [{"name": "f", "arguments": {"a": 1}}])
    reply = written[1] if written else b'{"model": "m", "usage": {"prompt_tokens": 1}}'
    if rng.random() < 0.1:
        request = providers.withhold(providers.describe("POST", url, request, 200, reply))
    request, reply = (mutated_json(each, rng) if rng.random() < 0.7 else each for each in (request, reply))
    url = garbled(url.encode(), rng).decode(errors="replace") if rng.random() < 0.1 else url
    providers.is_model_call("POST", url, request)
    providers.runs_remote_tools(request)
    providers.change_request(url, request, {"m": "n"}, {"seed": None})
    providers.write_reply(url, request, "1", "hello", [])
    if model := providers.describe("POST", url, request, 200, reply):
        said = messages.outputs(model["reply"], model["finish_reasons"], failed=False)
        json.dumps([model, messages.inputs(model["messages"]), said], allow_nan=False)
    return model is not None


def try_bundle(rng, events):
    """The hashes agree, or nothing behind them would be reached."""
    rows, literals, target = [], [], rng.choice([0, rng.randrange(len(events)), rng.randrange(len(events))])
    how = rng.choice(["row", "field", "field", "value", "value", "plain", "packed", "header"])
    for event in events:
        values = {name: each for name, each in event.data.items() if type(each) is Encoded}
        fields = {name: each for name, each in event.data.items() if name not in values}
        if event.seq == target and how == "value" and values:
            name = rng.choice(list(values))
            values[name] = mutated_value(values[name], rng, TREES)
        elif event.seq == target and how == "field":
            name = rng.choice([*rng.choice(events).data, *event.data, "trace", "redacted", "withheld"])
            fields[name] = mutated(event.data.get(name) if name in fields else {"run": "a"}, rng)
            values.pop(name, None)
        row = [event.kind, event.task, fields, {name: len(each) for name, each in values.items()}, event.time]
        rows.append(mutated(row, rng) if event.seq == target and how == "row" else row)
        literals += values.values()
    plain = json.dumps(rows).encode() + b"\n" + b"".join(literals)
    plain = garbled(plain, rng) if how == "plain" else plain
    packed = garbled(zstandard.compress(plain), rng) if how == "packed" else zstandard.compress(plain)
    about = {"id": "fuzzed", "gap": None, "signature": {"version": 1}}
    about = mutated(about, rng) if how == "header" else {"id": "fuzzed", "gap": None}
    about = about if type(about) is dict else {}
    pathlib.Path("fuzzed.redrive").write_bytes(forged(about, [Block(True, len(rows), len(plain), 0, packed)]))
    return attempt(look_at, "fuzzed.redrive")


def look_at(path):
    with open_bundle(path) as log, contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
        proof.verify(log)
        attempt(Recording, log)
        for as_json in (True, False):
            print_run(log, task=None, seq=None, everything=True, full=False, as_json=as_json)
        otlp.write(spans.spans(log, content=True), "fuzzed.json")
        proof.verify(redaction.redact(log, ["models", "input"]))


class TooSlow(BaseException):
    pass


def give_up(*_):
    raise TooSlow


def main(bundle, *ranges):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    signal.signal(signal.SIGPROF, give_up)
    with open_bundle(bundle) as log:
        events = list(log.events())
    for target, first, count in (each.split(":") for each in ranges):
        counts, try_one = collections.Counter(), globals()[f"try_{target}"]
        for number in range(int(first), int(first) + int(count)):
            signal.setitimer(signal.ITIMER_PROF, SECONDS)
            try:
                counts["accepted" if try_one(random.Random(number), events) else "refused"] += 1
            except BaseException:
                print(f"{target} {number}: {traceback.format_exc(-4)[-900:]}", file=sys.stderr)
        print(json.dumps(counts))


main(*sys.argv[1:])
