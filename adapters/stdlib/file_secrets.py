"""Credentials in a settings file must be known before its text is logged."""

import os
import re

from redrive.engine.secrets import credentials
from redrive.engine.secrets.scrubber import Secrets

_DOTENV = re.compile(r"^\.env|\.env$")
_SETTINGS = re.compile(r"\.(ini|cfg|conf|toml|ya?ml|json|properties)$|^credentials$")
_SETTING = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,80})["']?[ \t]*[=:][ \t]*"""
    r"""(?:"(?P<double>(?:[^"\\]|\\.)*)"|'(?P<single>[^']*)'|(?P<bare>[^\s"'{\[$][^\s]*))"""
)
_PRIVATE_KEY = re.compile(rb"PRIVATE KEY-----\s*([A-Za-z0-9+/=\s]*)")
# In base 64. Less is the rest of a line of code that names the header.
_SHORTEST_KEY = 60


def has_private_key(data: bytes) -> bool:
    return bool(_PRIVATE_KEY.search(data))


def learn_private_keys(secrets: Secrets, data: bytes) -> None:
    for key in _PRIVATE_KEY.findall(data):
        if len(key) >= _SHORTEST_KEY:
            secrets.hide(key.strip().decode(errors="replace"), "private_key")


def learn(secrets: Secrets, path: str, data: bytes) -> None:
    file = os.path.basename(path)
    is_dotenv = bool(_DOTENV.search(file))
    if is_dotenv or _SETTINGS.search(file):
        for match in _SETTING.finditer(data.decode(errors="replace")):
            group = match.lastgroup or "bare"
            name, value = match["name"], match[group]
            if credentials.is_reference(name, value):
                continue
            if is_dotenv and credentials.is_short_password(name, value):
                secrets.hide_after(match[0][: match.start(group) - match.start()], value, name)
            # In data, most things called "key" or "token" are ordinary words.
            elif (credential := credentials.in_variable(name, value)) and (
                is_dotenv or credential != value or any(credentials.in_source_code(f'{name} = "{value}"'))
            ):
                secrets.hide(credential, name)
    elif len(data) <= credentials.LONGEST and len(words := data.decode(errors="replace").split()) == 1:
        name = file.lstrip(".").removesuffix(".txt")
        if credentials.is_secret_variable(name, words[0]):
            secrets.hide(words[0], name)
