"""Finds the credentials among values that come with a name: variables, options, answers and small files."""

import os
from collections.abc import Iterable, Iterator

from redrive.engine.secrets.detection import detector, fields, values
from redrive.engine.secrets.detection.names import Strength, is_secret_name, strength
from redrive.engine.secrets.known_secrets import to_bytes
from redrive.engine.secrets.placeholders import LONGEST
from redrive.engine.secrets.text import compiled

_SETTING = compiled(r"""(?m)^(?:export )?(\w+) ?= ?(?:(["'])([^\n\\$]+?)\2|([^\s"'$]+))(?:\s|$)""")
_OPTION = compiled(r"[\w.-]{1,80}")
_HOOK_URL = compiled(r"https?://[^?#\s]+/(?=[A-Za-z_.~+/=-]{0,64}\d)(?P<value>[\w-]{16,512})/?(?:[?#]|$)")


def is_secret_variable(name: str, value: str) -> bool:
    """Whether it holds a secret. A path, as in GOOGLE_APPLICATION_CREDENTIALS, only says where one is."""
    data = to_bytes(value)
    if len(data) < values.SHORTEST or not is_secret_name(name):
        return False
    if strength(name) is Strength.PASSWORD:
        return not (value[0] == "/" and os.path.exists(value))
    return not (values.is_place(data) or (value[0] == "/" and os.path.exists(value)))


def in_variable(name: str, value: str) -> str | None:
    """The credential that a variable holds. Of a webhook's URL, the rest must stay a URL."""
    if "webhook" in name.lower() and (hook := _HOOK_URL.match(value)):
        return hook["value"]
    is_secret = is_secret_variable(name, value) or is_short_password(name, value)
    return value if is_secret or detector.is_any_key(name, to_bytes(value)) else None


def is_short_password(name: str, value: str) -> bool:
    """Whether it holds a short password. A still shorter value is more likely a setting: MAX_PASS=3."""
    if not values.SHORTEST_PASSWORD <= len(value) < values.SHORTEST or not is_secret_name(name):
        return False
    data, level = to_bytes(value), strength(name.upper())
    is_key = level is Strength.KEY and len(data) >= 8 and values.is_like_a_password(data)
    return (level is Strength.PASSWORD or is_key) and not values.is_reference(data)


def in_command_line(argv: list[str]) -> Iterator[tuple[str, str]]:
    for word, following in zip(argv, [*argv[1:], ""], strict=False):
        option, joined, value = word.partition("=")
        value = value if joined else following
        is_given = (joined or option.startswith("--")) and _OPTION.fullmatch(option) and value[:1] != "-"
        is_secret = is_secret_variable(option, value) or is_short_password(option, value)
        if is_given and is_secret and (option != "--key" or values.looks_random(to_bytes(value))):
            yield option, value


def in_dotenv(text: str) -> dict[str, str]:
    """The variables that are plainly written."""
    return {match[1]: match[3] or match[4] for match in _SETTING.finditer(text)}


def in_answer(name: str, arguments: Iterable[str], answer: bytes) -> tuple[str, str] | None:
    """The name and the secret, if a call such as get_secret("db") shows its one-word answer to be one."""
    if len(words := answer.split()) != 1 or not (
        values.looks_random(word := words[0]) or fields.is_mixed(word)
    ):
        return None
    for argument in arguments:
        found = in_file(argument, word) if len(argument) < 256 and " " not in argument else None
        # A row's key is looked up by its name, too.
        if found and (strength(found[0]) > Strength.WEAK or argument.isupper() or "." in argument):
            return found
    is_secret = strength(name) > Strength.WEAK and values.is_credential(
        name, Strength.KEY, word, is_data=True
    )
    return (name, word.decode()) if is_secret else None


def in_file(path: str, data: bytes) -> tuple[str, str] | None:
    """The name and the secret, if a path such as /run/secrets/db shows the file's one word to be one."""
    if len(data) > LONGEST or len(words := data.decode("utf-8-sig", "replace").split()) != 1:
        return None
    folder, file = os.path.split(path)
    name = file.lstrip(".").removesuffix(".txt")
    name += "_secret" * (os.path.basename(folder).lstrip(".") == "secrets" and not is_secret_name(name))
    is_secret = is_secret_variable(name, words[0]) or is_short_password(name, words[0])
    return (name, words[0]) if is_secret else None
