"""Every form of credential is found, however it is wrapped, and what only resembles one is left alone."""

import base64
import json
import random
import string
import textwrap

import pytest

from redrive.engine.secrets import base64_text
from redrive.engine.secrets.scrubber import Secrets
from redrive.store import codec
from support.made_up_credentials import credentials

WRAPPINGS = {
    "alone": lambda text: text,
    "among lines": lambda text: f"See:\n{text}\nThat is all.",
    "in JSON": lambda text: json.dumps({"content": text}).encode(),
    "in a value": lambda text: {"count": 1, "out": ["x", text]},
    "as lines": str.splitlines,
    "as Windows saves it": lambda text: f"{text}\n".replace("\n", "\r\n").encode("utf-8-sig"),
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_every_form_is_hidden_once(wrapping):
    for each in (each for seed in range(5) for each in credentials(seed)):
        hidden = Secrets().scrub(codec.encode(WRAPPINGS[wrapping](each.text)))
        assert not [part for part in each.parts if part.encode() in hidden], each.name
        assert Secrets().scrub(hidden) == hidden, each.name


@pytest.mark.parametrize(
    "text",
    [
        "def log_in(user, password: str, api_key: Optional[str] = None, token=None):",
        "        password = self.password or getpass('Password: ')",
        "password = args.password\napi_key = openai_api_key\nsecret = load_secret_v2(name)",
        "    client = Client(api_key=api_key, password=password1, private_key=Ed25519PrivateKey)",
        'print("password=" + word + "&next=" + page, "token: %s" % token)',
        'if line.startswith("-----BEGIN PRIVATE KEY-----") and "-----END PRIVATE KEY-----" in text2:',
        'TOKEN_URL = "https://login.test/oauth2/v2.0/token"\nAPI_KEY_HEADER = "X-Api-Key"',
        'TOKEN = re.compile(r"ghp_[A-Za-z0-9]{36}|sk-[a-z]+")  # Tokens begin with ghp_ or xoxb-.',
        'api_key="your-api-key-here", token="<token>", secret="${SECRET}", key="sk-...", password="****"',
        "    if not token:\n        pass\n\ndis_bug708901 = 1",
        "Reset your password in the settings. The key is to keep each token short. Password: required",
        '{"id": "msg_01XFDUDYJgAACzvnptvVoYEL", "usage": {"input_tokens": 1234567890123, "token": " the"}}',
        '{"type": "thinking", "signature": "EuYBCkQYAiJAgCs1le6/Pol5Z4/JMomVOouGrWdhYNsH3ukzUECbB6iWrSQt"}',
        "REPORT_S3_KEY=reports/2026/q1.pdf\nGIT_COMMIT=9f2c41d87be04a6c9f2c41d87be04a6c9f2c41d8\nPWD=/srv/app",
        "--- PASS: TestRefund (0.01s)\nkey=order:17:3fa9c1d2 idempotency_key=9f2c41d87be04a6c9f2c",
        "oauth2_client_cls = DjangoOAuth2App\nself.http_session = URLLib3Session()",
        "SECRET_KEY = 'AWSSecretKey'",
        '# As in https://user:password@host.\npassword = 12345678\n{"password": 12345678}',
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl ann@shop.test",
    ],
    ids=range(19),
)
def test_what_only_mentions_a_credential_stays_whole(text):
    assert Secrets().scrub_text(text) == text


@pytest.mark.parametrize("before", ["", "x", "xy", "\0\xff binary "])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_base64_of_a_known_secret_decodes_to_its_placeholder(before, encode):
    secrets, key = Secrets(), "plain?words>only?here>"
    secrets.hide(key, "key")
    text = f"{before}{key} and {'more ' * 30}"
    hidden = secrets.scrub_text(encode(text.encode()))
    if before.isprintable():
        assert base64.urlsafe_b64decode(hidden).decode() == text.replace(key, "__secret_key__")
        assert secrets.alike(hidden, encode(text.replace(key, "__secret_key__").encode()))
        assert not secrets.alike(hidden, encode(text.replace(key, "__secret_key__!").encode()))
        assert base64.urlsafe_b64decode(codec.decode(secrets.refill(codec.encode(hidden)))).decode() == text
    else:
        assert encode(text.encode())[20:40] not in hidden


def test_the_rest_of_a_secret_whose_start_was_known_is_hidden():
    made = {each.name: each for each in credentials(0)}
    for each, known in ((made["OpenAI"], 40), (made["PEM"], 1100)):
        (secrets := Secrets()).scrub_text(each.text[:known])
        hidden = secrets.scrub_text(each.text)
        assert not [piece for part in each.parts for piece in textwrap.wrap(part, 16) if piece in hidden]


def test_a_placeholder_has_no_part_of_a_secret_in_its_name():
    token = credentials(0)[2].parts[0]
    assert token not in Secrets().hide("a value of some length", f"{token}_token")


def test_any_text_in_base64_is_noticed():
    rng = random.Random(0)
    for _ in range(2000):
        assert base64_text.may_begin_in(
            base64.b64encode("".join(rng.choices(string.printable, k=9)).encode())
        )


def test_a_reply_is_searched_as_well_once_it_is_parsed():
    for each in credentials(0):
        if each.text.startswith("{") and each.name != "JWK":
            hidden = Secrets().scrub(codec.encode(json.loads(each.text)))
            assert not [part for part in each.parts if part.encode() in hidden], each.name


@pytest.mark.parametrize("password", ['pa"ssw0rd/1x', "pa\\ssw0rd1x", "it's Sésame0uvre"])
def test_a_password_keeps_its_placeholder_however_often_it_is_escaped(password):
    for wrap in (
        json.dumps,
        repr,
        lambda text: json.dumps(json.dumps(text)),
        lambda text: repr([repr(text)]),
    ):
        file, secrets = json.dumps({"password": password}), Secrets()
        secrets.hide(password, "password")
        assert secrets.scrub_text(wrap(file)) == wrap('{"password": "__secret_password__"}')


def test_a_passphrase_needs_no_quotes():
    assert (
        Secrets().scrub_text("a: 1\npassword: correct horse battery\n")
        == "a: 1\npassword: __secret_password__\n"
    )


def test_a_value_is_not_taken_for_clean_because_one_with_the_same_strings_was():
    secrets, word = Secrets(), "Winter2031"
    for value in ({"password": 5, word: 1}, ["password", {word: None}], {"note": word}, {"password": word}):
        hidden = secrets.scrub(codec.encode(value))
    assert word.encode() not in hidden + secrets.scrub(codec.encode({"note": word}))
