"""A chat costs what is new in it."""

import base64
import json
import random

import cbor2
import pytest

from redrive.store.events import Encoded
from redrive.store.format import deltas
from redrive.store.format.deltas import shared_runs


def words(rng):
    vocabulary = ["".join(rng.choices("etaoinshrdlucmfwyp", k=rng.randint(2, 9))) for _ in range(3000)]
    return lambda size: " ".join(rng.choices(vocabulary, k=size // 3))[:size]


def hexadecimal(rng):
    return lambda size: rng.randbytes(size).hex()[:size]


def base_64(rng):
    return lambda size: base64.b64encode(rng.randbytes(size)).decode()[:size]


def chat(writer, turns, style, task_of=lambda turn: "main", chats=1):
    """Log chats that resend their history under a fresh timestamp; return the size of their unique text."""
    rng = random.Random(8)
    text, now, histories = style(rng), 1.8e9, [""] * chats
    headers = {f"x-header-{number}": text(25) for number in range(15)}

    def add(kind, wait=1e-3, **data):
        nonlocal now
        now = round(now + rng.uniform(0, wait), 6)
        for field in data.keys() & {"value", "args", "details"}:
            data[field] = Encoded(cbor2.dumps(data[field]))
        return writer.append(kind, task_of(turn), now, data)

    for turn in range(turns):
        for number in range(rng.randint(3, 8)):
            source, value = ("time", now) if number % 4 < 3 else ("urandom", rng.randbytes(16))
            add("read", source=source, site=[f"function_{number}", f"x{number} = {source}()"], value=value)
        reply = json.dumps({"role": "assistant", "content": text(800)})
        histories[turn % chats] += "," + json.dumps({"role": "user", "content": text(270)})
        system = json.dumps({"role": "system", "content": f"Be brief. It is {now}."})
        body = f'{{"messages":[{system}{histories[turn % chats]}],"model":"m","temperature":1}}'
        call = add(
            "call",
            type="model",
            name="POST /v1/chat/completions",
            ordinal=turn,
            effect="read",
            site=["main", "reply = client.chat.completions.create("],
            args={"method": "POST", "url": "https://example.com/v1/chat/completions", "body": body.encode()},
            details=headers | {"content-length": str(len(body))},
        )
        writer.commit()
        varying = {"date": str(int(now)), "x-request-id": rng.randbytes(16).hex()}
        add("chunk", 2, call=call, value=[200, headers | varying])
        usage = f'"usage":{{"prompt_tokens":{len(body) // 4},"completion_tokens":{rng.randint(150, 250)}}}'
        answer = f'{{"id":"{rng.randbytes(12).hex()}","created":{int(now)},"message":{reply},{usage}}}'
        add("chunk", call=call, value=answer.encode())
        add("result", call=call, status="ok")
        add("mark", type="output", text=json.loads(reply)["content"] + "\n")
        writer.commit()
        histories[turn % chats] += "," + reply
    writer.close()
    return turns * 1070


def assert_small(store, unique):
    store.summaries(lambda log: {"last": log.last.seq})
    size = sum(path.stat().st_size for path in store.path.rglob("*") if path.is_file())
    print(f"{size:,} bytes for {unique:,} of unique text: {size / unique:.2f} times")
    assert size <= 1.2 * unique + 128_000


@pytest.mark.parametrize(
    ("style", "turns"), [(words, 200), (hexadecimal, 200), (base_64, 200), (words, 2000), (base_64, 2000)]
)
def test_a_chat(store, begin, style, turns):
    assert_small(store, chat(begin(), turns, style))


def test_a_chat_with_a_task_for_each_turn(store, begin):
    assert_small(store, chat(begin(), 400, base_64, lambda turn: f"main/turn#{turn}"))


def test_one_task_that_takes_turns_between_chats(store, begin):
    assert_small(store, chat(begin(), 900, base_64, chats=3))


def test_many_tasks_with_a_chat_each(store, begin):
    assert_small(store, chat(begin(), 1000, base_64, lambda turn: f"main/chat#{turn % 20}", chats=20))


@pytest.mark.parametrize("seed", range(5))
def test_edited_values_come_back_while_bases_are_being_dropped(store, begin, monkeypatch, seed):
    monkeypatch.setattr(deltas, "MAX_BASES", 12)
    monkeypatch.setattr(deltas, "MAX_BASE_BYTES", 60_000)
    rng, writer, written = random.Random(seed), begin(), []
    values = [rng.randbytes(3000), bytes(3000), b"ab" * 2000, b""]
    for _ in range(400):
        value = rng.choice(values)
        for _ in range(rng.randrange(4)):
            at, source = rng.randint(0, len(value)), rng.randint(0, len(value))
            new = rng.choice([rng.randbytes(rng.randrange(300)), value[source : source + 900]])
            value = value[:at] + new + value[at + rng.randrange(500) :]
        values.append(value)
        written.append(value)
        writer.append("read", f"main/{rng.randrange(6)}", 2.0, {"source": "file", "value": Encoded(value)})
    writer.close()
    with store.open("last") as log:
        assert [event.data["value"] for event in log.events() if event.seq] == written


def test_bases_stay_bounded_with_10_000_tasks():
    encoder, value = deltas.DeltaEncoder(), random.Random(9).randbytes(20_000)
    for task in range(10_000):
        encoder.encode(f"main/worker#{task}", "call", value, [])
    assert sum(map(len, encoder._slots.values.values())) <= deltas.MAX_BASE_BYTES


def test_a_history_that_loses_its_oldest_part_is_still_found():
    rng = random.Random(10)
    prompt, dropped, kept = rng.randbytes(500), rng.randbytes(200_000), rng.randbytes(300_000)
    runs = shared_runs(prompt + dropped + kept, prompt + kept + rng.randbytes(900))
    assert sum(length for _, _, length in runs) >= len(prompt + kept)
