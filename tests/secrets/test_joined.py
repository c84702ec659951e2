"""However a stream is cut, its logged pieces join to what the whole text would have been logged as."""

import base64
import itertools
import json
import random

import pytest

from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.secrets.streams.running_text import Findings
from redrive.engine.secrets.streams.scanner import StreamScanner, item_with
from redrive.store import codec
from support.commands import SHARED
from support.made_up_credentials import credentials

CREDENTIALS = {each.name: each for each in credentials(16)}
KEY = CREDENTIALS["OpenAI"].text[:48]
PLACEHOLDER = "__secret_SHOP_KEY__"
# Each gives an event from a delta, and the delta from that event.
FORMATS = {
    "chat": (
        lambda text, n: data({"id": "c1", "choices": [{"delta": {"content": text}}]}),
        lambda event: event["choices"][0]["delta"]["content"],
    ),
    "responses": (
        lambda text, n: "event: delta\n" + data({"sequence_number": n, "delta": text}),
        lambda event: event["delta"],
    ),
    "anthropic": (
        lambda text, n: data({"index": 0, "delta": {"partial_json": text}}).replace(
            "}}\n", f"}}{' ' * n}}}\n"
        ),
        lambda event: event["delta"]["partial_json"],
    ),
    "gemini": (
        lambda text, n: data({"parts": [{"text": text}], "tokens": n}).replace("\n", "\r\n"),
        lambda event: event["parts"][0]["text"],
    ),
    "ollama": (
        lambda text, n: json.dumps({"created_at": f"2027-01-02T10:00:{n:09.6f}Z", "response": text}) + "\n",
        lambda event: event["response"],
    ),
}


def data(event):
    return f"data: {json.dumps(event)}\n\n"


def knowing_key():
    secrets = Secrets()
    secrets.hide(KEY, "SHOP_KEY")
    return secrets


def cut(text, rng, longest):
    ends = itertools.accumulate(rng.randint(1, longest) for _ in text)
    return [text[start:end] for start, end in itertools.pairwise([0, *ends]) if start < len(text)]


def logged(secrets, pieces, add=lambda joined, piece: joined.add([piece])):
    """Each piece as it is logged at once, and as it is in the end."""
    joined, at_once, drafts = StreamScanner(Findings(secrets)), [], []
    for piece in pieces:
        drafts.append(draft := add(joined, piece))
        at_once.append(secrets.scrub_text(draft.texts()[0] if draft else piece))
    joined.end(is_whole=True)
    return at_once, [
        secrets.scrub_text(draft.texts()[0]) if draft else first
        for draft, first in zip(drafts, at_once, strict=True)
    ]


def events_in(pieces):
    lines = b"".join(pieces).decode().splitlines()
    return [json.loads(line.removeprefix("data: ")) for line in lines if "{" in line]


@pytest.mark.parametrize("longest", [1, 7, 90])
def test_a_credential_of_any_form_is_hidden_in_pieces_as_it_is_whole(longest):
    rng, missed = random.Random(longest), {}
    for name, credential in CREDENTIALS.items():
        text, secrets = f"Here it is:\n{credential.text}\nThat is all.".encode(), Secrets()
        # Only a later piece shows these two for what they are, so they need the log to be amended.
        if len(text) < 100 * longest and name not in ("Kubernetes, any name", "Secret Manager"):
            joined = b"".join(logged(secrets, cut(text, rng, longest))[1])
            if joined != secrets.scrub_text(text) or any(
                part.encode() in joined for part in credential.parts
            ):
                missed[name] = joined
    assert missed == {}


@pytest.mark.parametrize("before", ["", "a", "ann:", pytest.param("DEBUG=1\n" * 12, id="lines")])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.encodebytes])
def test_base64_of_a_known_secret_may_be_cut_anywhere(before, encode):
    text = b"see " + encode(f"{before}{KEY}\nPORT=80".encode()) + b" now"
    expected = knowing_key().scrub_text(text)
    assert PLACEHOLDER.encode() in base64.b64decode(expected[4:-4])
    for at in range(1, len(text), 3):
        at_once, final = logged(knowing_key(), [text[:at], text[at:]])
        assert b"".join(final) == expected
        shown = at_once[0][4:].removesuffix(b" no").removesuffix(b" n").translate(None, b"\n =")
        assert KEY[:12].encode() not in base64.b64decode(shown[: len(shown) // 4 * 4])


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", ["known", "GitHub", "key in YAML"])
def test_a_secret_that_is_spelled_out_over_events_is_hidden(format, name):
    event, delta_of = FORMATS[format]
    secret = KEY if name == "known" else CREDENTIALS[name].text
    text = f'Naïve "東京" says:\n{secret}, and\\ no more.'
    for seed, (per_event, per_piece) in enumerate([(4, 40), (4, 5000), (40, 150)]):
        rng, secrets = random.Random(seed), knowing_key()
        deltas = cut(text, rng, per_event)
        stream = "".join(event(delta, number % 7) for number, delta in enumerate(deltas)).encode()
        _, final = logged(secrets, cut(stream, rng, per_piece))
        got = list(map(delta_of, events_in(final)))
        assert len(got) == len(deltas) and "".join(got) == secrets.scrub_text(text) != text


def test_a_run_that_is_killed_in_a_spelled_secret_has_only_a_trifle_of_it():
    event, delta_of = FORMATS["chat"]
    events = [event(delta, 0).encode() for delta in ["is ", *cut(KEY[:-1], random.Random(0), 3)]]
    at_once, _ = logged(knowing_key(), events)
    assert len(shown := "".join(map(delta_of, events_in(at_once)))) < len("is ") + 8
    assert f"is {KEY}".startswith(shown)


def test_answers_that_take_turns_are_joined_apart():
    deltas = zip(cut(KEY, random.Random(0), 4), itertools.repeat("la "))
    choices = [{"delta": text, "index": index} for pair in deltas for index, text in enumerate(pair)]
    events = [data({"choices": [choice]}).encode() for choice in choices]
    got = [event["choices"][0] for event in events_in(logged(knowing_key(), events)[1])]
    assert "".join(each["delta"] for each in got[::2]) == PLACEHOLDER and got[1::2] == choices[1::2]

    joined = StreamScanner(Findings(knowing_key()))
    drafts = [(item := codec.encode(choice), joined.add_item(item)) for choice in choices]
    assert [codec.decode(item_with(item, draft.texts()) if draft else item) for item, draft in drafts] == got


def test_events_that_are_plain_text_are_joined_too():
    events = [f"data: {delta}\n\n".encode() for delta in [*cut(KEY, random.Random(0), 4), "[DONE]"]]
    final = b"".join(logged(knowing_key(), events)[1]).decode()
    assert final.replace("data: ", "").replace("\n", "") == f"{PLACEHOLDER}[DONE]"


@pytest.mark.parametrize("name", ["PEM", "OpenSSH", "variables", "keys"])
def test_lines_without_their_ends_are_not_taken_for_one_secret(name):
    first, second = (credentials(seed)[0].text for seed in (1, 2))
    texts = {"variables": f"API_KEY={first}\nDEBUG=1\nPORT=8080", "keys": f"{first}\n{second}\ndone"}
    text, secrets = (texts.get(name) or CREDENTIALS[name].text).encode(), Secrets()
    _, final = logged(secrets, text.splitlines(), StreamScanner.add_text_item)
    assert b"\n".join(final) == Secrets().scrub_text(text) != text


def test_whole_secrets_in_one_row_after_another_stay_in_their_rows():
    keys, secrets = [credentials(seed)[0].text for seed in range(3)], Secrets()
    hidden = [secrets.hide(key, "token") for key in keys]
    rows = [json.dumps({"token": key}).encode() + b"\n" for key in keys]
    for pieces in (rows, [b"".join(rows)]):
        assert [each["token"] for each in events_in(logged(secrets, pieces)[1])] == hidden
    joined = b"".join(logged(secrets, [keys[0][:9].encode(), (keys[0][9:] + keys[1]).encode()])[1][1:])
    assert joined.decode() == hidden[0][9:] + hidden[1]


def test_real_streams_are_logged_at_once_and_unchanged():
    files = sorted((SHARED / "traffic").glob("*stream*.json"))
    if not files:
        pytest.skip("there is no recorded traffic here")
    for file in files:
        for exchange in json.loads(file.read_text(encoding="utf-8"))["exchanges"]:
            body = exchange["response"]["body"].encode()
            for pieces in (body.splitlines(keepends=True), cut(body, random.Random(0), 300)):
                assert logged(knowing_key(), pieces) == (pieces, pieces), file.name
