"""What is hidden, what is left alone, and how streams are cut."""

import base64
import json
import random
import re
import urllib.parse

import pytest
from pydantic import SecretStr

from redrive.adapters.http import headers
from redrive.engine.secrets import named_values
from redrive.engine.secrets.detection import names
from redrive.engine.secrets.placeholders import PLACEHOLDER
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.secrets.streams.cutting import Pieces
from redrive.store import codec

CANARY = "Zq7canary4Xw9Lm2Pv8Rt5"
MEGABYTES = 5_000_000
IN_TEXT = [
    "https://x.test/a?b=1&api_key=%s&c=2",
    "https://x.test/a?KEY=%s",
    "https://x.test/#access_token=%s&state=1",
    "postgres://me:%s@db.test/shop",
    "https://%s@git.test/repo",
    "access_token=%s&scope=all",
    '{"token_type": "Bearer", "refresh_token":\n  "%s", "expires_in": 5}',
    '{"content": "{\\"client_secret\\": \\"%s\\"}"}',
    "Authorization: Bearer %s\n",
]


def scrubbed(value, secrets=None):
    return codec.decode((secrets or Secrets()).scrub(codec.encode(value)))


def replayer_of(recorder):
    """Of an edited agent, so that nothing is taken on trust."""
    secrets = Secrets()
    secrets.register.recall(recorder.register.take_fingerprints())
    secrets.register.is_unedited = False
    return secrets


def streamed(secrets, pieces):
    """What a reader gets, and what the log does."""
    cutter, got, logged = Pieces(secrets), b"", b""
    for piece in [*pieces, None]:
        safe = cutter.rest() if piece is None else cutter.feed(piece)
        got, logged = got + safe, logged + secrets.scrub_text(safe)
    return got, logged


@pytest.mark.parametrize("template", IN_TEXT)
def test_a_credential_is_recognised_whole_or_split_anywhere(template):
    text = (template % CANARY).encode()
    whole = Secrets().scrub_text(text)
    assert PLACEHOLDER.sub("%s", whole.decode()) == template
    for cut in range(len(text)):
        assert streamed(Secrets(), [text[:cut], text[cut:]]) == (text, whole)
    assert streamed(Secrets(), [bytes([byte]) for byte in text]) == (text, whole)


def test_a_long_escaped_token_is_known_afterwards_in_every_spelling():
    token, secrets = f"{CANARY}/+%2B" * 300, Secrets()
    reply = json.dumps({"id_token": token}).replace("/", "\\/").replace("+", "\\u002B").encode()
    _, logged = streamed(secrets, [reply[at : at + 700] for at in range(0, len(reply), 700)])
    assert logged == b'{"id_token": "__secret_id_token__"}'
    assert scrubbed([token, urllib.parse.quote_plus(token)], secrets) == ["__secret_id_token__"] * 2


def test_values_lose_their_secrets_even_before_the_place_that_tells():
    value = [f"see {CANARY}", {"password": CANARY}, SecretStr("pin"), "use sk-proj-4Xw9Lm2Pv8Rt5Zq7aaaa."]
    first, second, pin, key = scrubbed(value)
    assert (first, second) == ("see __secret_password__", {"password": "__secret_password__"})
    assert (pin.get_secret_value(), key) == ("__secret_value__", "use __secret_key__.")


def test_patterns_keep_values_apart_and_placeholders_whole():
    secrets = Secrets([r"card \d+", "secret"])
    hidden = secrets.scrub_text("card 1, card 2, card 1")
    assert hidden == "__secret_pattern__, __secret_pattern_2__, __secret_pattern__"
    assert secrets.scrub_text(hidden) == hidden
    assert replayer_of(secrets).alike(hidden, "card 1, card 2, card 1")


def test_short_credentials_in_headers_are_hidden_inside_values_too():
    sent = [
        ("Authorization", "Bearer abc"),
        ("Cookie", 'a=1; b="2"'),
        ("Set-Cookie", "c=; Path=/"),
        ("X", "y"),
    ]
    assert headers.unmarked(headers.marked(sent)) == sent
    for hidden in (
        headers.unmarked(scrubbed(headers.marked(sent))),
        headers.hide_in_request(Secrets(), sent),
    ):
        values = [PLACEHOLDER.sub("*", value) for _, value in hidden]
        assert values == ["Bearer *", 'a=*; b="*"', "c=; Path=/", "y"]


ORDINARY = [
    {"max_tokens": 1024, "next_page_token": CANARY, "nextToken": CANARY, "key": "reports/2026/q1.csv"},
    {"properties": {"password": {"type": "string", "title": "AccountPassword"}}, "required": ["password"]},
    {
        "password": "must have twelve characters",
        "api_key": "OPENAI_API_KEY",
        "client_secret": "${SHOP_SECRET}",
    },
    f"https://x.test:8443/a@b?page_token={CANARY}&pageToken={CANARY}&max_tokens=100000000000000&key=name",
    "Bearer authentication, risk-assessment-for-the-year-2026, sk-learn-compatible-estimators, me@x.test",
    "http://x.test:8080?to=me@x.test, postgres://me:****@db",
    base64.b64encode(random.Random(1).randbytes(300_000)).decode(),
    base64.urlsafe_b64encode(random.Random(2).randbytes(300_000)).decode(),
]


@pytest.mark.parametrize("value", ORDINARY, ids=range(len(ORDINARY)))
def test_ordinary_values_stay_as_they_are(value):
    assert scrubbed([value, json.dumps(value).encode()]) == [value, json.dumps(value).encode()]


def test_binary_data_stays_as_it_is():
    data = random.Random(3).randbytes(MEGABYTES) + b"://\xff:\xfe@"
    assert scrubbed(data) == data


def test_names_that_only_sound_secret():
    ordinary = ["MAX_TOKENS", "x-next-page-token", "Idempotency-Key", "MONKEY", "SSH_AUTH_SOCK", "KEY_FILE"]
    secret = ["OPENAI_API_KEY", "x-goog-api-key", "GH_TOKEN", "PGPASSWORD", "proxy-authorization", "DB_PASS"]
    assert list(filter(names.is_secret_name, ordinary + secret)) == secret


def kept(source):
    return Secrets().scrub_text(source)


@pytest.mark.parametrize(
    "template",
    [
        'KEY: str = "%s"',
        'headers = {"retries": 3, "x-api-key": "%s"}',
        'os.environ.get("SHOP_TOKEN", "%s")',
        'SecretStr("%s")',
        'get(url, auth=("me", "%s"))',
        'get(url, cookies={"sid": "%s"})',
    ],
)
def test_a_credential_in_source_code_is_hidden(template):
    assert PLACEHOLDER.sub("%s", kept(template % CANARY)) == template


def test_code_that_handles_credentials_stays_as_it_is():
    source = """
        login(access_token=response.json()["access_token"], refresh_token=oauth2_refresh_token)
        get(f"{url}?key={os.environ['MAPS_API_KEY']}&token={access_token}", "?api_key=%s&password=%(word)s")
        connect(f"postgres://me:{password}@db", "redis://me:%s@db" % word, sort_key="created_at_2026")
        eos_token, stop_token = "<|endoftext_1|>", re.compile("://(.*):(.*)@|://.+:.+@")
        fields = ["password", "confirm_password"], {"api_key": "OPENAI_API_KEY"}
    """
    assert kept(source) == source


@pytest.mark.parametrize("seed", range(40))
def test_however_a_stream_is_cut_its_log_is_the_same(seed):
    rng = random.Random(seed)
    # Few letters, so that secrets overlap each other, themselves and the text around them.
    known = ["".join(rng.choices("ab-", k=rng.randint(12, 30))) for _ in range(rng.choice([1, 3, 40]))]
    patterns = [r"card \d{4} \d{4}"] * (seed % 2)
    secrets = Secrets(patterns)
    for value in known:
        secrets.hide(value, "key")
    parts = [*known, *(value[:-1] for value in known), "a", "b", " ", "\n", "é", "card 1234 5678"]
    text = "".join(rng.choices(parts, k=60)).encode()
    cuts = sorted(rng.sample(range(len(text)), rng.randint(1, len(text) // 2)))
    got, logged = streamed(secrets, [text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)])
    plainly = "|".join([*sorted(known, key=len, reverse=True), *patterns])
    assert got == text
    assert PLACEHOLDER.sub("*", logged.decode()) == re.sub(plainly, "*", text.decode())


def test_a_piece_that_cannot_begin_a_secret_is_not_held_back():
    secrets = Secrets()
    secrets.hide(CANARY, "key")
    pieces = [b"data: {}\n\n", b"tick", b'{"a": 1}', b"see http://x.test:80/a", CANARY.encode()]
    assert list(map(Pieces(secrets).feed, pieces)) == pieces


@pytest.mark.parametrize("seed", range(40))
def test_alike_overlooks_secrets_and_nothing_else(seed):
    rng = random.Random(seed)
    known = [rng.randbytes(rng.randint(6, 20)).hex() for _ in range(4)]
    words = [rng.choice(known), *rng.choices([*known, "pay", "5", "é"], k=rng.randint(0, 12))]
    text = "".join(word + rng.choice([" ", "-", '"', "", "_"]) for word in words) + " end"
    recorder = Secrets()
    for value in known:
        recorder.hide(value, "token")
    replayer = replayer_of(recorder)
    for value in rng.sample(known, rng.randint(0, 4)):
        replayer.hide(value, "key")
    recorded, now = recorder.scrub_text(text), replayer.scrub_text(text)
    alike = replayer.alike
    assert alike(recorded, now) and alike(recorded, text) and alike(text, now)
    other = text.replace(words[0], rng.randbytes(len(words[0]) // 2).hex(), 1)
    replayer.hide(other[: len(words[0])], "token")
    assert not alike(recorded, other) and not alike(recorded, replayer.scrub_text(other))
    at = rng.choice([match.start() for match in re.finditer(" ", now)])
    assert not alike(recorded, f"{now[:at]} more{now[at:]}")
    assert not alike(recorded, now + "s")


HOSTILE = [
    "a",
    " ",
    "?key=",
    "://a:",
    "://",
    '"password":"',
    '"password" ',
    "api_key=",
    "sk-",
    "Bearer ",
    "__secret_",
]


# Not a stopwatch: anything quadratic would take hours on these.
@pytest.mark.timeout(60)
@pytest.mark.parametrize("unit", HOSTILE)
def test_repetitive_text_takes_linear_time(unit):
    secrets = Secrets()
    secrets.hide(CANARY, "key")
    text = f"{unit * (MEGABYTES // 5 // len(unit))} @= {CANARY}"
    assert scrubbed(text, secrets).endswith(" @= __secret_key__")
    assert streamed(secrets, [text[:200_000].encode()] * 2)[0] == text[:200_000].encode() * 2


@pytest.mark.timeout(60)
def test_many_secrets_take_linear_time():
    rng = random.Random(0)
    signatures = [rng.randbytes(32).hex() for _ in range(10_000)]
    text = " ".join(f"{each} https://files.test/a?sig={each}" for each in signatures)
    assert PLACEHOLDER.sub("*", scrubbed(text)) == " ".join(["* https://files.test/a?sig=*"] * 10_000)


@pytest.mark.parametrize("offset", range(-14, 2))
def test_a_credential_is_found_wherever_a_large_value_is_cut_to_be_searched(offset):
    token = b"ghp_a1B2c3D4e5F6g7H8i9J0k1L2"
    for text in (token, b'"refresh_token": "%b"' % token[4:]):
        scrubbed = Secrets().scrub(codec.encode(b" " * ((1 << 20) + offset - 5) + text))
        assert token[4:] not in scrubbed


def test_a_value_that_was_clear_is_scrubbed_once_a_secret_in_it_is_known():
    secrets, value = Secrets(), codec.encode({"to": "ann@shop.example", "note": "plain-looking-word"})
    assert [secrets.scrub(value) for _ in range(2)] == [value, value]
    secrets.hide("plain-looking-word", "token")
    assert codec.decode(secrets.scrub(value))["note"] == "__secret_token__"


@pytest.mark.parametrize(
    "text",
    [
        "https://hooks.slack.com/services/T0000/B0000/{}",
        "https://discord.com/api/webhooks/1234567/{}?wait=true",
        "https://api.telegram.org/bot123456:{}/sendMessage",
        "Server=db;Uid=app;Pwd={};Encrypt=yes",
    ],
)
def test_tokens_in_webhooks_and_connection_strings_are_hidden(text):
    scrubbed = (secrets := Secrets()).scrub_text(text.format(CANARY))
    assert CANARY not in scrubbed
    assert replayer_of(secrets).alike(scrubbed, text.format(CANARY))


@pytest.mark.parametrize("text", ["a=1;password=read_it()", 'f"Uid=a;Pwd={password}"', '"Uid=a;Pwd=%s;"'])
def test_a_program_that_builds_a_connection_string_is_left_alone(text):
    assert Secrets().scrub_text(text) == text


def test_an_objects_key_on_a_command_line_is_no_credential():
    words = ["aws", "--key", "reports/2026/summary.pdf", "--key", CANARY]
    assert list(named_values.in_command_line(words)) == [("--key", CANARY)]
